"""Run methods on a folder of shifts and print the table. Finished runs are kept, so a stopped grid goes on.

    python benchmarks/shifts.py DATA --split dev --seeds 0 --methods source-only msp-da

A shift is a folder with source, target, shots, dev and test files in JSON Lines. A method's name may end in
-no-shots, to run it without them.
"""

import argparse
import json
import random
import sys
import warnings
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from joblib import Parallel, delayed
from tables import render

from acclimate import Model
from acclimate._data.examples import Example, count_labels
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._fitting.run import run
from acclimate._fitting.validation import plan_job
from acclimate._methods import REGISTRY
from acclimate._seeds import digest

NO_SHOTS = "-no-shots"
WITHOUT_SHOTS = [f"auto{NO_SHOTS}", f"linear-probe{NO_SHOTS}"]
# `auto`, its candidates and its baselines. `acclimate bench` compares the other systems.
METHODS = [
    "auto",
    "source-only",
    "shots-only",
    "fine-tune",
    "msp-da",
    "mwr",
    "self-train",
    "target-mlm",
    "linear-probe",
]
METHODS += WITHOUT_SHOTS


@dataclass(frozen=True)
class Cell:
    shift: str
    method: str
    seed: int
    split: str
    flip: float = 0.0
    skew: float = 0.0
    backbone: str | None = None
    architecture: str | None = None
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return f"{self.shift}.{self.method}.{self.seed}.{digest(asdict(self))[:8]}.json"


def flip_labels(examples: list[Example], share: float) -> list[Example]:
    """Give a fixed `share` of the examples a wrong label: the same ones for every method and seed."""
    rng, labels = random.Random(0), list(count_labels(examples))
    flipped = list(examples)
    for index in rng.sample(range(len(examples)), int(share * len(examples))):
        others = [label for label in labels if label != examples[index].label]
        flipped[index] = replace(examples[index], label=others[index % len(others)])
    return flipped


def skew_classes(examples: list[Example], share: float) -> list[Example]:
    """Of two classes, drop examples of one until the first is `share` of them all."""
    first, second = count_labels(examples)
    rare, share = (first, share) if share <= 0.5 else (second, 1 - share)
    others = [example for example in examples if example.label != rare]
    return others + [example for example in examples if example.label == rare][: int(len(others) * share / (1 - share))]


def read_shift(cell: Cell, data: Path) -> dict[str, list[Example]]:
    names = ("source", "target", "shots", cell.split)
    files = {name: read_examples(data / cell.shift / f"{name}.jsonl", ReadOptions()) for name in names}
    if cell.flip:
        files["source"] = flip_labels(files["source"], cell.flip)
    if cell.skew:
        files |= {name: skew_classes(files[name], cell.skew) for name in ("target", cell.split)}
    return files


def as_rows(examples: list[Example]) -> list[dict[str, Any]]:
    return [example.to_json() | {"pick_weight": example.pick_weight} for example in examples]


def fit_cell(cell: Cell, files: dict[str, list[Example]], stage_cache: Path) -> Model:
    roles = ("source", "target") if cell.method.endswith(NO_SHOTS) else ("source", "target", "shots")
    inputs = read_inputs({role: [as_rows(files[role])] for role in roles}, options_by_role({}))
    job = plan_job(
        inputs,
        cell.method.removesuffix(NO_SHOTS),
        backbone=cell.backbone,
        architecture=cell.architecture,
        settings={"explain": False, **cell.settings},  # Explaining leaves the model as it is.
        seed=cell.seed,
    )
    return Model(run(replace(job, stage_cache=stage_cache), inputs))


def count_hits(model: Model, examples: list[Example]) -> dict[str, list[int]]:
    """A label is scored as one trigger that is found or missed, which makes micro F1 the accuracy."""
    counts = model._task.scoring.metric.counts(examples, model.predict(as_rows(examples)))
    return dict(zip(("correct", "predicted", "gold"), counts.T.tolist(), strict=True))


def run_cell(cell: Cell, data: Path, stage_cache: Path) -> dict[str, Any]:
    files = read_shift(cell, data)
    model = fit_cell(cell, files, stage_cache)
    kept = {name: model.report[name] for name in ("stages", "warnings", "verdict") if name in model.report}
    return {**asdict(cell), **kept, "counts": count_hits(model, files[cell.split])}


def run_cells(cells: list[Cell], options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")  # The ones about the model are stored with each result.
    for cell in cells:
        path = options.results / cell.file_name
        if not path.exists():
            result = run_cell(cell, options.data, options.stage_cache)
            path.write_text(json.dumps(result, separators=(",", ":")) + "\n", encoding="utf-8")
            print(f"finished {cell.file_name}", file=sys.stderr)


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", help="all in DATA by default")
    parser.add_argument("--methods", nargs="+", choices=[*REGISTRY, *WITHOUT_SHOTS], default=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--flip", type=float, default=0.0, help="share of source labels to make wrong")
    parser.add_argument("--skew", type=float, default=0.0, help="share of the target left to its first class")
    parser.add_argument("--backbone")
    parser.add_argument("--architecture")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side")
    parser.add_argument("--threads", type=int, default=1, help="for each run; the count changes rounding")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    shifts = options.shifts or sorted(path.parent.name for path in options.data.glob("*/source.jsonl"))
    if not shifts:
        sys.exit(f"Found no shift in {options.data}: expected folders that hold a source.jsonl.")
    shared = {name: getattr(options, name) for name in ("split", "flip", "skew", "backbone", "architecture")}
    settings = dict(item.split("=", 1) for item in options.set)
    # The methods of one shift and seed run in turn, since they share stages.
    groups = [
        [Cell(shift, method, seed, settings=settings, **shared) for method in options.methods]
        for seed in options.seeds
        for shift in shifts
    ]
    options.results.mkdir(parents=True, exist_ok=True)
    Parallel(options.jobs, batch_size=1)(delayed(run_cells)(cells, options) for cells in groups)
    paths = [options.results / cell.file_name for cells in groups for cell in cells]
    print(render([json.loads(path.read_text(encoding="utf-8")) for path in paths]))


if __name__ == "__main__":
    main()
