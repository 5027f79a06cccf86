"""Putting one linear layer into transformers' heads, most of which are two layers with an activation between.

tanh(x) is x to within x^3, so a first layer that only scales its input down leaves the second to do the work. For ReLU
and GELU, f(x) - f(-x) = x, so the first layer gives the logits with both signs, and the second takes their difference.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.classifiers import CLASSIFIERS
from acclimate._export.ridge import solve

_SCALE = 2.0**-10
_TANH_SCALE = 2.0**-14
# A scale and a shift that bring logits to where an activation is the identity.
_STRAIGHT = {nn.Tanh: (_TANH_SCALE, 0.0), nn.ReLU: (2.0**-5, 16.0), nn.GELU: (2.0**-5, 16.0), nn.Identity: (1.0, 0.0)}


class Head(NamedTuple):
    """Where the layers are in the model."""

    last: str
    first: str | None = None
    activation: str | None = None
    norm: str | None = None  # Between the activation and the last layer.


_MODERNBERT = Head("classifier", "head.dense", "gelu-norm", "head.norm")
SEQUENCE_HEADS = {kind: Head(place.last, place.first, place.activation) for kind, place in CLASSIFIERS.items()} | {
    "modernbert": _MODERNBERT
}
TOKEN_HEADS = dict.fromkeys(SEQUENCE_HEADS, Head("classifier")) | {"modernbert": _MODERNBERT}


def most_tags(head: Head, width: int) -> int | None:
    """Each takes two of the first layer's outputs, and a norm needs one more."""
    return None if head.first is None or head.activation == "tanh" else (width - bool(head.norm)) // 2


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
    if head.activation == "tanh":
        first_weight.copy_(_TANH_SCALE * torch.eye(len(first_weight)))
        last_weight.copy_(weight / _TANH_SCALE)
        return
    first_weight[: 2 * tags] = _SCALE * torch.cat([weight, -weight])
    last_weight[:, : 2 * tags] = torch.cat([torch.eye(tags), -torch.eye(tags)], dim=1) / _SCALE
    if head.norm:
        _hold_still(model.get_submodule(head.norm), first_bias)


@torch.no_grad()
def set_both_layers(model: nn.Module, head: Head, first: nn.Module, weight: Tensor, bias: Tensor) -> None:
    """The same where `weight` reads a layer like the head's `first`, as in a model that came with its classifier."""
    model.get_submodule(str(head.first)).load_state_dict(first.state_dict())
    model.get_submodule(head.last).load_state_dict({"weight": weight, "bias": bias})


@torch.no_grad()
def set_shared_head(
    model: nn.Module, head: Head, own: nn.Sequential, weight: Tensor, bias: Tensor, states: Tensor
) -> None:
    """The same where `weight` reads a state and then the logits of the encoder's `own` two layers.

    Each tag that reads the state takes over one of their hidden units, those that matter least on some `states`
    [texts, width]. What those did is regressed on the state and on the other units.
    """
    assert head.first is not None
    (first, activation, last, *_), width = own, states.shape[1]
    assert isinstance(first, nn.Linear)
    assert isinstance(last, nn.Linear)
    direct, through = weight[:, :width], weight[:, width:] @ last.weight
    bias, hidden = bias + weight[:, width:] @ last.bias, activation(first(states))
    (tags,) = direct.any(1).nonzero(as_tuple=True)
    taken = (through.norm(dim=0) * hidden.std(0)).argsort()[: len(tags)]
    if len(tags):
        lost = hidden[:, taken] @ through[tags][:, taken].T
        found = solve(torch.cat([states, hidden.index_fill(1, taken, 0)], dim=1), lost)
        direct = direct.index_add(0, tags, found.weight[:, :width])
        through, bias = through.index_add(0, tags, found.weight[:, width:]), bias.index_add(0, tags, found.bias)
    scale, shift = _STRAIGHT[type(activation)]
    (first_weight, first_bias), (last_weight, last_bias) = _zeroed(model, head.first), _zeroed(model, head.last)
    first_weight.copy_(first.weight.index_copy(0, taken, scale * direct[tags]))
    first_bias.copy_(first.bias.index_fill(0, taken, shift))
    last_weight.copy_(through.index_fill(1, taken, 0))
    last_weight[tags, taken] = 1 / scale
    last_bias.copy_(bias.index_add(0, tags, torch.full((len(tags),), -shift / scale)))
