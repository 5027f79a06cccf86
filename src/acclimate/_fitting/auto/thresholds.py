"""Temperature and thresholds: from held-out predictions to a model's calibration."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from acclimate._data.examples import Example, Prediction
from acclimate._encoders.logistic import best_log_factor
from acclimate._evaluation.metrics import Array, Metric
from acclimate._inference.calibration import Calibration
from acclimate._seeds import sample
from acclimate._tasks import Task
from acclimate._tasks.batch import unit_examples, unit_tags

_POOL = 1000
_LOG_FACTORS = (-3, 3)
_FEWEST_UNITS = 6
_POWERS = np.arange(0, 2, 1 / 8)  # Of a class's share, by which its odds are divided.
_LEAST_POWER = 0.75
_TEXTS_PER_CLASS = 20  # With fewer, a rare class cannot be told from one that is absent.
_MOVES = sorted(np.arange(-6, 6.1, 1 / 4), key=abs)  # Of one class's logit. Of equals, the least is taken.


class Judged(NamedTuple):
    """What a model makes of labelled examples that it has not trained on."""

    role: str
    examples: Sequence[Example]
    probabilities: list[Tensor]  # [units, tags] for each example.
    weights: Array

    def calibrated(self, calibration: Calibration | None, task: Task) -> "Judged":
        found = self.probabilities
        return self._replace(probabilities=[calibration.apply(own, task) for own in found]) if calibration else self

    def predictions(self, task: Task) -> list[Prediction]:
        return [cast(Prediction, task.decode(*pair)) for pair in zip(self.examples, self.probabilities, strict=True)]


def fit_factor(judged: Judged, task: Task) -> float | None:
    """The factor on the logits with the least log loss (Guo et al. 2017), if there are enough units to tell.

    Only units that get a label count, since only their scores are shown.
    """
    rows, logits = task.encode(judged.examples), task.to_logits(torch.cat(judged.probabilities))
    shown = task.groups(task.best_tags(logits)) >= len(task.terms.background)
    if (count := int(shown.sum())) < _FEWEST_UNITS:
        return None
    logits, tags = logits[shown], unit_tags(rows)[shown]
    weights = torch.tensor(judged.weights).float()[unit_examples(rows)][shown]

    def loss(log_factor: float) -> float:
        return float(task.losses(logits * math.exp(log_factor), tags) @ weights / weights.sum())

    return math.exp(best_log_factor(loss, count, _LOG_FACTORS))


def moves_thresholds(metric: Metric, task: Task) -> bool:
    """A task with a background has thresholds of its own, which lean its probabilities toward recall."""
    return bool(metric.classes) and not task.terms.background


def target_pool(target: list[Example], seed: int) -> list[Example]:
    """The texts that thresholds are set on. The race reads the same, so their frozen states are at hand."""
    return sample(target, len(target), seed, "probe")[:_POOL]


def _best_offsets(metric: Metric, labels: Sequence[str], logits: Array, weights: Array) -> Array:
    """[labels], under which the model expects the highest metric, if its probabilities are true.

    A few shots hold too few of a rare class to place its threshold by their labels, and one number serves all classes.
    """
    from scipy.special import softmax

    expected, classes = softmax(logits, axis=1) * weights[:, None], [labels.index(name) for name in metric.classes]
    gold, one_hot = expected.sum(0), np.eye(len(labels))

    def value(offsets: Array) -> float:
        chosen = one_hot[(logits + offsets).argmax(1)]
        return float(metric.value(np.stack([(chosen * expected).sum(0), weights @ chosen, gold])[:, classes].ravel()))

    if len(classes) == 1:
        return max((move * one_hot[classes[0]] for move in _MOVES), key=value)
    rarity = -np.log(gold + 1)  # One more of each, or a class that the target lacks would be forced onto it.
    # Adapting to the common classes makes a model too sure against the rare ones, the more so the more classes it has.
    least = _LEAST_POWER * (1 - 1 / (len(classes) - 1)) * (len(logits) >= _TEXTS_PER_CLASS * len(classes))
    return max((power * (rarity - rarity.mean()) for power in least + _POWERS), key=value)


def fit_thresholds(metric: Metric, task: Task, judged: Judged | None, pool: Tensor | None) -> Calibration | None:
    """For the model's probabilities [units, tags] on the target's `pool`, or failing that on the `judged`."""
    if pool is not None:
        weights = np.ones(len(pool))
    elif judged:
        pool, weights = torch.cat(judged.probabilities), judged.weights
    else:
        return None
    factor = (fit_factor(judged, task) if judged else None) or 1.0
    offsets = _best_offsets(metric, task.labels, factor * task.to_logits(pool).double().numpy(), weights)
    return Calibration(1.0, tuple((offsets / factor).tolist()))
