"""A unit's tag is one output's index, [units], or where it may have several labels a mark for each, [units, tags]."""

from typing import TypeAlias

from torch import Tensor
from torch.nn import functional

NO_LABEL = -1

Tag: TypeAlias = int | tuple[int, ...]


def is_labelled(tags: Tensor) -> Tensor:
    """[units]"""
    known = tags != NO_LABEL
    return known if tags.ndim == 1 else known.any(-1)


def as_tags(tags: Tensor) -> tuple[Tag, ...]:
    """As a row holds them."""
    return tuple(tags.tolist() if tags.ndim == 1 else map(tuple, tags.tolist()))


def deal_tags(tags: Tensor, folds: int) -> Tensor:
    """Each unit's fold [units], dealt tag by tag."""
    kinds = tags if tags.ndim == 1 else tags.unique(dim=0, return_inverse=True)[1]
    return kinds.argsort(stable=True).argsort() % folds


def _binary_losses(logits: Tensor, marks: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, marks.to(logits), reduction="none")


def mark_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Binary cross-entropy, summed over each unit's known marks: [units]."""
    return (_binary_losses(logits, labels) * (labels != NO_LABEL)).sum(-1)


def log_loss(logits: Tensor, tags: Tensor, reduction: str = "none") -> Tensor:
    """Of labelled units, with `reduction` as in torch."""
    if tags.ndim == 1:
        return functional.cross_entropy(logits, tags, reduction=reduction)
    losses = mark_losses(logits, tags)
    return losses if reduction == "none" else getattr(losses, reduction)()


def weighted_log_loss(logits: Tensor, tags: Tensor, weights: Tensor) -> Tensor:
    """The sum, with a weight for each unit or for each mark."""
    return log_loss(logits, tags) @ weights if weights.ndim == 1 else (_binary_losses(logits, tags) * weights).sum()
