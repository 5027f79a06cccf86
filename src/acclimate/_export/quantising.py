"""The encoder's linear layers in int8. Their inputs are quantised as the graph runs."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_DOMAIN = "com.microsoft"
ENCODER = "network.encoder."  # The other layers are small, so int8 would cost accuracy and save no time.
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


def _absorb_biases(graph: onnx.GraphProto, constants: Mapping[str, onnx.TensorProto]) -> None:
    """The int8 product adds a bias as it writes its result, which saves a pass over it."""
    products = {node.output[0]: node for node in graph.node if node.domain == _DOMAIN}
    readers = Counter(name for node in graph.node for name in node.input)
    for node in graph.node:
        if node.op_type != "Add":
            continue
        result, bias = node.input
        if bias in constants and len(constants[bias].dims) == 1 and result in products and readers[result] == 1:
            products[result].input.extend(["", constants[bias].name])  # The weights have no zero point.
            node.op_type = "Identity"
            node.input[:] = [result]


def _drop_unread(graph: onnx.GraphProto) -> None:
    read = {item.name for item in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Identity" and node.output[0] not in read:
            del graph.node[index]
        else:
            read.update(node.input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]


def quantise(model: onnx.ModelProto) -> None:
    """In place."""
    graph, constants, done = model.graph, {item.name: item for item in model.graph.initializer}, set()
    for node in graph.node:
        weight = constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or len(weight.dims) != 2 or not node.name.startswith(ENCODER):
            continue
        parts = [f"{weight.name}.int8", f"{weight.name}.scales"]
        if weight.name not in done:
            done.add(weight.name)
            whole, scales = quantise_weight(numpy_helper.to_array(weight))
            graph.initializer.append(numpy_helper.from_array(whole, parts[0]))
            graph.initializer.append(numpy_helper.from_array(scales, parts[1]))
        node.op_type, node.domain = "DynamicQuantizeMatMul", _DOMAIN
        node.input[1:] = parts
    _absorb_biases(graph, constants)
    _drop_unread(graph)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
