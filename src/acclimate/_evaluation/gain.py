"""Choosing by out-of-fold predictions, and the gain and score that are left once the luck of that choice is taken out.

The correction is bootstrap bias correction (Tsamardinos et al. 2018): choose on each resample of the shots, and
score that choice on the shots that the resample left out. Those are only 37% of the shots, so the spread of such
scores would overstate the doubt by 1.3 times. The interval's width comes from all the shots instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate._evaluation.groups import Groups, sum_by_group
from acclimate._evaluation.jackknife import difference_interval, estimate_bias, score_interval
from acclimate._evaluation.metrics import Array, Metric, macro_f1

LEVEL = 0.9
FEWEST_JUDGED = 6
_RESAMPLES = 400
_TIE = 1e-9


class Evidence(NamedTuple):
    """Of some candidates on the same examples, each already multiplied by its example's weight."""

    metric: Metric
    outcomes: Array  # [candidates, examples, the metric's counts]
    errors: Array  # [candidates, examples]: the squared error of the probabilities.
    groups: Groups | None = None  # Without them, each example is separate evidence.
    skew: Array | None = None  # [examples]: more weights, only estimated, toward the target's class shares.

    @property
    def once(self) -> Array:
        """The counts of one draw that takes each example once."""
        return np.ones((1, self.errors.shape[1]))

    def scores(self, counts: Array) -> Array:
        """[draws, candidates], with each example taken `counts` [draws, examples] times."""
        return self.metric.value(counts @ self.outcomes).T

    def take(self, kept: NDArray[np.bool_]) -> "Evidence":
        """Some of the examples."""
        groups = None if self.groups is None else self.groups[kept]
        skew = None if self.skew is None else self.skew[kept]
        return Evidence(self.metric, self.outcomes[:, kept], self.errors[:, kept], groups, skew)

    def views(self) -> list["Evidence"]:
        """With each group as one example: as it is, and then under any `skew`."""
        groups = np.arange(self.errors.shape[1]) if self.groups is None else self.groups

        def grouped(values: Array) -> Array:
            return sum_by_group(values.swapaxes(0, 1), groups).swapaxes(0, 1)

        factors = [self.once[0]] if self.skew is None else [self.once[0], self.skew]
        return [
            Evidence(self.metric, grouped(self.outcomes * np.c_[own]), grouped(self.errors * own)) for own in factors
        ]


class Gain(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def outcome(self) -> str:
        return "helped" if self.low > 0 else "hurt" if self.high < 0 else "unclear"

    def to_json(self) -> dict[str, Any]:
        return {"gain": self.estimate, "interval": [self.low, self.high], "level": LEVEL}

    def in_words(self, metric: Metric, baseline: str, labels: str) -> str:
        estimate, low, high = (f"{100 * value:+z.1f}" for value in self)
        return (
            f"Against {baseline}, adapting gave an estimated {estimate} points of {metric.title} "
            f"({LEVEL:.0%} interval: {low} to {high}, from {labels})."
        )


class Score(NamedTuple):
    estimate: float
    low: float
    high: float

    def to_json(self) -> dict[str, Any]:
        return {"score": self.estimate, "score_interval": [self.low, self.high], "level": LEVEL}

    def in_words(self, metric: Metric) -> str:
        estimate, low, high = (f"{100 * value:.1f}" for value in self)
        return (
            f"The saved model's {metric.title} on the target is an estimated {estimate} "
            f"({LEVEL:.0%} interval: {low} to {high})."
        )


Rule = Callable[[Evidence, Array], NDArray[np.intp]]  # From counts [draws, examples], each draw's candidate.


def pick_least_error(evidence: Evidence, counts: Array) -> NDArray[np.intp]:
    """Where there is no baseline."""
    return (counts @ evidence.errors.T).argmin(1)


def pick_adapted(evidence: Evidence, counts: Array) -> NDArray[np.intp]:
    """For each draw, the candidate after the first, the baseline, with the least squared error.

    On a few shots that tells candidates apart far better than their scores do. But one that scores below the
    baseline is taken only if all do.
    """
    scores, errors = evidence.scores(counts), counts @ evidence.errors[1:].T
    behind = scores[:, 1:] < scores[:, :1] - _TIE
    return 1 + np.where(behind & ~behind.all(1, keepdims=True), np.inf, errors).argmin(1)


def pick_or_keep(evidence: Evidence, counts: Array) -> NDArray[np.intp]:
    """The best adapted candidate, or 0 if the baseline scores higher, or as high with no more error."""
    best, draws = pick_adapted(evidence, counts), np.arange(len(counts))
    scores, errors = evidence.scores(counts), counts @ evidence.errors.T
    lead = scores[draws, best] - scores[:, 0]
    return np.where((lead > _TIE) | ((lead > -_TIE) & (errors[draws, best] < errors[:, 0])), best, 0)


def pick(evidence: Evidence, rule: Rule = pick_or_keep) -> int:
    return int(rule(evidence, evidence.once)[0])


def _luck(evidence: Evidence, rule: Rule, seed: int) -> float:
    """How much more the rule's choice scores than it would on examples that it was not made on."""
    size, scores = evidence.errors.shape[1], evidence.scores(evidence.once)[0]
    drawn = np.random.default_rng(seed).integers(size, size=(_RESAMPLES, size)) + size * np.c_[:_RESAMPLES]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
    if not len(counts := counts[(counts == 0).any(1)]):
        return 0.0
    left_out = evidence.scores((counts == 0).astype(float))
    left_out += scores - left_out.mean(0)  # A metric such as macro F1 is biased on fewer examples, choice or none.
    return float(scores[pick(evidence, rule)] - left_out[np.arange(len(counts)), rule(evidence, counts)].mean())


def _estimate(
    evidence: Evidence, rule: Rule, seed: int, measure: Callable[[Array, Array, float], Sequence[float]]
) -> tuple[float, float, float]:
    """`measure` takes the counts of the choice and of the baseline, and the choice's score without its luck.

    Under a skew the estimate is the target's. But the skew is itself in doubt, so the interval holds both views.
    """
    views, best = evidence.views(), pick(evidence, rule)
    luck = _luck(views[0], rule, seed)
    found = [
        measure(view.outcomes[best], view.outcomes[0], float((view.scores(view.once)[0, best] - luck).clip(0, 1)))
        for view in views
    ]
    estimates, lows, highs = zip(*found, strict=True)
    return estimates[-1], min(lows), max(highs)


def estimate_gain(evidence: Evidence, seed: int) -> Gain:
    """Of the best adapted candidate over the baseline."""

    def measure(ours: Array, theirs: Array, score: float) -> Sequence[float]:
        gain = score - float(evidence.metric.value(theirs.sum(0)))
        return gain, *difference_interval(evidence.metric, ours, theirs, LEVEL, evidence.errors.shape[1], gain)

    return Gain(*_estimate(evidence, pick_adapted, seed, measure))


def estimate_score(evidence: Evidence, seed: int, rule: Rule = pick_or_keep) -> Score:
    """Of the candidate that the rule picks."""

    def measure(ours: Array, _: Array, score: float) -> Sequence[float]:
        metric, centres = evidence.metric, [score]
        if metric.value is macro_f1:  # It runs low on few shots a class. The correction is too noisy for the estimate.
            centres.append(min(max(score - estimate_bias(metric, ours), 0), 1))
        ends = [end for at in centres for end in score_interval(metric, ours, LEVEL, evidence.errors.shape[1], at)]
        return score, min(ends), max(ends)

    return Score(*_estimate(evidence, rule, seed, measure))
