"""Gradient reversal, and a domain classifier for each layer (MSP-DA's Eq. 6)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.layers import HIDDEN, feed_forward


def scale_gradient(values: Tensor, factor: float) -> Tensor:
    """The identity, with its derivative times `factor`. Built from plain operations, so forward mode agrees."""
    return values.detach() + factor * (values - values.detach())


class DomainHeads(nn.Module):
    def __init__(self, layer_count: int, layer_width: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(feed_forward([layer_width, *HIDDEN, 1]) for _ in range(layer_count))

    def logits(self, layers: Tensor) -> Tensor:
        """[layers, units]"""
        return torch.stack([head(states).squeeze(-1) for head, states in zip(self.heads, layers, strict=True)])

    def forward(self, layers: Tensor, is_source: Tensor, unit_weights: Tensor) -> Tensor:
        """Each layer's loss [layers] at telling source from target, from unit states [layers, units, width]."""
        logits = self.logits(layers)
        return functional.softplus(torch.where(is_source, logits, -logits)) @ unit_weights
