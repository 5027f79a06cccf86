"""The encoder's linear layers in int8. Their inputs are quantised as the graph runs, so no data is needed."""

import re

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_DOMAIN = "com.microsoft"
_FLOAT32_MODULES = re.compile(r"/(adapters|head)[._/]")  # Small, so int8 would cost accuracy and save no time.
# Without VNNI, x86 adds the products of two neighbouring weights with their inputs (up to 255) in 16 bits, and
# saturates. That cannot happen while the two add up to 128 at most, and rounding adds up to 1.
_LARGEST_PAIR = 127


def quantise_weight(weight: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """[inputs, outputs] to whole numbers of that shape and a scale for each output.

    Bounding pairs keeps most of the bit that the usual remedy, 7-bit weights, gives up.
    """
    pairs = np.add.reduceat(np.abs(weight), np.arange(0, len(weight), 2))
    scales = np.maximum(pairs.max(0) / _LARGEST_PAIR, np.finfo(np.float32).tiny).astype(np.float32)
    return np.rint(weight / scales).astype(np.int8), scales


def _drop_unread(graph: onnx.GraphProto) -> None:
    read = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]


def quantise(model: onnx.ModelProto) -> None:
    """In place."""
    graph = model.graph
    stored = {item.name: item for item in graph.initializer}
    # The tracer stores equal tensors once, as it does when a bi-encoder runs its layers twice.
    aliases = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Identity"}
    done = set()
    for node in graph.node:
        if node.op_type != "MatMul" or _FLOAT32_MODULES.search(node.name):
            continue
        name = aliases.get(node.input[1], node.input[1])
        if name not in stored or len(stored[name].dims) != 2:
            continue
        parts = [f"{name}.int8", f"{name}.scales"]
        if name not in done:
            done.add(name)
            values = quantise_weight(numpy_helper.to_array(stored[name]))
            graph.initializer.extend(map(numpy_helper.from_array, values, parts))
        node.op_type, node.domain = "DynamicQuantizeMatMul", _DOMAIN
        node.input[1:] = parts
    read = {name for node in graph.node for name in node.input} | {item.name for item in graph.output}
    for index in reversed(range(len(graph.node))):
        if graph.node[index].op_type == "Identity" and graph.node[index].output[0] not in read:
            del graph.node[index]
    _drop_unread(graph)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
