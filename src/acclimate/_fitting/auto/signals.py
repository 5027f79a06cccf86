"""What can be said of a model on the target without labels."""

import torch
from torch import Tensor

from acclimate._tasks import Task

_TELLING_COUNT = 10  # A class must have had this many predictions for their loss to mean something.
_COLLAPSE = 1 / 3


def information(probabilities: Tensor) -> float:
    """The share of the uncertainty about the class that seeing the text removes: H(mean p) − mean H(p), over the
    first. It is high when predictions [units, tags] are both sure and varied (Shi and Sha 2012).
    """
    overall = torch.special.entr(probabilities.mean(0)).sum()
    return float(1 - torch.special.entr(probabilities).sum(-1).mean() / overall.clamp(min=1e-9))


def agreement(first: Tensor, second: Tensor, task: Task) -> float:
    """The share of units with the same prediction, among those that either gives a label."""
    ours, theirs = task.won_groups(first), task.won_groups(second)
    labelled = torch.maximum(ours, theirs) >= len(task.terms.background)
    return float((ours == theirs)[labelled].float().mean()) if labelled.any() else 1.0


def describe(probabilities: Tensor, baseline: Tensor, task: Task) -> dict[str, float]:
    return {
        "information": information(probabilities),
        "agreement_with_source": agreement(probabilities, baseline, task),
    }


def spread(logits: Tensor) -> float:
    """How much the logits [units, tags] vary with the text, whatever their offsets."""
    centred = logits - logits.mean(0)
    return float((centred - centred.mean(1, keepdim=True)).square().mean().sqrt())


def find_collapse(probabilities: Tensor, baseline: Tensor, expected: Tensor | None, task: Task) -> str | None:
    """Why predictions [units, tags] look collapsed beside the `baseline`'s and the `expected` shares, if they do."""
    now, before = task.won_shares(probabilities), task.won_shares(baseline)
    floor = before if expected is None else torch.minimum(before, expected)
    for label, group in task.by_label(range(task.group_count)).items():
        if floor[group] * len(baseline) >= _TELLING_COUNT and now[group] < _COLLAPSE * floor[group]:
            return f"the class {label!r} fell from {before[group]:.1%} of the predictions to {now[group]:.1%}"
    return task.describe_flood(now, before, _TELLING_COUNT / len(baseline)) if expected is None else None
