"""Outputs for classes that a head has not seen, which leave what it says of the others as it was."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.logistic import Blocks, Scaler, logits_of, solve
from acclimate._runtime.encoder import Head

_PENALTY = 0.1
_OTHER_PENALTY = 1.0  # Texts that fit no class have little in common, so their output stays near a threshold.
_LEAST_RECOGNISED = 0.5
_NEVER = 20.0  # How far the logit of a tag that nothing has taught lies below the mean of the others.
_GIVEN_UP = (0.05, 0.1, 0.15, 0.2, 0.25)  # Shares of the labelled texts that may fall under the margin.
_USUALLY_GIVEN_UP = 0.1


def _mean_of(head: Head, tags: Sequence[int], count: int) -> Head:
    """`count` outputs that each give the mean logit of these tags."""
    return Head(*(part[list(tags)].mean(0, keepdims=True).repeat(count, 0) for part in head))


def _with_outputs(head: Head, tags: Sequence[int], outputs: Head) -> Head:
    changed = Head(head.weight.copy(), head.bias.copy())
    changed.weight[list(tags)], changed.bias[list(tags)] = outputs
    return changed


def with_tag_count(head: Head, count: int) -> Head:
    """With outputs for later tags too, which it never predicts."""
    added = _mean_of(head, range(len(head.bias)), count - len(head.bias)).shifted(-_NEVER)
    return Head(*map(np.concatenate, zip(head, added, strict=True)))


def useful_names(logits: Tensor, tags: Tensor, new_tags: Sequence[int]) -> Tensor:
    """Which of the classes' names [names] serve as examples: the new ones, and the old that a head gets right.

    None do unless it gets most of the old ones right, for then the names mean nothing to its encoder.
    """
    new = torch.tensor(new_tags)
    is_new, right = torch.isin(tags, new), logits.index_fill(1, new, -torch.inf).argmax(-1) == tags
    return (is_new | right) & (right.sum() > _LEAST_RECOGNISED * (~is_new).sum())


def fit_new_outputs(
    head: Head, states: Tensor, tags: Tensor, blocks: Blocks, new: Sequence[int], *, only_other: bool
) -> Head:
    """Solve for the outputs of the `new` tags. `only_other` says that the one new class is "none of these"."""
    scaler = Scaler.fit(states, blocks)
    if tags.ndim > 1:
        marks = tags[:, list(new)]
        solved = solve(scaler.apply(states), torch.zeros(marks.shape), marks, _PENALTY)
        return _with_outputs(head, new, scaler.to_head(solved))
    # The old tags count as one class, and each new logit is solved for as a difference from their mean.
    old = [tag for tag in range(len(head.bias)) if tag not in new]
    logits = logits_of(head, states)[:, old]
    offsets = functional.pad((logits.logsumexp(-1) - logits.mean(-1))[:, None], (0, len(new)))
    classes = (tags[:, None] == torch.tensor(new)).long() @ torch.arange(1, len(new) + 1)
    weight, bias = solve(scaler.apply(states), offsets, classes, _OTHER_PENALTY if only_other else _PENALTY)
    difference = weight[1:] - weight[0], bias[1:] - bias[0]
    return _with_outputs(head, new, scaler.to_head(difference, _mean_of(head, old, len(new))))


def with_margin(head: Head, other: int, known: Sequence[int], margin: float) -> Head:
    """The tag `other` wins where none of the `known` leads their mean by `margin`. Every export can hold that."""
    return _with_outputs(head, [other], _mean_of(head, known, 1).shifted(margin))


def choose_margin(labelled: Tensor, right: Tensor, target: Tensor) -> float:
    """The margin with the best expected accuracy on the `target`, from how far the best logit leads the mean there
    and on `labelled` texts, of which some are `right`.

    Target texts that lead by more than the labelled median are taken to have a class, and to be half of all that do.
    """
    if not len(target):
        return float(labelled.quantile(_USUALLY_GIVEN_UP))
    margins = labelled.quantile(torch.tensor(_GIVEN_UP))[:, None]
    in_scope = (2 * (target > labelled.median()).float().mean()).clamp(max=1)
    # Under the margin a text with no class is won, and one whose class was found is lost.
    gains = (target < margins).float().mean(1) - in_scope * ((labelled < margins) * (1.0 + right)).mean(1)
    return float(margins[gains.argmax()])
