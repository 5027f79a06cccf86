"""The class shares that a tuned network's predictions on the target are brought to."""

import torch
from torch import Tensor

from acclimate._heads.shares import bayes_offsets, match_shares, offsets_for_prior
from acclimate._methods.stage import Context


def offsets_to_likely_shares(context: Context, logits: Tensor) -> Tensor:
    """[tags], toward the user's prior. Or toward the source's shares, if the predicted ones are no further off than a
    shift alone usually puts them. Further off, the target's are likely to differ, and nothing says what they are.
    """
    tagset = context.tagset
    if context.target_prior:
        return offsets_for_prior(logits, tagset.membership, torch.tensor(context.target_prior))
    if "source" in context.rows and context.defaults.usual_drift:
        usual = tagset.smoothed_shares(context.tags("source"))
        if (tagset.won_shares(tagset.probabilities(logits)) - usual).abs().sum() / 2 < context.defaults.usual_drift:
            return match_shares(logits, tagset.membership, usual)
    return torch.zeros(context.task.tag_count)


def offsets_from_training(context: Context, role: str) -> Tensor:
    """[tags], for a network that last trained on `role` and is to meet the user's prior, if there is one."""
    if not context.target_prior:
        return torch.zeros(context.task.tag_count)
    trained = context.tagset.smoothed_shares(context.tags(role))
    return bayes_offsets(context.tagset.membership, trained, torch.tensor(context.target_prior))
