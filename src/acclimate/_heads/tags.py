"""A unit's tag is one output's index, [units], or where it may have several labels a mark for each, [units, tags]."""

from torch import Tensor
from torch.nn import functional

from acclimate._runtime.rows import NO_LABEL, Tag


def is_labelled(tags: Tensor) -> Tensor:
    """[units]"""
    known = tags != NO_LABEL
    return known if tags.ndim == 1 else known.any(-1)


def as_tags(tags: Tensor) -> tuple[Tag, ...]:
    """As a row holds them."""
    return tuple(tags.tolist() if tags.ndim == 1 else map(tuple, tags.tolist()))


def stratified_folds(tags: Tensor, folds: int) -> Tensor:
    """Each unit's fold [units], with each tag spread evenly over the folds."""
    kinds = tags if tags.ndim == 1 else tags.unique(dim=0, return_inverse=True)[1]
    return kinds.argsort(stable=True).argsort() % folds


def _binary_losses(logits: Tensor, marks: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, marks.to(logits), reduction="none")


def unit_losses(logits: Tensor, tags: Tensor) -> Tensor:
    """[units]: the cross-entropy, or the binary one summed over a unit's known marks. It is 0 with no label."""
    if tags.ndim == 1:
        return functional.cross_entropy(logits, tags, reduction="none", ignore_index=NO_LABEL)
    return (_binary_losses(logits, tags) * (tags != NO_LABEL)).sum(-1)


def weighted_loss(logits: Tensor, tags: Tensor, weights: Tensor) -> Tensor:
    """The sum, with a weight for each unit or for each mark."""
    return unit_losses(logits, tags) @ weights if weights.ndim == 1 else (_binary_losses(logits, tags) * weights).sum()
