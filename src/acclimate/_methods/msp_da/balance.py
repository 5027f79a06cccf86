"""Keeping pseudo-labels near set class shares, so that no class starves."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_ROUNDS = 20
_LARGEST_OFFSET = 3.0  # A class that the target lacks should not be forced onto it.


def match_shares(logits: Tensor, membership: Tensor, shares: Tensor) -> Tensor:
    """Offsets [tags] under which the mean prediction over `logits` [units, tags] nears `shares` [groups].

    This is iterative proportional fitting; `membership` [tags, groups] is 1 where a tag belongs to a group.
    """
    offsets = torch.zeros_like(shares)
    for _ in range(_ROUNDS):
        found = (logits + membership @ offsets).softmax(-1).mean(0) @ membership
        offsets = offsets + (shares / found.clamp(min=1e-12)).log()
        offsets = (offsets - offsets @ shares).clamp(-_LARGEST_OFFSET, _LARGEST_OFFSET)
    return membership @ offsets


class Balance(nn.Module):
    """Remembers the latest target logits: one batch is too small to judge class shares by."""

    membership: Tensor
    shares: Tensor
    recent: Tensor

    def __init__(self, tag_groups: list[int], source_counts: Tensor, target_logits: Tensor, pull: float) -> None:
        super().__init__()
        membership = functional.one_hot(torch.tensor(tag_groups)).to(target_logits.dtype)
        predicted = target_logits.softmax(-1).mean(0) @ membership
        source = (source_counts / source_counts.sum()).to(predicted.dtype) @ membership
        shares = (source**pull * predicted ** (1 - pull)).clamp(min=1e-8)
        self.register_buffer("membership", membership)
        self.register_buffer("shares", shares / shares.sum())
        self.register_buffer("recent", target_logits)

    def forward(self, logits: Tensor) -> Tensor:
        """Note a batch's target logits [units, tags], and return them shifted."""
        self.recent = torch.cat([self.recent, logits])[-len(self.recent) :]
        return logits + match_shares(self.recent, self.membership, self.shares)
