"""Flip some source labels, fit, and print how well each column of weights.csv finds them, as an AUC.

python benchmarks/flips.py DATA movies-to-apparel --flip 0.3
"""

import argparse
import csv
import io
import warnings
from dataclasses import replace
from pathlib import Path

from shifts import METHODS, Cell, fit_cell, read_shift
from sklearn.metrics import roc_auc_score


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("shift")
    parser.add_argument("--flip", type=float, default=0.3)
    parser.add_argument("--method", choices=METHODS, default="auto")
    parser.add_argument("--backbone")
    parser.add_argument("--stage-cache", type=Path, default=Path(".stage-cache"))
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    settings = {"explain": "true"}
    cell = Cell(options.shift, options.method, 0, "dev", options.flip, backbone=options.backbone, settings=settings)
    truth = read_shift(replace(cell, flip=0), options.data)["source"]
    model = fit_cell(cell, read_shift(cell, options.data), options.stage_cache)
    rows = list(csv.DictReader(io.StringIO(model._contents.files["weights.csv"])))
    for column in ("alignment", "weight"):
        known = [row for row in rows if row[column]]
        right = [row["label"] == truth[int(row["row"])].label for row in known]
        print(f"{column}: {roc_auc_score(right, [float(row[column]) for row in known]):.3f} over {len(known)} rows")


if __name__ == "__main__":
    main()
