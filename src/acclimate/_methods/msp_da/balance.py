"""Keeping pseudo-labels near given or estimated class shares, so that no class starves."""

import torch
from torch import Tensor, nn

from acclimate._errors import warn
from acclimate._heads.shares import match_shares, predicted_shares
from acclimate._methods.common.shares import likely_shares
from acclimate._methods.stage import Context
from acclimate._runtime.rows import Row
from acclimate._runtime.tasks import Task

_REMEMBERED_ROWS_PER_CLASS = 32  # Enough to rank within a class, and recent enough to follow the model.
_TELLING_PULL = 0.15  # Over three standard errors of a share in the sample.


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


def _warn_of_pull(task: Task, predicted: Tensor, aimed: Tensor) -> None:
    """Without labels, a biased model and a target with other class shares look the same. The user may know."""
    now, then = task.by_label(predicted), task.by_label(aimed)
    at = max(now, key=lambda label: float(abs(now[label] - then[label])))
    if abs(now[at] - then[at]) > _TELLING_PULL:
        warn(
            f"The warmed-up model predicts {at!r} for {now[at]:.0%} of the target, and msp-da "
            f"will pull that toward {then[at]:.0%}, since prior_pull takes the class shares to be like the source's. "
            "If the target's really differ, that hurts: give them with --target-prior, or --set prior_pull=auto."
        )


def build_balance(context: Context, target: list[Row], pull: float | None) -> Balance:
    """From some rows of the target."""
    task, tagset = context.task, context.tagset
    logits = context.encoder.logits(target)
    membership = tagset.membership.to(logits.dtype)
    recent = logits[-sum(len(row.labels) for row in target[: _REMEMBERED_ROWS_PER_CLASS * task.group_count]) :]
    if context.target_prior:
        return Balance(membership, logits.new_tensor(context.target_prior), recent)
    if pull is None:
        return Balance(membership, likely_shares(context, logits), recent)
    source = tagset.group_shares(context.tags("source")).to(logits)
    predicted = predicted_shares(logits, membership)
    balance = Balance(membership, source**pull * predicted ** (1 - pull), recent)
    _warn_of_pull(task, predicted, balance.shares)
    return balance
