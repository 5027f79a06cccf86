"""Score and time ways of making a model int8, each against its float32 ONNX export.

    python benchmarks/int8.py MODEL DATA/products-to-movies/dev.jsonl --out graphs

Each way predicts the first examples of the file on one thread. They take turns on slices of them, and the clock is the
process's CPU time. Folders that are already in --out are used again.
"""

import argparse
import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import onnx
import onnxruntime
import torch
from onnx.numpy_helper import to_array
from onnxruntime import quantization

import acclimate
from acclimate._bench.tables.text import markdown_table
from acclimate._data.examples import Example, Prediction
from acclimate._data.reading import read_labelled
from acclimate._export import onnx_folder, quantising
from acclimate._export.checking import expected_probabilities, require_agreement

SLICE = 50  # Examples.


def undo_smoothing(file: Path) -> None:
    """The graph of a float32 export, without the wait for a second one."""
    model = onnx.load(file)
    constants, factors, done = {item.name: item for item in model.graph.initializer}, {}, set()
    for node in list(model.graph.node):
        if node.op_type == "Mul" and node.input[1] in constants and constants[node.input[1]].dims:
            factors[node.output[0]] = node
        elif node.op_type == "MatMul" and (scaling := factors.get(node.input[0])):
            node.input[0], weight = scaling.input[0], constants[node.input[1]]
            model.graph.node.remove(scaling)
            if weight.name not in done:
                done.add(weight.name)
                weight.raw_data = (to_array(weight) * to_array(constants[scaling.input[1]])[:, None]).tobytes()
    onnx.save(model, file)


def by_onnxruntime(file: Path, *, prepared: bool = False, embeddings: bool = False, seven_bits: bool = True) -> None:
    """Only the encoder, with a scale for each output. Without 7-bit weights, a CPU that lacks VNNI saturates."""
    if prepared:
        quantization.quant_pre_process(file, file, skip_symbolic_shape=True)
    names = [node.name for node in onnx.load(file).graph.node if node.name.startswith(quantising.ENCODER)]
    kinds = ["MatMul", *["Gather"] * embeddings]
    quantization.quantize_dynamic(file, file, kinds, True, seven_bits, nodes_to_quantize=names)


def by_surgery(file: Path) -> None:
    quantising.quantise(graph := onnx.load(file))
    onnx.save(graph, file)


# The float32 graph that each starts from, and what is done to it.
WAYS: dict[str, tuple[str, Callable[[Path], None]]] = {
    "float32": ("smoothed", undo_smoothing),
    "onnxruntime": ("float32", by_onnxruntime),
    "onnxruntime-prepared": ("float32", partial(by_onnxruntime, prepared=True)),
    "onnxruntime-8-bit": ("float32", partial(by_onnxruntime, seven_bits=False)),
    "smoothed-onnxruntime": ("smoothed", by_onnxruntime),
    "smoothed-onnxruntime-embeddings": ("smoothed", partial(by_onnxruntime, embeddings=True)),
    "smoothed-surgery": ("smoothed", by_surgery),
}


def build(model: Path, out: Path, ways: list[str]) -> None:
    if not (out / "smoothed").exists():
        onnx_folder.quantise = lambda *_: None  # An int8 export, stopped before its last step.
        acclimate.load(model, device="cpu").export(out / "smoothed", to="onnx", int8=True)
    for name in ways:
        start, change = WAYS[name]
        if not (out / name).exists():
            unfinished = shutil.copytree(out / start, out / "unfinished", dirs_exist_ok=True)
            for file in unfinished.glob("*/model.onnx"):
                change(file)
            unfinished.rename(out / name)


def take_turns(
    models: dict[str, acclimate.Model], examples: list[Example]
) -> tuple[dict[str, list[Prediction]], dict[str, float]]:
    found, seconds = {name: [] for name in models}, dict.fromkeys(models, 0.0)
    for number, start in enumerate(range(0, len(examples), SLICE)):
        for name in list(models)[:: -1 if number % 2 else 1]:
            began = time.process_time()
            found[name] += models[name]._predict(examples[start : start + SLICE])
            seconds[name] += time.process_time() - began
    return found, seconds


def answer(row: Prediction) -> object:
    if "events" in row:
        return [(event["start"], event["end"], event["type"]) for event in row["events"]]
    return row.get("labels", row.get("label"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=500)
    parser.add_argument("--ways", nargs="+", choices=list(WAYS)[1:], default=list(WAYS)[1:])
    options = parser.parse_args()
    torch.set_num_threads(1)
    onnxruntime.set_default_logger_severity(3)
    logging.disable(logging.WARNING)  # The quantiser asks for its own preparation each time.
    ways = ["float32", *options.ways]
    build(options.model, options.out, ways)
    models = {name: acclimate.load(options.out / name) for name in ways}
    exact = models["float32"]
    examples = read_labelled(options.data, exact._options(None), role="evaluation data")[: options.examples]
    fitted, some = acclimate.load(options.model, device="cpu"), examples[:10]
    require_agreement(*(expected_probabilities(side._contents.members, some) for side in (fitted, exact)))
    found, seconds = take_turns(models, examples)
    rows = [["Way", "Same answer", "Score", "MB", "Times as fast"]]
    for name, own in found.items():
        same = fmean(answer(ours) == answer(theirs) for ours, theirs in zip(own, found["float32"], strict=True))
        scores = exact._task.scoring.evaluate(examples, own, exact.labels)
        size = sum(file.stat().st_size for file in (options.out / name).glob("*/model.onnx*")) / 1e6
        score, speed = scores.get("accuracy", scores.get("f1")), seconds["float32"] / seconds[name]
        rows.append([name, f"{same:.1%}", f"{100 * score:.1f}", f"{size:.0f}", f"{speed:.2f}"])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
