"""Temperature and thresholds: from held-out predictions to a model's calibration."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from acclimate._evaluation.metrics import Array, Metric
from acclimate._fitting.problem import Problem
from acclimate._fitting.subsets import shuffled
from acclimate._heads.logistic import best_log_factor
from acclimate._heads.tags import unit_losses
from acclimate._runtime import tasks
from acclimate._runtime.examples import Example, Prediction
from acclimate._runtime.predictor import Calibration
from acclimate._runtime.tasks import Task

_POOL = 1000
_LOG_FACTORS = (-3, 3)
_FEWEST_UNITS = 6
_POWERS = np.arange(0, 2, 1 / 8)  # Of a class's share, by which its odds are divided.
_LEAST_POWER = 0.75
_TEXTS_PER_CLASS = 20  # With fewer, a rare class cannot be told from one that is absent.
_MOVES = sorted(np.arange(-6, 6.1, 1 / 4), key=abs)  # Of one class's logit. Of equals, the least is taken.


class HeldOutPredictions(NamedTuple):
    """What a model makes of labelled examples that it has not trained on."""

    role: str
    examples: Sequence[Example]
    probabilities: tasks.Array  # [units, tags]
    weights: Array  # [examples]
    decoders: Sequence[Task]  # [examples]: the task of the model that predicted each.
    factor: float = 1.0  # The inverse temperature that the probabilities have had.

    def calibrated(self, calibration: Calibration | None, task: Task) -> "HeldOutPredictions":
        if not calibration:
            return self
        return self._replace(probabilities=calibration.apply(self.probabilities, task), factor=calibration.factor)

    def decode(self, task: Task) -> list[Prediction]:
        parts, found = task.split(self.examples, self.probabilities), list[Prediction]()
        for decoder, run in groupby(self.decoders):
            own = slice(len(found), len(found) + len(list(run)))
            found += decoder.decode_all(self.examples[own], np.concatenate(parts[own]), self.factor)
        return found


def fit_inverse_temperature(problem: Problem, held_out: HeldOutPredictions) -> float | None:
    """The factor on the logits with the least log loss (Guo et al. 2017), if there are enough units to tell.

    Only units that get a label count, since only their scores are shown.
    """
    task, tagset = problem.task, problem.tagset
    logits = torch.from_numpy(task.to_logits(held_out.probabilities))
    shown = tagset.groups(tagset.best_tags(logits)) >= task.background
    if (count := int(shown.sum())) < _FEWEST_UNITS:
        return None
    logits, tags = logits[shown], problem.tags(held_out.examples)[shown]
    weights = torch.tensor(held_out.weights[task.owners(held_out.examples)]).float()[shown]

    def loss(log_factor: float) -> float:
        return float(unit_losses(logits * math.exp(log_factor), tags) @ weights / weights.sum())

    return math.exp(best_log_factor(loss, count, _LOG_FACTORS))


def moves_thresholds(problem: Problem) -> bool:
    """A task with a background has thresholds of its own, which lean its probabilities toward recall."""
    return bool(problem.metric.classes) and not problem.task.background


def target_pool(problem: Problem) -> list[Example]:
    """The texts that thresholds are set on."""
    return shuffled(problem, "target")[:_POOL]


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


def fit_thresholds(
    problem: Problem, held_out: HeldOutPredictions | None, pool: tasks.Array | None
) -> Calibration | None:
    """For the model's probabilities [units, tags] on the target's `pool`, or failing that on what was held out."""
    if pool is not None:
        weights = np.ones(len(pool))
    elif held_out:
        pool, weights = held_out.probabilities, held_out.weights
    else:
        return None
    task, factor = problem.task, (fit_inverse_temperature(problem, held_out) if held_out else None) or 1.0
    offsets = _best_offsets(problem.metric, task.labels, factor * task.to_logits(pool).astype(np.float64), weights)
    return Calibration(1.0, tuple((offsets / factor).tolist()))
