"""What can be said of a model on the target without labels."""

import torch
from torch import Tensor

from acclimate._heads.tagsets import Tagset

_TELLING_COUNT = 10  # A class must have had this many predictions for their loss to mean something.
_COLLAPSE = 1 / 3


def information(probabilities: Tensor) -> float:
    """The share of the uncertainty about the class that seeing the text removes: H(mean p) − mean H(p), over the
    first. It is high when predictions [units, tags] are both sure and varied (Shi and Sha 2012).
    """
    overall = torch.special.entr(probabilities.mean(0)).sum()
    return float(1 - torch.special.entr(probabilities).sum(-1).mean() / overall.clamp(min=1e-9))


def agreement(first: Tensor, second: Tensor, tagset: Tagset) -> float:
    """The share of units with the same prediction, among those that either gives a label."""
    ours, theirs = tagset.won_groups(first), tagset.won_groups(second)
    labelled = torch.maximum(ours, theirs) >= tagset.task.background
    return float((ours == theirs)[labelled].float().mean()) if labelled.any() else 1.0


def describe(probabilities: Tensor, baseline: Tensor, tagset: Tagset) -> dict[str, float]:
    return {
        "information": information(probabilities),
        "agreement_with_source": agreement(probabilities, baseline, tagset),
    }


def find_collapse(probabilities: Tensor, baseline: Tensor, tagset: Tagset) -> str | None:
    """Why predictions [units, tags] look collapsed beside the `baseline`'s, if they do."""
    now, before = tagset.won_shares(probabilities), tagset.won_shares(baseline)
    for label, group in tagset.task.by_label(range(tagset.task.group_count)).items():
        if before[group] * len(baseline) >= _TELLING_COUNT and now[group] < _COLLAPSE * before[group]:
            return f"the class {label!r} fell from {before[group]:.1%} of the predictions to {now[group]:.1%}"
    return tagset.describe_flood(now, before, _TELLING_COUNT / len(baseline))
