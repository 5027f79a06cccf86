"""Preparing an encoder for int8, after SmoothQuant (Xiao et al. 2023).

A layer's input is quantised with one scale, which a few large channels would set for all. They are much the same
channels for any text. Dividing them, and multiplying their weights, leaves the layer's function as it is.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._runtime.examples import Example

_ORDINARY = 0.9  # The share of the channels that stay as they are.
_STRENGTH = 0.75  # How much of the others' excess moves to the weights, on a log scale.


def _largest_inputs(encoder: NetworkEncoder, examples: Sequence[Example]) -> dict[nn.Linear, Tensor]:
    """[inputs] for each linear layer of the encoder that runs."""
    found: dict[nn.Linear, Tensor] = {}

    def record(layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        largest = inputs[0].abs().reshape(-1, layer.in_features).amax(0)
        found[layer] = torch.maximum(largest, found.get(layer, largest))

    layers = [layer for layer in encoder.network.encoder.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    encoder.encode(examples)
    for hook in hooks:
        hook.remove()
    return found


def _scale_input(factors: Tensor, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] * factors


@torch.no_grad()
def smooth(encoder: NetworkEncoder, examples: Sequence[Example]) -> None:
    """In place."""
    for layer, largest in _largest_inputs(encoder, examples).items():
        if (ordinary := largest.quantile(_ORDINARY)) > 0:
            excess = (largest / ordinary).clamp(min=1) ** _STRENGTH
            layer.weight.mul_(excess)
            layer.register_forward_pre_hook(partial(_scale_input, 1 / excess))
