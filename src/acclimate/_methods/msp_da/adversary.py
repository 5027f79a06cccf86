"""A domain classifier at each layer (Eq. 6), behind gradient reversal."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._models.layers import HIDDEN, feed_forward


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


def weigh_all(easy: Tensor, is_source: Tensor) -> Tensor:
    """Eq. 2 as written: a mean over the easy source units and every target unit."""
    used = (easy | ~is_source).float()
    return used / used.sum()


def weigh_by_class(easy: Tensor, is_source: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Weights [units] over easy units that give both domains one class mix, and half of the total each.

    Where the mixes differ, the class tells the domain, and fooling the heads means erasing the class.
    """
    cells = groups + group_count * is_source
    counts = torch.bincount(cells[easy], minlength=2 * group_count)
    shared = counts.view(2, group_count).amin(0)
    weights = easy * shared[groups] / counts[cells].clamp(min=1)
    return weights / (2 * shared.sum()).clamp(min=1)
