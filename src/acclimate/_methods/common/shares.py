"""Class shares: what a model predicts, what the target's are taken to be, and offsets that bring the two together."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._methods.stage import Context

_ROUNDS = 60
_SOFTNESS = 0.2
_SHRINKAGE = 0.1
_LARGEST_OFFSET = 3.0  # A class that the target lacks should not be forced onto it.


def group_membership(tag_groups: Sequence[int]) -> Tensor:
    """[tags, groups]: 1 where a tag belongs to a group."""
    return functional.one_hot(torch.tensor(tag_groups)).float()


def predicted_shares(logits: Tensor, membership: Tensor, softness: float = _SOFTNESS) -> Tensor:
    """The share [groups] of units that each group wins, smoothed just enough to be solved for.

    With a softness of 1 these are mean probabilities, under which a model that is surer of one class seems to
    predict more of it.
    """
    return (logits / softness).softmax(-1).mean(0) @ membership


def match_shares(logits: Tensor, membership: Tensor, shares: Tensor, softness: float = _SOFTNESS) -> Tensor:
    """Offsets [tags] under which the predictions from `logits` [units, tags] come near `shares` [groups].

    This is iterative proportional fitting.
    """
    offsets = torch.zeros_like(shares)
    for _ in range(_ROUNDS):
        found = predicted_shares(logits + membership @ offsets, membership, softness)
        offsets = offsets + softness * (shares / found.clamp(min=1e-12)).log()
        offsets = (offsets - offsets @ shares).clamp(-_LARGEST_OFFSET, _LARGEST_OFFSET)
    return membership @ offsets


def estimate_shares(logits: Tensor, membership: Tensor) -> Tensor:
    """The share [groups] of each group, from the logits [units, tags] of a head that trained on even shares.

    This is the EM of Saerens et al. (2002), drawn a little toward even shares, since a shift makes it overshoot.
    """
    shares = even = torch.full((membership.shape[1],), 1 / membership.shape[1])
    for _ in range(_ROUNDS):
        shares = predicted_shares(logits + membership @ shares.log(), membership, 1.0).lerp(even, _SHRINKAGE)
    return shares


def labelled_shares(context: Context, role: str) -> Tensor:
    """[groups], with half a unit more in each, so that none is 0."""
    counts = context.task.count_tags(context.rows[role]).float() @ group_membership(context.task.tag_groups) + 0.5
    return counts / counts.sum()


def drift(context: Context, predicted: Tensor) -> float:
    """The share of units that would have to change class for `predicted` [groups] to be the source's shares."""
    return float((predicted - labelled_shares(context, "source")).abs().sum() / 2)


def shares_to_aim_at(context: Context, predicted: Tensor) -> Tensor | None:
    """The user's prior. Or the source's shares, if the `predicted` ones are no further off than a shift alone
    usually puts them. Further off, the target's are likely to differ in truth, and nothing says what they are.
    """
    if context.target_prior:
        return torch.tensor(context.target_prior)
    if "source" in context.rows and drift(context, predicted) < context.task.usual_drift:
        return labelled_shares(context, "source")
    return None


def offsets_toward(context: Context, logits: Tensor, shares: Tensor) -> Tensor:
    """[tags]. Under a known prior, Bayes' rule makes the mean probabilities match it, and not the predictions."""
    softness = 1.0 if context.target_prior else _SOFTNESS
    return match_shares(logits, group_membership(context.task.tag_groups), shares, softness)


def offsets_from_training(context: Context, role: str) -> Tensor:
    """[tags]: Bayes' rule, for a model that last trained on `role` and is to meet the user's prior."""
    ratios = torch.tensor(context.target_prior) / labelled_shares(context, role)
    return group_membership(context.task.tag_groups) @ ratios.log()
