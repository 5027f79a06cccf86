"""The gain over the first baseline, from the shots of all the rounds that were chained with --from.

Only the first round has that baseline at hand, and no later model can be judged on shots that it has learned. So each
round's shots score that round's model, and the first round's also score the baseline.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acclimate._evaluation.gain import LEVEL, Evidence, Gain, Score
from acclimate._evaluation.jackknife import difference_interval
from acclimate._evaluation.metrics import Metric


class Round(NamedTuple):
    """Held-out counts, [groups, the metric's counts], as JSON. They hold no text."""

    model: list[list[float]]
    baseline: list[list[float]]  # The model that this round started from.
    luck: float  # What the choice among candidates added to the model's score.
    shots: int


def record_round(evidence: Evidence, chosen: int, score: Score) -> Round:
    outcomes = evidence.views()[-1].outcomes
    model = outcomes[chosen]
    luck = float(evidence.metric.value(model.sum(0))) - score.estimate
    return Round(model.tolist(), outcomes[0].tolist(), luck, evidence.errors.shape[1])


def pooled_gain(metric: Metric, rounds: Sequence[Round]) -> Gain:
    """The mean of the rounds' models, each weighted by its shots, less the first baseline."""
    ours, shots = np.concatenate([own.model for own in rounds]), sum(own.shots for own in rounds)
    theirs = np.zeros_like(ours)
    theirs[: len(rounds[0].baseline)] = rounds[0].baseline
    luck = sum(own.luck * own.shots for own in rounds) / shots
    gain = float(metric.value(ours.sum(0)) - metric.value(theirs.sum(0))) - luck
    return Gain(gain, *difference_interval(metric, ours, theirs, LEVEL, shots, gain))
