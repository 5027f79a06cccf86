"""Keeping pseudo-labels near set class shares, so that no class starves."""

import torch
from torch import Tensor, nn

from acclimate._methods.common.shares import match_shares


class Balance(nn.Module):
    """Remembers the target logits of the latest units: one batch is too small to judge class shares by."""

    membership: Tensor
    shares: Tensor
    recent: Tensor

    def __init__(self, membership: Tensor, shares: Tensor, recent: Tensor) -> None:
        super().__init__()
        shares = shares.clamp(min=1e-8)
        self.register_buffer("membership", membership)
        self.register_buffer("shares", shares / shares.sum())
        self.register_buffer("recent", recent.clone())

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
