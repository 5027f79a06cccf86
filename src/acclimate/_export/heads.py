"""Putting one linear layer into transformers' heads, most of which are two layers with an activation between.

The first layer computes the logits, scaled down, and the last scales them up. tanh(x) is x to within x^3. For ReLU and
GELU, f(x) - f(-x) = x, so there each logit takes two units. Every value stays in float16's range.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.classifiers import CLASSIFIERS
from acclimate._encoders.dense import Dense, apply_dense
from acclimate._export.ridge import solve

_SCALE = 2.0**-10


class Places(NamedTuple):
    """Where the layers are in the model."""

    last: str
    first: str | None = None
    activation: str | None = None
    norm: str | None = None  # Between the activation and the last layer.


_MODERNBERT = Places("classifier", "head.dense", "gelu-norm", "head.norm")
SEQUENCE_HEADS = {kind: Places(place.last, place.first, place.activation) for kind, place in CLASSIFIERS.items()} | {
    "modernbert": _MODERNBERT
}
TOKEN_HEADS = dict.fromkeys(SEQUENCE_HEADS, Places("classifier")) | {"modernbert": _MODERNBERT}


def _signs(activation: str | None) -> Tensor:
    return torch.tensor([1.0] if activation in ("tanh", "identity") else [1.0, -1.0])


def most_tags(head: Places, width: int) -> int | None:
    """A norm needs one of the first layer's units."""
    return None if head.first is None else (width - bool(head.norm)) // len(_signs(head.activation))


def _load(model: nn.Module, name: str | None, weight: Tensor, bias: Tensor) -> None:
    model.get_submodule(str(name)).load_state_dict({"weight": weight, "bias": bias})


def _pass_through(model: nn.Module, head: Places, signs: Tensor, units: Tensor, weight: Tensor, bias: Tensor) -> None:
    """Make the hidden `units` [signs * tags] carry the logits of `weight` [tags, width] to the last tags."""
    first, last = model.get_submodule(str(head.first)), model.get_parameter(f"{head.last}.weight")
    first.get_parameter("weight")[units] = _SCALE * torch.kron(signs[:, None], weight.contiguous())
    first.get_parameter("bias")[units] = _SCALE * torch.kron(signs, bias)
    last[:, units] = torch.kron(signs[None], torch.eye(len(last))[:, -len(weight) :].contiguous()) / _SCALE


def _hold_still(norm: nn.Module, first_bias: Tensor) -> None:
    """One large constant among the small values fixes the variance, and the difference cancels the mean."""
    assert isinstance(norm, nn.LayerNorm)
    first_bias[-1] = 1.0
    steady = functional.gelu(functional.pad(first_bias[-1:], (len(first_bias) - 1, 0)))
    norm.weight.fill_((steady.var(correction=0) + norm.eps).sqrt())
    if norm.bias is not None:
        norm.bias.zero_()


def set_head(model: nn.Module, head: Places, weight: Tensor, bias: Tensor) -> None:
    """Make the model give the logits of the linear layer `weight` [tags, width], `bias` [tags]."""
    if head.first is None:
        _load(model, head.last, weight, bias)
        return
    for name in (head.first, head.last):
        for value in model.get_submodule(name).parameters():
            value.zero_()
    signs = _signs(head.activation)
    _pass_through(model, head, signs, torch.arange(len(signs) * len(weight)), weight, bias)
    if head.norm:
        _hold_still(model.get_submodule(head.norm), model.get_parameter(f"{head.first}.bias"))


def set_both_layers(model: nn.Module, head: Places, first: Dense, weight: Tensor, bias: Tensor) -> None:
    """The same where `weight` reads a layer like the head's `first`, as in a model that came with its classifier."""
    _load(model, head.first, first.weight, first.bias)
    _load(model, head.last, weight, bias)


def set_shared_head(
    model: nn.Module, head: Places, own: Sequence[Dense], weight: Tensor, bias: Tensor, states: Tensor
) -> None:
    """The same where `weight` reads a state and then the logits of the encoder's `own` two layers.

    The tags that read the state take over the hidden units that matter least on some `states` [texts, width]. What
    those did is regressed on the state and on the other units.
    """
    (first, last), width, signs = own, states.shape[1], _signs(own[0].activation)
    direct, through = weight[:, :width].clone(), weight[:, width:] @ last.weight
    bias, hidden = bias + weight[:, width:] @ last.bias, apply_dense([first], states)
    tags = slice(0 if weight[0].any() else 1, None)  # A first tag whose logit is constant needs no unit.
    taken = (through.norm(dim=0) * hidden.std(0)).argsort()[: len(signs) * len(direct[tags])]
    lost = hidden[:, taken] @ through[tags, taken].T
    found = solve(torch.cat([states, hidden.index_fill(1, taken, 0)], dim=1), lost)
    through[tags] += found.weight[:, width:]
    bias[tags] += found.bias
    direct = direct[tags] + found.weight[:, :width]
    usual = direct @ states.mean(0)  # Taken away, so that the units work near zero.
    bias[tags] += usual
    set_both_layers(model, head, first, through, bias)
    _pass_through(model, head, signs, taken, direct, -usual)
