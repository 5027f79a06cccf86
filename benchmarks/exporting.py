"""Fit a model on each shift, export it to transformers, and hold the folder's pipeline against the model.

    python benchmarks/exporting.py DATA --split test --shifts movies-to-apparel litbank-to-timebank

"Printed" is the agreement that the export itself measured. The other columns are on the split, which neither model saw.
"""

import argparse
import json
import tempfile
import warnings
from pathlib import Path

from acclimate import AcclimateWarning
from acclimate._bench.grid import Run, plan_runs
from acclimate._bench.running import fit
from acclimate._bench.setup import Setup
from acclimate._bench.tables.text import markdown_table
from acclimate._export.measuring import agreement_of, run_pipeline
from acclimate._terminal import say

HEADER = ["Shift", "Method", "Members", "Layers", "Printed", "Agreement", "Model", "Export", "Change"]


def measure(run: Run, options: argparse.Namespace) -> list[str]:
    examples = run.cell.tests["target"].examples
    with warnings.catch_warnings(action="ignore", category=AcclimateWarning), tempfile.TemporaryDirectory() as folder:
        model = fit(run, options.stage_cache)
        printed, task = model.export(folder, to="transformers"), model._task
        layers = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))["num_hidden_layers"]
        ours, theirs = model._predict(examples), run_pipeline(Path(folder), task, examples, run.job.device)
    metric = task.scoring.metric
    before, after = (float(metric.value(metric.counts(examples, found).sum(0))) for found in (ours, theirs))
    figures = [f"{100 * value:.1f}" for value in (printed, agreement_of(task, ours, theirs), before, after)]
    sizes = [str(len(model._contents.members)), str(layers)]
    row = [run.cell.name, run.system.name, *sizes, *figures, f"{100 * (after - before):+z.1f}"]
    say(" ".join(row))
    return row


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--shifts", nargs="+", default=[], help="all in DATA by default")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--backbone")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    options = parser.parse_args(arguments)
    settings = {"explain": "true"} | dict(item.split("=", 1) for item in options.set)  # So that the model keeps texts.
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    runs = plan_runs(options.data, setup, options.methods, options.shifts)
    print(markdown_table([HEADER, *(measure(run, options) for run in runs)]))


if __name__ == "__main__":
    main()
