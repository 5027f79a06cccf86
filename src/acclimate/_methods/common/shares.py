"""The class shares that a tuned network's predictions on the target are brought to."""

import torch
from torch import Tensor

from acclimate._heads.shares import bayes_offsets, match_shares, predicted_shares
from acclimate._methods.stage import Context
from acclimate._runtime.rows import Row


def likely_shares(context: Context, logits: Tensor) -> Tensor:
    """[groups]: those that these `logits` on the target give, unless there is evidence of others.

    Without labels a biased model and a skewed target look the same, so a guess at the shares can lose much.
    """
    if context.likely_shares:
        return logits.new_tensor(context.likely_shares)
    return predicted_shares(logits + context.tagset.recall_offsets, context.tagset.membership.to(logits))


def offsets_to_shares(context: Context, logits: Tensor, shares: Tensor) -> Tensor:
    """[tags], under which a finished model with these `logits` predicts the `shares` [groups]."""
    tagset, wanted = context.tagset, shares.to(logits).clamp(min=1e-8)  # A class may have no prediction.
    return match_shares(logits + tagset.recall_offsets, tagset.membership.to(logits), wanted)


def hold_shares(context: Context, target: list[Row], shares: Tensor) -> None:
    """Shift the trained network back to the shares of its pseudo-labels. Training overshoots toward the commonest."""
    context.network.shift(offsets_to_shares(context, context.encoder.logits(target), shares))


def offsets_from_training(context: Context, role: str) -> Tensor:
    """[tags], for a network that last trained on `role` and is to meet the user's prior, if there is one."""
    if not context.target_prior:
        return torch.zeros(context.task.tag_count)
    trained = context.tagset.smoothed_shares(context.tags(role))
    return bayes_offsets(context.tagset.membership, trained, torch.tensor(context.target_prior))
