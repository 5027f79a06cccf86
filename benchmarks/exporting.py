"""Fit a model on each shift, export it to transformers, and hold the folder's pipeline against the model.

    python benchmarks/exporting.py DATA --shifts movies-to-apparel litbank-to-timebank

"Printed" is the agreement that the export itself measured. The later columns are on the split, which neither model saw.
The time is the export's CPU time.
"""

import argparse
import json
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import acclimate
from acclimate._bench.grid import Run, plan_runs
from acclimate._bench.running import fit
from acclimate._bench.setup import Setup
from acclimate._bench.tables.text import markdown_table
from acclimate._evaluation.scoring import scoring_for
from acclimate._export.measuring import agreement_of, pipeline_options, run_pipeline
from acclimate._seeds import digest, sample
from acclimate._terminal import say

HEADER = ["Shift", "Method", "Members", "Layers", "Seconds", "Printed", "In float32", "In float16"]
HEADER += ["Model", "Export", "Change"]


def fit_once(run: Run, options: argparse.Namespace) -> acclimate.Model:
    """A model is kept, and serves again while its data and settings are the same."""
    examples = run.inputs.examples
    examples = examples | {"source": sample(examples["source"], options.most_source, "exporting")}
    key = digest(
        {name: value for name, value in run.record.items() if name not in ("code", "split")}, options.most_source
    )
    if not (folder := options.work / f"{run.cell.name}-{key[:12]}").is_dir():
        fit(replace(run, inputs=replace(run.inputs, examples=examples)), options.work / "stages").save(folder)
    return acclimate.load(folder)


def measure(run: Run, options: argparse.Namespace) -> list[str]:
    examples = sample(run.cell.tests["target"].examples, options.most_scored, "exporting")
    with (
        warnings.catch_warnings(action="ignore", category=acclimate.AcclimateWarning),
        tempfile.TemporaryDirectory() as folder,
    ):
        model = fit_once(run, options)
        given = run.inputs.examples  # A bench run keeps no texts.
        kept = sample([*given.get("target", ()), *given.get("shots", ())], options.most_kept, "exporting")
        began, task = time.process_time(), model._task
        printed = model.export(folder, to="transformers", target=[item.without_labels().to_json() for item in kept])
        seconds = time.process_time() - began
        layers = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))["num_hidden_layers"]
        longest = json.loads(Path(folder, "tokenizer_config.json").read_text(encoding="utf-8"))["model_max_length"]
        served = pipeline_options(task, longest) | {"device": run.job.device}
        ours = model._predict(examples)
        theirs, half = (run_pipeline(Path(folder), task, examples, dtype=f"float{bits}", **served) for bits in (32, 16))
    metric = scoring_for(task).metric
    before, after = (float(metric.value(metric.counts(examples, found).sum(0))) for found in (ours, theirs))
    agreements = (agreement_of(task, ours, found) for found in (theirs, half))
    figures = [f"{100 * value:.1f}" for value in (printed, *agreements, before, after)]
    sizes = [str(len(model._contents.predictor.members)), str(layers), f"{seconds:.0f}"]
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
    parser.add_argument(
        "--most-kept", type=int, default=2000, metavar="N", help="the target texts that the export gets"
    )
    parser.add_argument("--most-scored", type=int, default=10**9, metavar="N", help="score a sample of the split")
    parser.add_argument("--work", type=Path, default=Path(".stage-cache"), help="where the fitted models are kept")
    options = parser.parse_args(arguments)
    settings = dict(item.split("=", 1) for item in options.set)
    setup = Setup("shifts", split=options.split, backbone=options.backbone, settings=settings)
    runs = plan_runs(options.data, setup, options.methods, options.shifts)
    print(markdown_table([HEADER, *(measure(run, options) for run in runs)]))


if __name__ == "__main__":
    main()
