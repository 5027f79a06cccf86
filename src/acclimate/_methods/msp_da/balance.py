"""Keeping pseudo-labels near set class shares, so that no class starves."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_ROUNDS = 60
_SOFTNESS = 0.2
_LARGEST_OFFSET = 3.0  # A class that the target lacks should not be forced onto it.


def predicted_shares(logits: Tensor, membership: Tensor) -> Tensor:
    """The share [groups] of units that each group wins, smoothed just enough to be solved for.

    Mean probabilities would not do: a model that is surer of one class would be pushed toward the other.
    """
    return (logits / _SOFTNESS).softmax(-1).mean(0) @ membership


def match_shares(logits: Tensor, membership: Tensor, shares: Tensor) -> Tensor:
    """Offsets [tags] under which the predictions from `logits` [units, tags] come near `shares` [groups].

    This is iterative proportional fitting; `membership` [tags, groups] is 1 where a tag belongs to a group.
    """
    offsets = torch.zeros_like(shares)
    for _ in range(_ROUNDS):
        found = predicted_shares(logits + membership @ offsets, membership)
        offsets = offsets + _SOFTNESS * (shares / found.clamp(min=1e-12)).log()
        offsets = (offsets - offsets @ shares).clamp(-_LARGEST_OFFSET, _LARGEST_OFFSET)
    return membership @ offsets


class Balance(nn.Module):
    """Remembers the target logits of the latest `memory` units: one batch is too small to judge class shares by."""

    membership: Tensor
    shares: Tensor
    recent: Tensor

    def __init__(
        self, tag_groups: list[int], source_counts: Tensor, target_logits: Tensor, pull: float, memory: int
    ) -> None:
        super().__init__()
        membership = functional.one_hot(torch.tensor(tag_groups)).to(target_logits.dtype)
        predicted = predicted_shares(target_logits, membership)
        source = (source_counts / source_counts.sum()).to(predicted.dtype) @ membership
        shares = (source**pull * predicted ** (1 - pull)).clamp(min=1e-8)
        self.register_buffer("membership", membership)
        self.register_buffer("shares", shares / shares.sum())
        self.register_buffer("recent", target_logits[-memory:].clone())

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Note a batch's target logits [units, tags]. Return them shifted, and each unit's rank [units] among the
        recent ones of its predicted class, from 0 for the surest to 1.
        """
        pooled = torch.cat([self.recent, logits])
        self.recent = pooled[-len(self.recent) :].clone()
        shifted = pooled + match_shares(pooled, self.membership, self.shares)
        sureness, tags = shifted.log_softmax(-1).max(-1)
        groups, new = self.membership.argmax(-1)[tags], slice(len(self.recent), None)
        peers = groups[new, None] == groups
        surer = (peers & (sureness > sureness[new, None])).sum(-1)
        return shifted[new], (surer.to(logits.dtype) + 0.5) / peers.sum(-1)
