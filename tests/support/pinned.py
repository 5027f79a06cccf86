"""Short seeded runs through the command line, whose results from the first release are in fixtures/release-1."""

import json
from pathlib import Path

import toys

from acclimate._methods import get_method

_SHORT = {"warmup_steps": 12, "max_steps": 4, "learning_rate": 5e-3, "adapter_size": 4, "explain": "false"}
# The defaults with which msp-da was pinned.
_MSP_DA = {"head_steps": False, "age_rate": 0.05, "normalise_weights": False, "target_weight": 2.0}
_MSP_DA |= {"mask_share": 0.0, "prior_pull": 1.0, "domain_warmup": 0.0, "beta": 0.5, "temperature": 0.6}
RUNS = {
    **{f"{method} {task}": {} for method in ("source-only", "msp-da", "mwr") for task in toys.TASKS},
    **{name: {} for name in ("target-mlm match", "linear-probe match")},
    **{name: {} for name in ("dann classify", "focal events", "rtl match", "asp-mtl classify")},
}


def run(name, cli, backbone, folder: Path):
    """The logged losses, the predictions and the verdict of one of RUNS."""
    method, task, *without = name.split()
    flags = ["--method", method, "--backbone", backbone, "--out", folder / "model", "--seed", 3, "--device", "cpu"]
    for role, rows in toys.data(task, method).items():
        if f"no-{role}" not in without:
            flags += [f"--{role}", toys.write_jsonl(folder / f"{role}.jsonl", rows)]
    known = vars(get_method(method).settings())
    settings = (
        {**(_MSP_DA if method == "msp-da" else {}), **_SHORT}
        | RUNS[name]
        | ({"warmup_steps": 30} if task == "events" else {})
    )  # Until it finds triggers.
    flags += [part for key, value in settings.items() if key in known for part in ("--set", f"{key}={value}")]
    status, _, errors = cli("fit", *flags)
    assert status == 0, errors
    texts = toys.write_jsonl(folder / "new.jsonl", toys.examples(task, "target", 6, seed=5))
    # The first release gave each word its likeliest tag, so its spans are those without the decoder.
    manifest = json.loads((path := folder / "model" / "acclimate.json").read_text())
    manifest["task_options"].pop("split_cost", None)
    path.write_text(json.dumps(manifest))
    predictions = [json.loads(line) for line in cli("predict", folder / "model", texts)[1].splitlines()]
    # The first release did not calibrate, so its scores are those from before that step. The labels are from after.
    raw = predictions
    if manifest.pop("calibration", None):
        path.write_text(json.dumps(manifest))
        raw = [json.loads(line) for line in cli("predict", folder / "model", texts)[1].splitlines()]
    history = [json.loads(line) for line in (folder / "model" / "history.jsonl").read_text().splitlines()]
    verdict = json.loads((folder / "model" / "report.json").read_text()).get("verdict", {})
    found = [item for row in predictions for item in row.get("events", [row])]
    return {
        "losses": [row["loss"] for row in history],
        "labels": [item.get("label") or [item["start"], item["end"], item["type"]] for item in found],
        "scores": [item["score"] for row in raw for item in row.get("events", [row])],
        "verdict": [verdict.get(key) for key in ("outcome", "chosen")],
        "interval": verdict.get("interval", []),
    }
