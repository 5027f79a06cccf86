"""The score from which predictions are right at a given rate, by what held-out examples show.

Each score that was held out is tried as the threshold, with a Clopper-Pearson lower bound on the precision above it
(Geifman and El-Yaniv 2017). Weighted examples count as their effective number (Korn and Graubard 1998).
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from acclimate._evaluation.metrics import Array

RISK = 0.1  # That the predictions above the threshold fall short of the rate.
_RISK_AFTER_AN_ERROR = RISK / 2  # Each error that is allowed is one more chance of a lucky run.
_MOST_GROWTH = 10  # Of the evidence. A trend is not followed further.


class HeldOut(NamedTuple):
    """Predictions for examples that the model had not trained on: [examples] each."""

    scores: Array
    right: Array  # 1 or 0.
    weights: Array


def fewest_examples(precision: float) -> int:
    """That support the rate, if none of them is an error."""
    return math.ceil(math.log(RISK) / math.log(precision))


def _above_each_score(held_out: HeldOut) -> tuple[Array, Array, Array]:
    """The distinct scores from the highest down, with the effective number right and wrong at each or above."""
    scores, right, weights = (column[np.argsort(-held_out.scores)] for column in held_out)
    worth = weights.cumsum() / (weights**2).cumsum()
    last = np.append(scores[1:] < scores[:-1], True)
    return scores[last], ((weights * right).cumsum() * worth)[last], ((weights * (1 - right)).cumsum() * worth)[last]


def _supported(right: Array, wrong: Array, precision: float) -> NDArray[np.bool_]:
    risk = np.where(wrong > 0, _RISK_AFTER_AN_ERROR, RISK)
    return (right > 0) & (betaincinv(right, wrong + 1, risk) >= precision)


def find_threshold(held_out: HeldOut, precision: float) -> float | None:
    """The lowest score that the evidence supports, if it supports any."""
    scores, right, wrong = _above_each_score(held_out)
    supported = scores[_supported(right, wrong, precision)]
    return float(supported[-1]) if len(supported) else None


def count_missing(held_out: HeldOut, precision: float) -> int | None:
    """How many more examples like these would support the rate. None if too few of the surest reach it."""
    _, right, wrong = _above_each_score(held_out)
    size = len(held_out.scores)
    more = range(_MOST_GROWTH * max(size, fewest_examples(precision)))

    def suffice(added: int) -> bool:
        return bool(_supported(right * (1 + added / size), wrong * (1 + added / size), precision).any())

    return found if (found := bisect_left(more, True, key=suffice)) < len(more) else None
