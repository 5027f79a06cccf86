"""The fits that test_processes.py makes in one process and in two. As a script: BACKBONE FOLDER."""

import json
import os
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from unittest import mock

import makers
import toys
from torch import distributed

import acclimate
from acclimate._runtime.examples import Example
from acclimate._training.loop import Loop
from acclimate._training.stopping import Timer

QUICK = {"warmup_steps": 6, "max_steps": 5, "shot_epochs": 1, "meta_every": 2, "log_every": 2, "learning_rate": 2e-3}
CASES = {
    "source-only": ("source-only", "match", {"tuning": "full", "learning_rate": 1e-4}),
    "mwr": ("mwr", "classify", {"weighting": "alignment"}),
    "mwr-events": ("mwr", "events", {"weighting": "alignment", "start_weights": "random", "direction": "reptile"}),
    # Often one hard row, which leaves a process idle. The pull gives both classes easy units: an age whose gradient
    # is zero but for rounding would take a whole step of Adam's either way.
    "msp-da": ("msp-da", "classify", {"batch_size": 3, "prior_pull": 1}),
    "msp-da-events": ("msp-da", "events", {"order": 2, "split": "random"}),
    "target-mlm": ("target-mlm", "classify", {}),
    "auto": ("auto", "match", {"folds": 2, "candidates": "fine-tune"}),
    "auto-no-shots": ("auto", "classify", {}),
    "auto-frozen": ("auto", "classify", {"tune": False}),
}


def fit(name, backbone, **options):
    method, task, own = CASES[name]
    known = vars(acclimate._methods.get_method(method).settings())
    settings = {key: value for key, value in (own if "tune" in own else QUICK | own).items() if key in known}
    data = {role: rows for role, rows in toys.data(task, method).items() if not name.endswith(f"no-{role}")}
    model = acclimate.fit(**data, method=method, backbone=backbone, settings=settings, device="cpu", **options)
    examples = [Example(row["text"], row.get("text_pair")) for row in data["source"][:20]]
    members = model._contents.predictor.members
    return {
        "logits": [(item.encoder.network.shape.tuning, makers.logits(item, examples).tolist()) for item in members],
        "history": model.history,
        "chosen": model.report.get("verdict", {}).get("chosen"),
    }


def refusal(call):
    try:
        call()
    except acclimate.InputError as error:
        return str(error)


def fit_in_two_goes(name, backbone, out):
    """Stopped in the main stage, and resumed."""
    step, taken = Loop._step, []

    def counted(*arguments):
        taken.append(1)
        if len(taken) == 9:
            raise InterruptedError
        return step(*arguments)

    with mock.patch.object(Loop, "_step", counted), mock.patch.object(Timer, "due", True):
        with suppress(InterruptedError):
            fit(name, backbone, out=out)
        return fit(name, backbone, out=out, resume=True), len(taken) - 1


def main(backbone, folder):
    rank = int(os.environ["RANK"])
    found = {name: fit(name, backbone, progress=False) for name in CASES}
    # Each process is given a folder of its own, as on machines that share no disk.
    found["resumed"] = fit_in_two_goes("msp-da", backbone, folder / f"out-{rank}" / "model")
    data = toys.data("classify", "dann")
    found["unable"] = refusal(lambda: acclimate.fit(**data, method="dann", backbone=backbone, device="cpu"))
    found["unlike"] = refusal(lambda: fit("mwr", backbone, seed=rank))
    group = weakref.ref(distributed.group.WORLD)
    distributed.destroy_process_group()
    found["freed"] = group() is None
    (folder / f"rank-{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
