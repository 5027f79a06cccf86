"""Layers of a standard encoder whose weights are set so that they do what transformers has no module for.

Such a layer is attention, a norm, a feed-forward and a norm. A norm takes a vector's mean away and divides by its
spread. Beside one very large constant the spread is fixed, so the norm is linear.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.layers import Adapter


class Parts(NamedTuple):
    """Where the modules are in a layer."""

    value: str | None = "attention.self.value"  # None if attention cannot be made uniform.
    output: str = "attention.output.dense"
    first_norm: str = "attention.output.LayerNorm"
    widen: str = "intermediate.dense"
    narrow: str = "output.dense"
    last_norm: str = "output.LayerNorm"


PARTS = {
    **dict.fromkeys(("bert", "camembert", "electra", "roberta", "xlm-roberta"), Parts()),
    "deberta-v2": Parts("attention.self.value_proj"),
    "distilbert": Parts(
        "attention.v_lin", "attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"
    ),
    "mpnet": Parts(None, "attention.attn.o", "attention.LayerNorm"),  # All its layers share one bias by distance.
}
_SWAMPING = 2.0**34  # Beside attention this large, the residual is lost in rounding.
_SMALL = 2.0**-14
_STEADYING = 2.0**10  # Times a state's length. Less leaves the norm curved, and more loses digits.


def _clear(layer: nn.Module) -> None:
    """It now only normalises. With no queries or keys, a token attends to all alike, padding apart."""
    for value in layer.parameters():
        value.zero_()
    for module in layer.modules():
        if isinstance(module, nn.LayerNorm):
            module.weight.fill_(1)


def _weights(layer: nn.Module, name: str | None) -> tuple[Tensor, Tensor]:
    return layer.get_parameter(f"{name}.weight"), layer.get_parameter(f"{name}.bias")


def _plane_normal(gain: Tensor) -> Tensor:
    """A norm's outputs lie in one plane, since they sum to 0 before they are multiplied by its `gain`."""
    return functional.normalize(1 / torch.where(gain == 0, 1e-12, gain), dim=0)


def _average(layer: nn.Module, parts: Parts, projection: Tensor) -> None:
    _clear(layer)
    _weights(layer, parts.value)[0].copy_(torch.eye(len(projection)))
    _weights(layer, parts.output)[0].copy_(_SWAMPING * projection)


def set_mean(layer: nn.Module, parts: Parts, weight: Tensor) -> Tensor:
    """Average the tokens, and return the weights that read `weight` [tags, width] times that mean from any token."""
    tags, width = weight.shape
    _average(layer, parts, functional.pad(_SMALL * torch.cat([weight, -weight]), (0, 0, 0, width - 2 * tags)))
    _weights(layer, parts.output)[1][-2:] = _SWAMPING * torch.tensor([1.0, -1.0])
    differences = functional.pad(torch.cat([torch.eye(tags), -torch.eye(tags)], dim=1), (0, width - 2 * tags))
    return differences / (2 * _SMALL * (width / 2) ** 0.5)


def set_unit_mean(
    layer: nn.Module, below: nn.Module, parts: Parts, weight: Tensor, means: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for the mean at length 1, of which `means` [texts, width] are some. Returns weights and a bias.

    A reflection turns the plane of the states into that of zero mean. What lies across it is all but constant.
    """
    width, normal = weight.shape[1], _plane_normal(_weights(below, parts.last_norm)[0])
    mirror = functional.normalize(normal + normal.sum().sign() * width**-0.5, dim=0)
    reflection = torch.eye(width) - 2 * mirror.outer(mirror)
    _average(layer, parts, reflection)
    across = (means @ normal).mean()
    return weight @ reflection * ((1 - across**2) / width).sqrt(), weight @ normal * across


def set_adapter(layer: nn.Module, below: nn.Module, parts: Parts, adapter: Adapter, states: Tensor) -> None:
    """Do nearly what `adapter` does to the outputs of `below`, of which `states` [tokens, width] are some.

    Its own norm becomes a division by the usual spread. The last norm is linear but for two directions that it
    loses: the one across the plane, and the one in which the states vary least.
    """
    gain, shift = (value.clone() for value in _weights(below, parts.last_norm))
    gain = torch.where(gain == 0, 1e-12, gain)
    size, width = adapter.down.weight.shape
    _clear(layer)
    for value, plain in zip(_weights(below, parts.last_norm), (1, 0), strict=True):
        value.fill_(plain)  # Its gain and shift move into this layer.

    down = (adapter.down.weight - adapter.down.weight.mean(1, keepdim=True)) / states.std(1, correction=0).median()
    widen, widen_bias = _weights(layer, parts.widen)
    widen[:size], widen_bias[:size] = down * gain, down @ shift + adapter.down.bias

    normal, (adapted, hidden) = _plane_normal(gain), adapter(states)
    up = (adapter.up.weight - normal.outer(normal @ adapter.up.weight)) / gain[:, None]
    unscaled = (states - shift) / gain + hidden @ up.T
    spread = unscaled.double().T.cov()
    least = torch.linalg.eigh(spread + spread.trace() / width).eigenvectors[:, 0]  # The sum rules out equal entries.
    constant = _STEADYING * width**0.5 * functional.normalize(least - least.mean(), dim=0).float()
    narrow, narrow_bias = _weights(layer, parts.narrow)
    narrow[:, :size] = up
    narrow_bias.copy_(constant - unscaled.mean(0))

    last_gain, last_shift = _weights(layer, parts.last_norm)
    last_gain.copy_(_STEADYING * gain)
    last_shift.copy_(adapted.mean(0) - gain * constant)
