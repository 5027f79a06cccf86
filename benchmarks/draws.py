"""Fit `auto` on fresh draws of shots, picked at random or by `suggest`, and hold each verdict against the truth.

    python benchmarks/draws.py DATA --split test --random 4 --suggested 2

A draw has as many examples as the shift's own shots, from its target, with their labels. The true gain is the saved
model's score on the split, less the source model's. Finished draws are kept, and the source stage is shared.
"""

import argparse
import json
import random
import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from shifts import Cell, as_rows, count_hits, fit_cell, read_shift
from tables import table

from acclimate._evaluation.metrics import micro_f1

LARGE_GAIN = 0.15
PICKS = ("random", "suggested")


def score(counts: dict[str, list[int]]) -> float:
    return float(micro_f1([sum(counts[name]) for name in ("correct", "predicted", "gold")]))


def run_draws(shift: str, picks: str, draws: list[int], options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    settings = dict(item.split("=", 1) for item in options.set)
    cell = Cell(shift, "auto", 0, options.split, backbone=options.backbone, settings=settings)
    files = read_shift(cell, options.data)
    source = fit_cell(replace(cell, method="source-only"), files, options.stage_cache)
    before, target, size = score(count_hits(source, files[cell.split])), files["target"], len(files["shots"])
    numbered = [row | {"id": index} for index, row in enumerate(as_rows(target))]
    for draw in draws:
        if picks == "random":
            shots = random.Random(draw).sample(target, size)
        else:
            rows = source.suggest(numbered, size, seed=draw)
            shots = [replace(target[row["id"]], pick_weight=row["pick_weight"]) for row in rows]
        model = fit_cell(cell, files | {"shots": shots}, options.stage_cache)
        after = score(count_hits(model, files[cell.split]))
        result = {"shift": shift, "picks": picks, "source": before, "score": after, "verdict": model.report["verdict"]}
        result_path(options, shift, picks, draw).write_text(json.dumps(result) + "\n", encoding="utf-8")
        print(f"finished {shift}, {picks} draw {draw}", file=sys.stderr)


def result_path(options: argparse.Namespace, shift: str, picks: str, draw: int) -> Path:
    named = Cell(shift, picks, draw, options.split, backbone=options.backbone, settings=dict.fromkeys(options.set, ""))
    return options.results / named.file_name


def _verdict_row(name: str, results: list[dict[str, Any]]) -> list[str]:
    gains = np.array([result["score"] - result["source"] for result in results])
    low, high = np.array([result["verdict"]["interval"] for result in results]).T
    helped = np.array([result["verdict"]["outcome"] == "helped" for result in results])
    error = fmean(result["verdict"]["gain"] for result in results) - gains.mean()
    return [
        name,
        f"{((low <= gains) & (gains <= high)).sum()} of {len(results)}",
        f"{(helped & (gains <= 0)).sum()} of {helped.sum()}",
        f"{(helped & (gains > LARGE_GAIN)).sum()} of {(gains > LARGE_GAIN).sum()}",
        f"{100 * error:+.1f}",
        f"{100 * (high - low).mean():.1f}",
    ]


def render(results: list[dict[str, Any]]) -> str:
    kinds = [picks for picks in PICKS if any(result["picks"] == picks for result in results)]
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        scores[result["shift"]][result["picks"]].append(100 * result["score"])
    means = {shift: [fmean(found[picks]) for picks in kinds] for shift, found in scores.items()}
    means["**mean**"] = np.mean(list(means.values()), axis=0).tolist()
    by_shift = table(["Shift", *kinds], [[name, *(f"{value:.1f}" for value in row)] for name, row in means.items()])
    header = ["Shots", "Covers the true gain", "`helped` is wrong", "`helped`, of gains over 15", "Mean error", "Width"]
    rows = [_verdict_row(picks, [result for result in results if result["picks"] == picks]) for picks in kinds]
    return f"{by_shift}\n\n{table(header, rows)}"


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", help="all in DATA by default")
    for picks in PICKS:
        parser.add_argument(f"--{picks}", type=int, default=2, help="draws on each shift")
    parser.add_argument("--backbone")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "draws")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    shifts = options.shifts or sorted(path.parent.name for path in options.data.glob("*/source.jsonl"))
    options.results.mkdir(parents=True, exist_ok=True)
    paths = {
        (shift, picks): [result_path(options, shift, picks, draw) for draw in range(getattr(options, picks))]
        for picks in PICKS
        for shift in shifts
    }
    missing = {key: [draw for draw, path in enumerate(found) if not path.exists()] for key, found in paths.items()}
    Parallel(options.jobs, batch_size=1)(
        delayed(run_draws)(*key, todo, options) for key, todo in missing.items() if todo
    )
    print(render([json.loads(path.read_text(encoding="utf-8")) for found in paths.values() for path in found]))


if __name__ == "__main__":
    main()
