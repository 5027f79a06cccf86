"""Putting one linear layer into transformers' heads, most of which are two layers with an activation between.

The first layer gives s z and -s z for logits z, and the second takes their difference. For ReLU and GELU,
f(x) - f(-x) = x exactly. For tanh it is 2 x to within x^3, which a small s makes as small as rounding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._models.classifiers import CLASSIFIERS

_SCALE = 2.0**-10


class Head(NamedTuple):
    """Where the layers are in the model."""

    last: str
    first: str | None = None
    slope: float = 1.0  # Of f(x) - f(-x) at 0.
    norm: str | None = None  # Between the activation and the last layer.


_MODERNBERT = Head("classifier", "head.dense", norm="head.norm")
SEQUENCE_HEADS = {
    kind: Head(place.last, place.first, 2.0 if place.activation == "tanh" else 1.0)
    for kind, place in CLASSIFIERS.items()
} | {"modernbert": _MODERNBERT}
TOKEN_HEADS = dict.fromkeys(SEQUENCE_HEADS, Head("classifier")) | {"modernbert": _MODERNBERT}


def most_tags(head: Head, width: int) -> int | None:
    """Each takes two of the first layer's outputs, and a norm needs one more."""
    return None if head.first is None else (width - bool(head.norm)) // 2


def _zeroed(model: nn.Module, name: str) -> tuple[Tensor, Tensor]:
    return model.get_parameter(f"{name}.weight").zero_(), model.get_parameter(f"{name}.bias").zero_()


def _hold_still(norm: nn.Module, first_bias: Tensor) -> None:
    """One large constant among the small values fixes the variance, and the difference cancels the mean."""
    assert isinstance(norm, nn.LayerNorm)
    first_bias[-1] = 1.0
    steady = functional.gelu(functional.pad(first_bias[-1:], (len(first_bias) - 1, 0)))
    norm.weight.fill_((steady.var(correction=0) + norm.eps).sqrt())
    if norm.bias is not None:
        norm.bias.zero_()


@torch.no_grad()
def set_head(model: nn.Module, head: Head, weight: Tensor, bias: Tensor, *, exclusive: bool = True) -> None:
    """Make the model give the probabilities of the linear layer `weight` [tags, width], `bias` [tags]."""
    last_weight, last_bias = _zeroed(model, head.last)
    last_bias.copy_(bias)
    if head.first is None:
        last_weight.copy_(weight)
        return
    tags = len(weight)
    if exclusive:
        weight = weight - weight.mean(0)  # The same probabilities, from smaller logits.
    first_weight, first_bias = _zeroed(model, head.first)
    first_weight[: 2 * tags] = _SCALE * torch.cat([weight, -weight])
    last_weight[:, : 2 * tags] = torch.cat([torch.eye(tags), -torch.eye(tags)], dim=1) / (_SCALE * head.slope)
    if head.norm:
        _hold_still(model.get_submodule(head.norm), first_bias)
