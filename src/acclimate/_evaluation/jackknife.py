"""Intervals for a score and for a difference in score, which also hold on small, weighted and grouped samples.

Each takes counts [groups, the metric's counts], weighted and summed within each group. The variance comes from leaving
out one group at a time. That cannot show a kind of example which the sample lacks, so a little is added for those.
`examples` is the number of distinct examples in all the groups.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from acclimate._evaluation.metrics import OUTCOMES, Array, Metric


def _left_out(metric: Metric, counts: Array) -> Array:
    """[groups]: the score without each."""
    return metric.value(counts.sum(0) - counts)


def estimate_bias(metric: Metric, counts: Array) -> float:
    """How much higher the metric is on a sample of this size than on all the target (Quenouille 1956)."""
    return float((len(counts) - 1) * (_left_out(metric, counts).mean() - metric.value(counts.sum(0))))


def _effective_groups(counts: Array) -> float:
    """Kish's number, of the groups' shares in the metric. Classes that it counts apart have equal shares."""
    sizes = counts.reshape(len(counts), len(OUTCOMES), -1)[:, 1:].sum(1)
    shares = (sizes / np.where(sizes.any(0), sizes.sum(0), 1)).sum(1)
    return float(shares.sum() ** 2 / (shares @ shares)) if shares.any() else 0.0


def _unseen_share(counts: Array, groups: float, examples: int) -> float:
    """Of the metric, that one more group could move: between one example's share and a whole group's."""
    return float(min(len(counts) / examples, 1) ** 0.5 / groups)


def _student(size: float, level: float) -> float:
    return float(stdtrit(max(size - 1, 1), (1 + level) / 2))


def _variance(left_out: Array) -> float:
    """Scaled so that for a mean of n equal groups it is their variance over n, as in a binomial."""
    return float(left_out.var() * (len(left_out) - 1) ** 2 / len(left_out))


def score_interval(
    metric: Metric, counts: ArrayLike, level: float, examples: int, centre: float | None = None
) -> list[float]:
    """Wilson's interval on the effective number of examples (Korn and Graubard 1998), around the score or `centre`.

    For the accuracy of independent examples it is exactly Wilson's.
    """
    counts = np.asarray(counts, dtype=np.float64)
    score, groups = float(metric.value(counts.sum(0))), _effective_groups(counts)
    if not groups:
        return [0.0, 1.0]
    unseen = _unseen_share(counts, groups, examples)
    size = (score * (1 - score) + unseen) / (_variance(_left_out(metric, counts)) + unseen**2)
    size *= (_student(examples, level) / _student(groups, level)) ** 2
    centre, pull = score if centre is None else centre, float(ndtri((1 + level) / 2)) ** 2 / size
    reach = (pull * centre * (1 - centre) + pull**2 / 4) ** 0.5
    low, high = ((centre + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return [min(max(low, 0.0), centre), max(min(high, 1.0), centre)]


def difference_interval(
    metric: Metric, ours: ArrayLike, theirs: ArrayLike, level: float, examples: int, centre: float | None = None
) -> list[float]:
    """Student's interval for two models on the same groups, around our lead or `centre`."""
    ours, theirs = np.asarray(ours, dtype=np.float64), np.asarray(theirs, dtype=np.float64)
    if not (groups := _effective_groups(ours + theirs)):
        return [-1.0, 1.0]
    if centre is None:
        centre = float(metric.value(ours.sum(0)) - metric.value(theirs.sum(0)))
    unseen = _unseen_share(ours, groups, examples)
    # Half an example that each model alone gets right is added (Agresti and Min 2005).
    variance = _variance(_left_out(metric, ours) - _left_out(metric, theirs)) + unseen**2
    # A kind of example this common may well be missing from the sample.
    reach = max(_student(groups, level) * variance**0.5, -math.log(1 - level) * unseen)
    return [max(centre - reach, -1.0), min(centre + reach, 1.0)]
