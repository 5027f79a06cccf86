"""One more layer of a standard encoder, whose weights are set so that it averages the tokens.

Such a layer is attention, a norm, a feed-forward and a norm. A norm takes a vector's mean away and divides by its
spread. Beside one very large constant the spread is fixed, so the norm is linear. Every value stays in float16's range.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Parts(NamedTuple):
    """Where the modules are in a layer."""

    value: str = "attention.self.value"
    output: str = "attention.output.dense"
    last_norm: str = "output.LayerNorm"


# MPNet's attention cannot be made uniform, since all its layers share one bias by distance.
PARTS = {
    **dict.fromkeys(("bert", "camembert", "electra", "roberta", "xlm-roberta"), Parts()),
    "deberta-v2": Parts("attention.self.value_proj"),
    "distilbert": Parts("attention.v_lin", "attention.out_lin", "output_layer_norm"),
}
_RESIDUAL = 2.0**-10  # The layer's input is scaled down by this, so that it is lost beside what attention adds to it.
_MEAN_SCALE, _LOGIT_SCALE, _CONSTANT = 2.0**7, 2.0**3, 2.0**15


def _weights(layer: nn.Module, name: str) -> tuple[Tensor, Tensor]:
    return layer.get_parameter(f"{name}.weight"), layer.get_parameter(f"{name}.bias")


def _average(layer: nn.Module, below: nn.Module, parts: Parts, projection: Tensor) -> None:
    """Each token gets the norm of `projection` times the mean. With no queries or keys, it attends to all alike."""
    for value in layer.parameters():
        value.zero_()
    for module in layer.modules():
        if isinstance(module, nn.LayerNorm):
            module.weight.fill_(1)
    for value in below.get_submodule(parts.last_norm).parameters():
        value.mul_(_RESIDUAL)
    _weights(layer, parts.value)[0].copy_(torch.eye(len(projection)) / _RESIDUAL)
    _weights(layer, parts.output)[0].copy_(projection)


def set_mean(layer: nn.Module, below: nn.Module, parts: Parts, weight: Tensor) -> Tensor:
    """Average the tokens, and return the weights that read `weight` [tags, width] times that mean from any token."""
    tags, width = weight.shape
    both_signs = functional.pad(torch.cat([weight, -weight]), (0, 0, 0, width - 2 * tags))
    _average(layer, below, parts, _LOGIT_SCALE * both_signs)
    _weights(layer, parts.output)[1][-2:] = _CONSTANT * torch.tensor([1.0, -1.0])
    differences = functional.pad(torch.cat([torch.eye(tags), -torch.eye(tags)], dim=1), (0, width - 2 * tags))
    return differences * _CONSTANT / (2 * _LOGIT_SCALE * (width / 2) ** 0.5)


def set_unit_mean(
    layer: nn.Module, below: nn.Module, parts: Parts, weight: Tensor, means: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for the mean at length 1, of which `means` [texts, width] are some. Returns weights and a bias.

    A norm's outputs lie in one plane, since they sum to 0 before its gain. A reflection turns that plane into the one
    of zero mean. What lies across it is all but constant.
    """
    width, gain = weight.shape[1], _weights(below, parts.last_norm)[0]
    normal = functional.normalize(1 / torch.where(gain == 0, 1e-12, gain), dim=0)
    mirror = functional.normalize(normal + normal.sum().sign() * width**-0.5, dim=0)
    reflection = torch.eye(width) - 2 * mirror.outer(mirror)
    _average(layer, below, parts, _MEAN_SCALE * reflection)
    across = (means @ normal).mean()
    return weight @ reflection * ((1 - across**2) / width).sqrt(), weight @ normal * across
