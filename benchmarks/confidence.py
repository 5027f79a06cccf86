"""Fit `auto` on fresh draws of shots, and hold its scores and its sure rows against the truth.

    python benchmarks/confidence.py DATA --split test --draws 10 --precision 0.9

For shifts with one label a text. The calibration error is over ten bins of equal width. A draw that marks no row
promises nothing, so it counts as reaching the rate. Frozen states are shared between the draws.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from draws import plan_draws

from acclimate import AcclimateWarning
from acclimate._bench.grid import Run, plan_runs
from acclimate._bench.running import fit
from acclimate._bench.setup import Setup
from acclimate._bench.tables.text import markdown_table
from acclimate._terminal import say

BINS = 10
HEADER = ["Shift", "Accuracy", "Calibration error", "Sure rows", "Reach the rate", "Over half are sure"]


def measure(run: Run, options: argparse.Namespace) -> list[float]:
    examples = run.cell.tests["target"].examples
    with warnings.catch_warnings(action="ignore", category=AcclimateWarning):
        model = fit(run, options.stage_cache)
        rows = model.predict([item.without_labels().to_json() for item in examples], precision=options.precision)
    right = np.array([row["label"] == example.label for row, example in zip(rows, examples, strict=True)])
    scores, sure = np.array([row["score"] or 0 for row in rows]), np.array([row["sure"] for row in rows])
    error = abs(np.bincount(np.minimum(scores * BINS, BINS - 1).astype(int), scores - right)).sum() / len(rows)
    say(f"{run.title}: {right[sure].sum()} of {sure.sum()} sure rows are right, calibration error {error:.3f}")
    return [right.mean(), error, sure.mean(), right[sure].sum() >= options.precision * sure.sum(), sure.mean() > 0.5]


def summarise(name: str, draws: list[list[float]]) -> list[str]:
    accuracy, error, share, *counted = np.array(draws).T
    counts = (f"{int(column.sum())} of {len(draws)}" for column in counted)
    return [name, f"{100 * accuracy.mean():.1f}", f"{error.mean():.3f}", f"{share.mean():.0%}", *counts]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", default=[], help="all in DATA that have one label a text by default")
    parser.add_argument("--draws", dest="random", type=int, default=10, help="at random, on each shift")
    parser.add_argument("--suggested", type=int, default=0, help="more draws, picked by suggest")
    parser.add_argument("--precision", type=float, default=0.9)
    parser.add_argument("--backbone")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    parser.set_defaults(balanced=0, grouped=0)
    options = parser.parse_args(arguments)
    settings = dict(item.split("=", 1) for item in options.set)
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    found = {
        auto.cell.name: [measure(run, options) for run in plan_draws(auto, options)]
        for auto in plan_runs(options.data, setup, ["auto"], options.shifts)
        if auto.inputs.examples["source"][0].label is not None
    }
    found["All"] = [draw for draws in found.values() for draw in draws]
    print(markdown_table([HEADER, *(summarise(name, draws) for name, draws in found.items())]))


if __name__ == "__main__":
    main()
