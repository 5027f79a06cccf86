"""Flip some source labels, fit, and print how well each column of weights.csv finds them, as an AUC.

python benchmarks/flips.py DATA movies-to-apparel --flip 0.3
"""

import argparse
import csv
import warnings
from dataclasses import replace
from pathlib import Path

from sklearn.metrics import roc_auc_score

from acclimate._bench.grid import plan_runs
from acclimate._bench.running import fit
from acclimate._bench.setup import Setup
from acclimate._bench.suites.shifts import Shifts


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("shift")
    parser.add_argument("--flip", type=float, default=0.3)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--backbone")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    settings = dict(item.split("=", 1) for item in options.set) | {"explain": "true"}
    setup = Setup("shifts", split="dev", backbone=options.backbone, settings=settings)
    truth = Shifts(options.data, setup).load(options.shift).roles["source"].examples
    (run,) = plan_runs(options.data, replace(setup, flip=options.flip), [options.method], [options.shift])
    rows = list(csv.DictReader(fit(run, options.stage_cache)._contents.files["weights.csv"].splitlines()))
    labels = {example.row: example.label for example in truth}
    for column in ("alignment", "weight"):
        known = [row for row in rows if row[column]]
        right = [row["label"] == labels[int(row["row"])] for row in known]
        print(f"{column}: {roc_auc_score(right, [float(row[column]) for row in known]):.3f} over {len(known)} rows")


if __name__ == "__main__":
    main()
