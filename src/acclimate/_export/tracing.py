"""One member as an ONNX graph, from token ids to logits."""

from ast import literal_eval
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from acclimate._encoders.batch import Chunk, View
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.network import Network
from acclimate._errors import InputError
from acclimate._export.quiet import quietly, without_exporter_notes
from acclimate._runtime.examples import Example
from acclimate._runtime.onnx_encoder import graph_inputs

_OPSET = 18  # The exporter's own, so that nothing is converted.
_TRACED = (Example("a b", "c"), Example("a b c", "d e"))  # A size of 1 would be taken for a constant.


class _EveryToken(Chunk):
    """Each token is a unit. The runtime then pools a word's logits from those of its tokens."""

    def pool(self, states: Tensor, view: View, pooling: str) -> Tensor:
        return states


class _Graph(nn.Module):
    """Logits [batch, labels], or for words [batch, tokens, tags], from the inputs in the order of `names`."""

    def __init__(self, network: Network, names: Sequence[str], *, by_token: bool) -> None:
        super().__init__()
        self.network, self.names, self.chunk = network, names, _EveryToken if by_token else Chunk

    def forward(self, values: Sequence[Tensor]) -> Tensor:
        given = dict(zip(self.names, values, strict=True))
        second = given["pair_start"][:, 0] if "pair_start" in given else None
        views = [View(given["input_ids"], given["attention_mask"], given.get("token_type_ids"), second)]
        if "pair_input_ids" in given:
            views.append(View(given["pair_input_ids"], given["pair_attention_mask"], None, None))
        unread = torch.empty(0)
        return self.network.logits(self.chunk(tuple(views), unread, unread, None))


def _free_axes(name: str) -> list[str]:
    if name == "pair_start":
        return ["batch"]
    return ["batch", "pair_tokens" if name.startswith("pair_") else "tokens"]


def _convert(graph: _Graph, inputs: Mapping[str, Tensor]) -> torch.onnx.ONNXProgram:
    free = [dict.fromkeys(range(len(_free_axes(name))), torch.export.Dim.DYNAMIC) for name in inputs]
    # Left to capture the graph itself, the exporter takes longer, and tries slower ways before it gives up.
    captured = torch.export.export(graph, (list(inputs.values()),), dynamic_shapes=(free,))
    names: dict[str, Any] = {"input_names": list(inputs), "output_names": ["logits"]}
    program = torch.onnx.export(captured, dynamo=True, opset_version=_OPSET, verbose=False, **names)
    assert program is not None
    program.optimize()  # Only a second pass transposes a weight that is used twice, as in a bi-encoder.
    values: Sequence[Any] = program.model.graph.inputs
    shapes = zip(values, map(_free_axes, inputs), strict=True)
    program.rename_axes({size: axis for item, axes in shapes for size, axis in zip(item.shape, axes, strict=False)})
    return program


def _name_by_module(program: torch.onnx.ONNXProgram) -> None:
    """A node's name says where it is from. The exporter's own notes go, since they hold this machine's paths."""
    for node in program.model.graph:
        scopes = literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        node.name = "/".join([*scopes[-2:-1], node.name or ""])
    ClearMetadataAndDocStringPass()(program.model)


def trace(encoder: NetworkEncoder) -> onnx.ModelProto:
    """The graph is made from one input, so the caller must check it on others."""
    network, rows = encoder.transformer, encoder.preprocessor.rows(_TRACED)
    inputs = {name: torch.from_numpy(value) for name, value in graph_inputs(rows, network.pad_id).items()}
    if not network.shape.compares:
        inputs.pop("pair_start", None)
    graph = _Graph(network, list(inputs), by_token=rows[0].positions is not None).eval()
    with quietly(), without_exporter_notes():
        # Fused attention is exported with guards against NaN, which slow an int8 graph.
        network.encoder.set_attn_implementation("eager")
        try:
            program = _convert(graph, inputs)
        except (RuntimeError, ValueError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"PyTorch cannot put this {network.encoder.config.model_type} encoder into ONNX "
                f"({cause:.200}). Serve it with acclimate.load, or fit on another backbone."
            ) from error
    _name_by_module(program)
    return program.model_proto
