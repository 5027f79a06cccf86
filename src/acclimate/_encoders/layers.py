"""The small modules that sit on and inside an encoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = (100, 50)  # The hidden layers of MSP-DA's heads and weighting nets.


def gelu(states: Tensor) -> Tensor:
    """Contiguous input goes to oneDNN, which caches a kernel for each shape, so memory would grow with each batch.
    A transposed view takes PyTorch's own kernel, backward too, and copies nothing. An export would copy it.
    """
    if torch.compiler.is_exporting():
        return functional.gelu(states)
    return functional.gelu(states.transpose(0, -1)).transpose(0, -1)


class Gelu(nn.Module):
    def forward(self, states: Tensor) -> Tensor:
        return gelu(states)


class Adapter(nn.Module):
    """A residual bottleneck (Houlsby et al. 2019) that starts as the identity."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, size)
        self.up = nn.Linear(size, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """[..., width] to the new states [..., width] and the bottleneck [..., size]."""
        # Pre-norm encoders hand over states of any scale; normalising lets one learning rate serve all.
        bottleneck = gelu(self.down(functional.layer_norm(states, states.shape[-1:])))
        return states + self.up(bottleneck), bottleneck


def feed_forward(sizes: Sequence[int], *, last_bias: bool = True) -> nn.Sequential:
    """Linear layers through `sizes`, with GELU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [nn.Linear(inputs, outputs), Gelu()]
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1], bias=last_bias))
