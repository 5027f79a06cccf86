"""Class shares, and offsets on the logits that bring a model's predictions to given shares."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from acclimate._heads.label_free.adjustment import Floats

COUNTING = 0.2  # A temperature at which mean probabilities are nearly counts of predictions, yet have a gradient.
_OFFSET_PENALTY = 1e-3  # A class that no text comes near is not forced onto one.


def predicted_shares(logits: Floats, temperature: float = COUNTING) -> Floats:
    """The mean probability [classes] under `logits` [texts, classes]."""
    return softmax(logits / temperature, axis=1).mean(0)


def offsets_for_shares(logits: Floats, shares: Floats, temperature: float = COUNTING) -> Floats:
    """Return offsets b [classes] such that `predicted_shares(logits + b, temperature)` is near `shares`.

    They minimise the convex T · mean logsumexp((logits + b) / T) − shares · b, whose gradient is the difference.
    """

    def loss(offsets: Floats) -> tuple[float, Floats]:
        moved = logits + offsets
        value = temperature * logsumexp(moved / temperature, axis=1).mean() - shares @ offsets
        gradient = predicted_shares(moved, temperature) - shares
        return value + _OFFSET_PENALTY * offsets @ offsets / 2, gradient + _OFFSET_PENALTY * offsets

    return minimize(loss, np.zeros(len(shares)), jac=True, method="L-BFGS-B", options={"gtol": 1e-4}).x
