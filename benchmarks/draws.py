"""Fit `auto` on fresh draws of shots, and hold each verdict against the truth.

    python benchmarks/draws.py DATA --split test --random 4 --suggested 2 --balanced 2 --grouped 4

A draw has as many examples as the shift's own shots, from its target, with their labels. They are picked at random, by
`suggest`, evenly from each class, or with all the pairs of a first text together. The last two are drawn only where a
shift has classes, or such groups. The true score is the saved model's on the split, and the true gain is that less its
baseline's. Finished draws are kept, and the source stage is shared.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from acclimate._bench.grid import Run, plan_run, plan_runs
from acclimate._bench.results import Result, ResultStore, score_of
from acclimate._bench.running import fit, run_all
from acclimate._bench.setup import Setup
from acclimate._bench.suites.base import Rows
from acclimate._bench.suites.shifts import read_with_labels
from acclimate._bench.systems import get_system
from acclimate._bench.tables.text import markdown_table
from acclimate._evaluation.groups import find_groups
from acclimate._runtime.examples import Example

LARGE_GAIN = 0.15
PICKS = {"random": 2, "suggested": 2, "balanced": 0, "grouped": 0}  # With the default number of draws.


def _balanced(target: list[Example], size: int, seed: int) -> list[Example]:
    shuffled = random.Random(seed).sample(target, len(target))
    by_class = ([own for own in shuffled if own.label == label] for label in sorted({own.label for own in target}))
    return [example for turn in zip_longest(*by_class) for example in turn if example][:size]


def _grouped(target: list[Example], size: int, seed: int) -> list[Example]:
    places = np.random.default_rng(seed).permutation(len(target))[find_groups(target)]
    return [target[at] for at in np.argsort(places, kind="stable")[:size]]


def plan_draws(auto: Run, options: argparse.Namespace) -> Iterator[Run]:
    """Copies of the run `auto`, each with other shots."""
    setup, cell, size = auto.setup, auto.cell, len(auto.inputs.examples["shots"])
    target = read_with_labels(options.data / cell.name, "target", cell.task, cell.labels)
    draws = [("random", random.Random(seed).sample(target, size)) for seed in range(options.random)]
    if all(example.label for example in target):
        draws += [("balanced", _balanced(target, size, seed)) for seed in range(options.balanced)]
    if 2 * len(set(find_groups(target))) < len(target):
        draws += [("grouped", _grouped(target, size, seed)) for seed in range(options.grouped)]
    if options.suggested:
        source = fit(plan_run(setup, cell, get_system("source-only"), 0), options.stage_cache)
        numbered = [example.to_json() | {"id": index} for index, example in enumerate(target)]
        for rows in (source.suggest(numbered, size, seed=seed) for seed in range(options.suggested)):
            draws.append(("suggested", [replace(target[row["id"]], pick_weight=row["pick_weight"]) for row in rows]))
    for picks, shots in draws:
        drawn = replace(cell, roles={**cell.roles, "shots": Rows(shots)})
        yield plan_run(setup, drawn, replace(auto.system, name=picks), 0)


def _verdict_row(name: str, results: list[Result]) -> list[str]:
    gains = np.array([score_of(result) - score_of(result, "baseline") for result in results])
    low, high = np.array([result["interval"] for result in results]).T
    helped = np.array([result["outcome"] == "helped" for result in results])
    error = np.mean([result["gain"] for result in results]) - gains.mean()
    return [
        name,
        f"{((low <= gains) & (gains <= high)).sum()} of {len(results)}",
        f"{(helped & (gains <= 0)).sum()} of {helped.sum()}",
        f"{(helped & (gains > LARGE_GAIN)).sum()} of {(gains > LARGE_GAIN).sum()}",
        f"{100 * error:+.1f}",
        f"{100 * (high - low).mean():.1f}",
    ]


def _score_row(results: list[Result]) -> list[str]:
    scores = np.array([score_of(result) for result in results])
    low, high = np.array([result["expected_score_interval"] for result in results]).T
    error = np.mean([result["expected_score"] for result in results]) - scores.mean()
    covered = ((low <= scores) & (scores <= high)).sum()
    return [f"{covered} of {len(results)}", f"{100 * error:+.1f}", f"{100 * (high - low).mean():.1f}"]


def _mean_score(scores: list[float]) -> str:
    return f"{100 * np.mean(scores):.1f}" if scores else ""


def render(results: list[Result]) -> str:
    kinds = {picks: runs for picks in PICKS if (runs := [run for run in results if run["system"] == picks])}
    shifts = {run["cell"]: [] for run in results}
    for runs in kinds.values():
        for shift, row in shifts.items():
            row.append([score_of(run) for run in runs if run["cell"] == shift])
    by_kind = zip(*shifts.values(), strict=True)
    shifts["Mean"] = [[np.mean(own) for own in column] if all(column) else [] for column in by_kind]
    scores = [["Shift", *kinds], *([name, *map(_mean_score, row)] for name, row in shifts.items())]
    header = ["Shots", "Covers the true gain", "helped is wrong", "helped, of gains over 15", "Mean error", "Width"]
    header += ["Covers the true score", "Mean error", "Width"]
    verdicts = [header, *(_verdict_row(picks, runs) + _score_row(runs) for picks, runs in kinds.items())]
    return f"{markdown_table(scores)}\n\n{markdown_table(verdicts)}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", default=[], help="all in DATA by default")
    for picks, count in PICKS.items():
        parser.add_argument(f"--{picks}", type=int, default=count, help="draws on each shift")
    parser.add_argument("--backbone")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "draws")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    options = parser.parse_args(arguments)
    settings = dict(item.split("=", 1) for item in options.set)
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    store = ResultStore(options.results, options.stage_cache)
    originals = plan_runs(options.data, setup, ["auto"], options.shifts)
    runs = [run for auto in originals for run in plan_draws(auto, options)]
    if failed := run_all(runs, store, options.jobs):
        raise SystemExit(f"{failed} of {len(runs)} runs failed.")
    print(render([store.finished(run.name) for run in runs]))


if __name__ == "__main__":
    main()
