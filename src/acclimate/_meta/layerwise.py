"""Alignment layer by layer, for one term a row: one forward and one backward pass give the products and,
once the weights are known, the weighted gradient.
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


class _Call(NamedTuple):
    layer: nn.Module
    x: Tensor  # [rows, tokens, inputs]
    delta: Tensor  # [rows, tokens, outputs]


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
def _recording(layers: _Layers) -> Iterator[list[tuple[nn.Module, Tensor, GradientEdge]]]:
    """Note each call of each layer, so that one called twice counts twice."""
    calls: list[tuple[nn.Module, Tensor, GradientEdge]] = []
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
        calls.append((layer, x, get_gradient_edge(output)))
        return output

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(record))
        yield calls


def _trace(layers: _Layers, part: Callable[[], Tensor]) -> tuple[Tensor, list[_Call]]:
    with _recording(layers) as recorded:
        terms = part()
    # Asking only for δ keeps autograd from computing the parameters' gradients.
    deltas = torch.autograd.grad(terms.sum(), [edge for *_, edge in recorded], allow_unused=True)
    rows, calls = len(terms), []
    for (layer, x, _), delta in zip(recorded, deltas, strict=True):
        if delta is None:
            continue
        if len(x) != rows:
            raise NoFastRuleError(f"a {type(layer).__name__} layer saw {len(x)} rows for {rows} terms")
        calls.append(_Call(layer, x.reshape(rows, -1, x.shape[-1]), delta.reshape(rows, -1, delta.shape[-1])))
    return terms.detach(), calls


def _part_of(vector: Vector, names: dict[str, str]) -> Vector:
    return {own: vector[full] for own, full in names.items()}


@torch.enable_grad()
def align_layerwise(module: nn.Module, parts: Parts, direction: Vector) -> Alignment:
    layers = _find_layers(module)
    traces = [_trace(layers, part) for part in parts]
    products = [torch.zeros_like(terms) for terms, _ in traces]
    for found, (_, calls) in zip(products, traces, strict=True):
        for layer, x, delta in calls:
            found += RULES[type(layer)].products(layer, x, delta, _part_of(direction, layers[layer]))

    def weighted_gradient(weights: Tensor) -> Vector:
        total = {name: torch.zeros_like(value) for name, value in trainable(module).items()}
        for own, (_, calls) in zip(weights.split([len(found) for found in products]), traces, strict=True):
            (kept,) = own.nonzero(as_tuple=True)
            rows = slice(None) if len(kept) == len(own) else kept
            for layer, x, delta in calls:
                scaled = delta[rows] * own[rows].view(-1, 1, 1)
                RULES[type(layer)].accumulate(layer, x[rows], scaled, _part_of(total, layers[layer]))
        return total

    return Alignment(torch.cat([terms for terms, _ in traces]), torch.cat(products), weighted_gradient)
