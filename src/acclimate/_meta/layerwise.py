"""Alignment layer by layer, for one term a row: one forward and one backward pass give the products and,
once the weights are known, the weighted gradient.

A layer's input has the rows along its first axis. A module that packs all rows' tokens along that axis says so with
`token_rows`: the count of rows, and each token's row [tokens].
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from acclimate._meta.rules import RULES
from acclimate._meta.terms import Alignment, NoFastRuleError, Parts
from acclimate._meta.vectors import Vector, trainable

_Layers = dict[nn.Module, dict[str, str]]  # For each trainable layer, its parameters' own names and full names.


class _Recorded(NamedTuple):
    layer: nn.Module
    x: Tensor
    token_rows: tuple[int, Tensor] | None
    output: GradientEdge


class _Call(NamedTuple):
    layer: nn.Module
    x: Tensor  # [tokens, inputs]
    delta: Tensor  # [tokens, outputs]
    rows: Tensor  # [tokens]


def _find_layers(module: nn.Module) -> _Layers:
    full_names = {parameter: name for name, parameter in trainable(module).items()}
    layers = {}
    for layer in module.modules():
        own = {name: full_names[value] for name, value in layer.named_parameters(recurse=False) if value.requires_grad}
        if own and type(layer) not in RULES:
            raise NoFastRuleError(f"there is no layer-wise rule for {type(layer).__name__}")
        if own:
            layers[layer] = own
    return layers


@contextmanager
def _recording(module: nn.Module, layers: _Layers) -> Iterator[list[_Recorded]]:
    """Note each call of each layer, so that one called twice counts twice."""
    calls: list[_Recorded] = []
    rows = 1

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        nonlocal rows
        x = inputs[0].detach()
        if isinstance(layer, nn.Embedding):
            x = x.unsqueeze(-1)
            rows = len(x) if not calls else rows
            # Position embeddings are [1, tokens, width] and broadcast later, which would sum δ over the rows.
            if len(x) == 1:
                x, output = x.expand(rows, *x.shape[1:]), output.expand(rows, *output.shape[1:])
        calls.append(_Recorded(layer, x, getattr(module, "token_rows", None), get_gradient_edge(output)))
        return output

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(record))
        yield calls


def _padded_rows(x: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device).unsqueeze(1).expand(-1, x.shape[1:-1].numel()).flatten()


def _trace(module: nn.Module, layers: _Layers, part: Callable[[], Tensor]) -> tuple[Tensor, list[_Call]]:
    with _recording(module, layers) as recorded:
        terms = part()
    # Asking only for δ keeps autograd from computing the parameters' gradients.
    deltas = torch.autograd.grad(terms.sum(), [call.output for call in recorded], allow_unused=True)
    calls = []
    for (layer, x, token_rows, _), delta in zip(recorded, deltas, strict=True):
        if delta is None:
            continue
        count, rows = token_rows or (len(x), _padded_rows(x))
        if count != len(terms):
            raise NoFastRuleError(f"a {type(layer).__name__} layer saw {count} rows for {len(terms)} terms")
        calls.append(_Call(layer, x.flatten(0, -2), delta.flatten(0, -2), rows))
    return terms.detach(), calls


def _widened(values: Tensor, like: Tensor) -> Tensor:
    """States may be in bfloat16, but a sum over thousands of them is taken in the terms' type."""
    return values.to(like.dtype) if values.is_floating_point() else values


def _part_of(vector: Vector, names: dict[str, str]) -> Vector:
    return {own: vector[full] for own, full in names.items()}


def _accumulate(call: _Call, weights: Tensor, total: Vector) -> None:
    x, delta, weights = call.x, call.delta, weights[call.rows]
    if weights.device.type == "cpu":  # Skip tokens of weight 0. On a GPU, counting them would make the host wait.
        (kept,) = weights.nonzero(as_tuple=True)
        if len(kept) < len(weights):
            x, delta, weights = (values.index_select(0, kept) for values in (x, delta, weights))
    RULES[type(call.layer)].accumulate(call.layer, _widened(x, weights), _widened(delta, weights), weights, total)


@torch.enable_grad()
def align_layerwise(module: nn.Module, parts: Parts, direction: Vector) -> Alignment:
    layers = _find_layers(module)
    traces = [_trace(module, layers, part) for part in parts]
    products = [torch.zeros_like(terms) for terms, _ in traces]
    for found, (_, calls) in zip(products, traces, strict=True):
        for layer, x, delta, rows in calls:
            along = _part_of(direction, layers[layer])
            found.index_add_(
                0, rows, RULES[type(layer)].products(layer, _widened(x, found), _widened(delta, found), along)
            )

    def weighted_gradient(weights: Tensor) -> Vector:
        total = {name: torch.zeros_like(value) for name, value in trainable(module).items()}
        for own, (_, calls) in zip(weights.split([len(found) for found in products]), traces, strict=True):
            for call in calls:
                _accumulate(call, own, _part_of(total, layers[call.layer]))
        return total

    return Alignment(torch.cat([terms for terms, _ in traces]), torch.cat(products), weighted_gradient)
