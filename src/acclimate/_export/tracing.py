"""One member as an ONNX graph, from token ids to logits."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from acclimate._data.examples import Example
from acclimate._errors import InputError
from acclimate._export.quiet import quietly
from acclimate._inference.member import Member
from acclimate._models.transformer import TransformerNetwork
from acclimate._tasks.batch import Chunk, View, collate

_OPSET = 17  # The first with LayerNormalization.
_TRACED = (Example("a b", "c"), Example("a b c", "d e"))  # One is padded, or the mask would be left out.


class _FixedNormWidths(TorchFunctionMode):
    """An adapter reads its norm's width off the input, and ONNX needs it as a constant."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is functional.layer_norm:
            args = (args[0], [int(size) for size in args[1]], *args[2:])
        return func(*args, **kwargs or {})


class _Graph(nn.Module):
    """Logits [batch, labels], or for words [batch, tokens, tags], from the inputs in the order of `names`."""

    def __init__(self, member: Member, names: Sequence[str]) -> None:
        super().__init__()
        assert isinstance(member.network, TransformerNetwork)
        self.network, self.names, self.by_token = member.network, names, member.task.unit == "word"
        self.offset = torch.tensor(member.logit_offset)

    def forward(self, *values: Tensor) -> Tensor:
        given = dict(zip(self.names, values, strict=True))
        second = given["pair_start"][:, 0] if "pair_start" in given else None
        views = [View(given["input_ids"], given["attention_mask"], given.get("token_type_ids"), second)]
        if self.by_token:
            return self.network.head(self.network.head_inputs(self.network.tokens(views[0]))) + self.offset
        if "pair_input_ids" in given:
            views.append(View(given["pair_input_ids"], given["pair_attention_mask"], None, None))
        unread = torch.empty(0)
        return self.network.logits(Chunk(tuple(views), unread, unread, None)) + self.offset


def _inputs(member: Member) -> dict[str, Tensor]:
    (chunk,) = collate(member.task.encode(_TRACED), member.task.pad_id, torch.device("cpu")).chunks
    first, *others = chunk.views
    inputs = {"input_ids": first.ids, "attention_mask": first.mask}
    if first.types is not None:
        inputs["token_type_ids"] = first.types
    if first.second is not None and member.network.shape.compares:
        inputs["pair_start"] = first.second.unsqueeze(1)
    for view in others:
        inputs |= {"pair_input_ids": view.ids, "pair_attention_mask": view.mask}
    return inputs


def _free_axes(name: str) -> dict[int, str]:
    if name == "pair_start":
        return {0: "batch"}
    return {0: "batch", 1: "pair_tokens" if name.startswith("pair_") else "tokens"}


def trace(member: Member, within: Path) -> onnx.ModelProto:
    """The trace takes the branches of one input, so the caller must check it on others."""
    inputs = _inputs(member)
    graph = _Graph(member, list(inputs)).eval()
    axes = {name: _free_axes(name) for name in inputs}
    axes["logits"] = {0: "batch", 1: "tokens"} if graph.by_token else {0: "batch"}
    options: dict[str, Any] = {"input_names": list(inputs), "output_names": ["logits"], "opset_version": _OPSET}
    with TemporaryDirectory(dir=within) as scratch, warnings.catch_warnings(action="ignore"), quietly():
        # Fused attention is traced with guards against NaN, which take a tenth of the time of an int8 graph.
        graph.network.encoder.set_attn_implementation("eager")
        path = Path(scratch) / "model.onnx"
        try:
            with _FixedNormWidths():
                # The exporter built on torch.export takes three times as long, and needs two more packages.
                torch.onnx.export(graph, tuple(inputs.values()), str(path), dynamo=False, dynamic_axes=axes, **options)
        except RuntimeError as error:
            raise InputError(
                f"PyTorch cannot put this {graph.network.encoder.config.model_type} encoder into ONNX "
                f"({str(error).splitlines()[0]:.200}). Serve it with acclimate.load, or fit on another backbone."
            ) from error
        return onnx.load(path)
