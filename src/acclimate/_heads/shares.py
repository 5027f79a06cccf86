"""Class shares: what a model predicts, what the target's are taken to be, and offsets that bring the two together."""

import torch
from torch import Tensor

_ROUNDS = 60
_SOFTNESS = 0.2
_LARGEST_OFFSET = 3.0  # A class that the target lacks should not be forced onto it.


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


def offsets_for_prior(logits: Tensor, membership: Tensor, prior: Tensor) -> Tensor:
    """[tags]. Under a known prior, Bayes' rule makes the mean probabilities match it, and not the predictions."""
    return match_shares(logits, membership, prior, 1.0)


def bayes_offsets(membership: Tensor, trained: Tensor, prior: Tensor) -> Tensor:
    """[tags]: Bayes' rule, for a model that `trained` on some shares [groups] and is to meet a `prior`."""
    return membership @ (prior / trained).log().float()
