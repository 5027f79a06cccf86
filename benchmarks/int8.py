"""Score and time a classifier's int8 export, with and without smoothing, against its float32 ONNX export.

    python benchmarks/int8.py MODEL DATA/products-to-movies/dev.jsonl

The exports take turns on slices of the file, on one thread, and the clock is the process's CPU time.
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import onnx
import torch

import acclimate
from acclimate._bench.tables.text import markdown_table
from acclimate._data.reading import read_labelled
from acclimate._export.quantising import quantise
from acclimate._runtime.examples import Example, Prediction
from acclimate._runtime.exported import ABOUT, load_predictor
from acclimate._runtime.predictor import Predictor

SLICE = 50  # Examples.


def export(model: acclimate.Model, out: Path) -> dict[str, Path]:
    model.export(out / "exact", to="onnx")
    model.export(out / "int8", to="onnx", int8=True)
    for file in shutil.copytree(out / "exact", out / "plain").glob("*/model.onnx"):
        onnx.save(quantise(file), file)
    return {"float32": out / "exact", "int8": out / "int8", "int8 without smoothing": out / "plain"}


def open_export(folder: Path) -> Predictor:
    """On one thread. The graphs without smoothing were changed after their hashes were taken."""
    about = json.loads((folder / ABOUT).read_bytes())
    members = [entry | {"sha256": {}} for entry in about["members"]]
    return load_predictor(folder, about | {"members": members}, threads=1)


def take_turns(
    models: dict[str, Predictor], examples: list[Example]
) -> tuple[dict[str, list[Prediction]], dict[str, float]]:
    found, seconds = {name: [] for name in models}, dict.fromkeys(models, 0.0)
    for number, start in enumerate(range(0, len(examples), SLICE)):
        for name in list(models)[:: -1 if number % 2 else 1]:
            began = time.process_time()
            found[name] += models[name].predict(examples[start : start + SLICE])
            seconds[name] += time.process_time() - began
    return found, seconds


def gap(ours: Prediction, theirs: Prediction) -> float:
    return max(abs(score - theirs["scores"][label]) for label, score in ours["scores"].items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    model = acclimate.load(options.model, device="cpu")
    examples = read_labelled(options.data, model._options(None), role="evaluation data")
    with TemporaryDirectory() as scratch:
        folders = export(model, Path(scratch))
        sizes = {name: sum(file.stat().st_size for file in own.glob("*/model.onnx*")) for name, own in folders.items()}
        found, seconds = take_turns({name: open_export(own) for name, own in folders.items()}, examples)
    rows = [["Export", "Same label", "Mean gap", "Accuracy", "MB", "Times as fast"]]
    for name, own in found.items():
        pairs = list(zip(own, found["float32"], strict=True))
        same, mean_gap = fmean(a["label"] == b["label"] for a, b in pairs), fmean(gap(*pair) for pair in pairs)
        score = fmean(row["label"] == example.label for row, example in zip(own, examples, strict=True))
        size, speed = sizes[name] / 1e6, seconds["float32"] / seconds[name]
        rows.append([name, f"{same:.1%}", f"{mean_gap:.4f}", f"{score:.1%}", f"{size:.0f}", f"{speed:.2f}"])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
