"""Choosing by out-of-fold predictions, and the gain that is left once the luck of that choice is taken out.

The correction is bootstrap bias correction (Tsamardinos et al. 2018): choose on each resample of the shots, and
score that choice on the shots that the resample left out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate._evaluation.metrics import Array, Metric

LEVEL = 0.9
FEWEST_JUDGED = 6
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100
_TIE = 1e-9


class Evidence(NamedTuple):
    """Of some candidates on the same examples, each already multiplied by its example's weight."""

    metric: Metric
    outcomes: Array  # [candidates, examples, the metric's counts]
    errors: Array  # [candidates, examples]: the squared error of the probabilities.

    def scores(self, counts: Array) -> Array:
        """[draws, candidates], with each example taken `counts` [draws, examples] times."""
        return self.metric.value(np.einsum("de,cek->dck", counts, self.outcomes, optimize=True))


class Gain(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def outcome(self) -> str:
        return "helped" if self.low > 0 else "hurt" if self.high < 0 else "unclear"

    def to_json(self) -> dict[str, Any]:
        return {"gain": self.estimate, "interval": [self.low, self.high], "level": LEVEL}


def pick_adapted(evidence: Evidence, counts: Array) -> NDArray[np.intp]:
    """For each draw, the candidate after the first, the baseline, with the least squared error.

    On a few shots that tells candidates apart far better than their scores do. But one that scores below the
    baseline is taken only if all do.
    """
    scores, errors = evidence.scores(counts), counts @ evidence.errors[1:].T
    behind = scores[:, 1:] < scores[:, :1] - _TIE
    return 1 + np.where(behind & ~behind.all(1, keepdims=True), np.inf, errors).argmin(1)


def pick(evidence: Evidence) -> int:
    """The best adapted candidate, or 0 if the baseline scores higher, or as high with no more error."""
    once = np.ones((1, evidence.errors.shape[1]))
    best = int(pick_adapted(evidence, once)[0])
    scores, errors = evidence.scores(once)[0], evidence.errors.sum(1)
    lead = scores[best] - scores[0]
    return best if lead > _TIE or (lead > -_TIE and errors[best] < errors[0]) else 0


def estimate_gain(evidence: Evidence, seed: int) -> Gain:
    """Of the best adapted candidate over the baseline. Whole examples are resampled, never their words."""
    rng, size = np.random.default_rng(seed), evidence.errors.shape[1]
    found = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        counts = rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES_AT_ONCE).astype(float)
        counts = counts[(counts == 0).any(1)]
        left_out = evidence.scores((counts == 0).astype(float))
        found.append(left_out[np.arange(len(counts)), pick_adapted(evidence, counts)] - left_out[:, 0])
    gains = np.concatenate(found)
    estimate, (low, high) = float(gains.mean()), np.quantile(gains, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    # Resampling cannot show a kind of example that the shots lack, and one this common may well be lacking.
    unseen = -np.log(1 - LEVEL) / size
    return Gain(estimate, float(max(min(low, estimate - unseen), -1)), float(min(max(high, estimate + unseen), 1)))
