"""The encoder's linear layers in int8, by onnxruntime's quantiser. Their inputs are quantised as the graph runs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import quantize_dynamic  # type: ignore[import-untyped]

from acclimate._export.quiet import without_quantiser_notes

_ENCODER = "network.encoder."  # The other layers are small, so int8 would cost accuracy and save no time.


def quantise(file: Path) -> onnx.ModelProto:
    nodes = onnx.load(file, load_external_data=False).graph.node
    with TemporaryDirectory(dir=file.parent) as scratch, without_quantiser_notes():
        quantize_dynamic(
            file,
            result := Path(scratch, file.name),
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=[node.name for node in nodes if node.name.startswith(_ENCODER)],
            per_channel=True,
            reduce_range=True,  # Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits can saturate.
            use_external_data_format=True,
        )
        return onnx.load(result)
