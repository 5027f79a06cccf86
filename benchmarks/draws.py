"""Fit `auto` on fresh draws of shots, picked at random or by `suggest`, and hold each verdict against the truth.

    python benchmarks/draws.py DATA --split test --random 4 --suggested 2

A draw has as many examples as the shift's own shots, from its target, with their labels. The true gain is the saved
model's score on the split, less its baseline's. Finished draws are kept, and the source stage is shared.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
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

LARGE_GAIN = 0.15
PICKS = ("random", "suggested")


def plan_draws(auto: Run, options: argparse.Namespace) -> Iterator[Run]:
    """Copies of the run `auto`, each with other shots."""
    setup, cell, size = auto.setup, auto.cell, len(auto.inputs.examples["shots"])
    target = read_with_labels(options.data / cell.name, "target", cell.task, cell.labels)
    draws = [("random", random.Random(seed).sample(target, size)) for seed in range(options.random)]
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


def render(results: list[Result]) -> str:
    kinds = {picks: runs for picks in PICKS if (runs := [run for run in results if run["system"] == picks])}
    means = {
        shift: [np.mean([score_of(run) for run in runs if run["cell"] == shift]) for runs in kinds.values()]
        for shift in dict.fromkeys(run["cell"] for run in results)
    }
    means["Mean"] = np.mean(list(means.values()), axis=0)
    scores = [["Shift", *kinds], *([name, *(f"{100 * value:.1f}" for value in row)] for name, row in means.items())]
    header = ["Shots", "Covers the true gain", "helped is wrong", "helped, of gains over 15", "Mean error", "Width"]
    verdicts = [header, *(_verdict_row(picks, runs) for picks, runs in kinds.items())]
    return f"{markdown_table(scores)}\n\n{markdown_table(verdicts)}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", default=[], help="all in DATA by default")
    for picks in PICKS:
        parser.add_argument(f"--{picks}", type=int, default=2, help="draws on each shift")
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
