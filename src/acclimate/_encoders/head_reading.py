"""The head of any transformers classifier or tagger as dense layers, found by watching one forward pass.

What is found is a guess until its logits have been compared with the model's own.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import POOLINGS, pool_tokens
from acclimate._encoders.dense import ACTIVATIONS, Dense, apply_dense


class Head(NamedTuple):
    pooling: str
    layers: list[Dense]  # The last gives the logits.


class _Call(NamedTuple):
    module: nn.Linear | nn.LayerNorm
    given: Tensor
    output: Tensor


def _watch(model: Any, inputs: Mapping[str, Tensor]) -> tuple[Tensor, list[_Call], Tensor]:
    """The encoder's last states, what ran after them in order, and the logits."""
    encoder, states, calls = model.base_model, list[Tensor](), list[_Call]()
    pooler = getattr(encoder, "pooler", None)  # BERT keeps the first layer of its head in the encoder.
    inside = set(encoder.modules()) - set(pooler.modules() if pooler else ())
    hooks = [encoder.register_forward_hook(lambda _, given, output: states.append(output[0]))]
    hooks += [
        module.register_forward_hook(lambda own, given, output: calls.append(_Call(own, given[0], output.clone())))
        for module in model.modules()
        if isinstance(module, nn.Linear | nn.LayerNorm) and module not in inside
    ]
    logits = model(**inputs).logits
    for hook in hooks:
        hook.remove()
    return states[-1], calls, logits


def _gap(found: Tensor, wanted: Tensor) -> float:
    return float((found - wanted).abs().max()) if found.shape == wanted.shape else torch.inf


def _activation(output: Tensor, next_input: Tensor) -> str:
    return min(ACTIVATIONS, key=lambda name: _gap(ACTIVATIONS[name]()(output), next_input))


def _as_dense(calls: list[_Call]) -> list[Dense]:
    """A norm, as in ModernBERT's head, becomes a part of the activation, and its scale a part of the next layer."""
    layers: list[Dense] = []
    for at, (module, _, output) in enumerate(calls):
        if not isinstance(module, nn.Linear):
            continue
        weight = module.weight.detach()
        bias = torch.zeros(len(weight)) if module.bias is None else module.bias.detach()
        if layers and isinstance(norm := calls[at - 1].module, nn.LayerNorm):
            layers[-1] = layers[-1]._replace(activation="gelu-norm")
            bias, weight = bias if norm.bias is None else bias + weight @ norm.bias, weight * norm.weight
        activation = _activation(output, calls[at + 1].given) if at + 1 < len(calls) else "identity"
        layers.append(Dense(weight, bias, activation))
    return layers


@torch.no_grad()
def read_head(model: Any, inputs: Mapping[str, Tensor]) -> Head:
    """`inputs` are those of one text."""
    states, calls, logits = _watch(model, inputs)
    layers, mask = _as_dense(calls), torch.ones(states.shape[:2], dtype=torch.long)
    gaps = {name: _gap(apply_dense(layers, pool_tokens(states, mask, name)), logits) for name in POOLINGS}
    return Head(min(gaps, key=gaps.__getitem__), layers)
