"""Pretrained dense layers that come after an encoder. They are never trained."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

ACTIVATIONS = {"identity": nn.Identity, "tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU}

DenseShape = tuple[tuple[int, str], ...]  # Each layer's width and activation.


class Dense(NamedTuple):
    weight: Tensor  # [outputs, inputs]
    bias: Tensor  # [outputs]
    activation: str


def shape_of(layers: Sequence[Dense]) -> DenseShape:
    return tuple((len(layer.bias), layer.activation) for layer in layers)


def build_dense(inputs: int, shape: DenseShape) -> nn.Sequential:
    modules: list[nn.Module] = []
    for outputs, activation in shape:
        modules += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
        inputs = outputs
    return nn.Sequential(*modules).requires_grad_(False)


def weights_of(layers: Sequence[Dense], module: str) -> dict[str, Tensor]:
    """By their names in a network that keeps the result of `build_dense` as `module`."""
    return {
        f"{module}.{2 * index}.{name}": getattr(layer, name)
        for index, layer in enumerate(layers)
        for name in ("weight", "bias")
    }
