"""Fit a model on each shift, export it to transformers, and hold the folder's pipeline against the model.

    python benchmarks/exporting.py DATA --shifts movies-to-apparel litbank-to-timebank

"Printed" is the agreement that the export itself measured. The other columns are on the split, which neither model saw.
"""

import argparse
import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import acclimate
from acclimate._bench.grid import Run, plan_runs
from acclimate._bench.running import fit
from acclimate._bench.setup import Setup
from acclimate._bench.tables.text import markdown_table
from acclimate._export.measuring import agreement_of, run_pipeline
from acclimate._export.texts import keep_texts
from acclimate._seeds import digest, sample
from acclimate._storage.model_folder import TEXTS
from acclimate._terminal import say

HEADER = ["Shift", "Method", "Members", "Layers", "Printed", "Agreement", "Model", "Export", "Change"]


def fit_once(run: Run, options: argparse.Namespace) -> acclimate.Model:
    """A model is kept, and serves again while its data and settings are the same."""
    examples = run.inputs.examples
    examples = examples | {"source": sample(examples["source"], options.most_source, "exporting")}
    key = digest(
        {name: value for name, value in run.record.items() if name not in ("code", "split")}, options.most_source
    )
    if not (folder := options.work / f"{run.cell.name}-{key[:12]}").is_dir():
        fit(replace(run, inputs=replace(run.inputs, examples=examples)), options.work / "stages").save(folder)
    kept = {
        role: sample(found, options.most_kept, role) if len(found) > options.most_kept else found
        for role, found in examples.items()
    }
    (folder / TEXTS).write_text(keep_texts(kept, run.job.seed), encoding="utf-8")  # A bench run keeps none.
    return acclimate.load(folder)


def measure(run: Run, options: argparse.Namespace) -> list[str]:
    examples = sample(run.cell.tests["target"].examples, options.most_scored, "exporting")
    with (
        warnings.catch_warnings(action="ignore", category=acclimate.AcclimateWarning),
        tempfile.TemporaryDirectory() as folder,
    ):
        model = fit_once(run, options)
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
    parser.add_argument("--most-source", type=int, default=10**9, metavar="N", help="fit on a sample of the source")
    parser.add_argument("--most-kept", type=int, default=10**9, metavar="N", help="keep a sample of each input's texts")
    parser.add_argument("--most-scored", type=int, default=10**9, metavar="N", help="score a sample of the split")
    parser.add_argument("--work", type=Path, default=Path(".stage-cache"), help="where the fitted models are kept")
    options = parser.parse_args(arguments)
    settings = dict(item.split("=", 1) for item in options.set)
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    runs = plan_runs(options.data, setup, options.methods, options.shifts)
    print(markdown_table([HEADER, *(measure(run, options) for run in runs)]))


if __name__ == "__main__":
    main()
