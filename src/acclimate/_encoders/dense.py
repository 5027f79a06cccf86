"""Pretrained dense layers that come after an encoder. They are never trained."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

_LEAST_PROBABILITY = 1e-12


class _GeluNorm(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return functional.layer_norm(functional.gelu(values), values.shape[-1:])


class _Log(nn.Module):
    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp(min=_LEAST_PROBABILITY).log()


ACTIVATIONS = {"identity": nn.Identity, "tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU}  # Each value on its own.
ALL_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    **ACTIVATIONS,
    "gelu-norm": _GeluNorm,
    "softmax": partial(nn.Softmax, -1),
    "log": _Log,
}

DenseShape = tuple[tuple[int, str], ...]  # Each layer's width and activation.


class Dense(NamedTuple):
    weight: Tensor  # [outputs, inputs]
    bias: Tensor  # [outputs]
    activation: str


def shape_of(layers: Sequence[Dense]) -> DenseShape:
    return tuple((len(layer.bias), layer.activation) for layer in layers)


def apply_dense(layers: Sequence[Dense], values: Tensor) -> Tensor:
    for layer in layers:
        values = ALL_ACTIVATIONS[layer.activation]()(functional.linear(values, layer.weight, layer.bias))
    return values


def build_dense(inputs: int, shape: DenseShape) -> nn.Sequential:
    modules: list[nn.Module] = []
    for outputs, activation in shape:
        modules += [nn.Linear(inputs, outputs), ALL_ACTIVATIONS[activation]()]
        inputs = outputs
    return nn.Sequential(*modules).requires_grad_(False)


def weights_of(layers: Sequence[Dense], module: str) -> dict[str, Tensor]:
    """By their names in a network that keeps the result of `build_dense` as `module`."""
    return {
        f"{module}.{2 * index}.{name}": getattr(layer, name)
        for index, layer in enumerate(layers)
        for name in ("weight", "bias")
    }
