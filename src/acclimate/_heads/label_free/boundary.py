"""Turning a head's decision boundary toward pseudo-labels on the target, by one ridge regression."""

import numpy as np
from scipy.special import softmax

from acclimate._heads.label_free.adjustment import Adjustment, Floats, Texts

TEMPERATURE = 0.5  # Of the pseudo-labels.
PENALTY = 0.01  # As a share of the target's total sum of squares, so the scale of the states does not matter.


def pseudo_labels(logits: Floats) -> Floats:
    return softmax(logits / TEMPERATURE, axis=1)


def _spread(logits: Floats) -> float:
    """How much logits [texts, classes] vary with the text. What all classes of a text share changes no prediction."""
    centred = logits - logits.mean(0)
    return max(float((centred - centred.mean(1, keepdims=True)).std()), 1e-9)


class Target:
    """The target's texts, ready for any number of regressions on their states."""

    def __init__(self, texts: Texts) -> None:
        self.states, self.logits = texts
        self._centred = centred = self.states - self.states.mean(0)
        gram = centred.T @ centred
        self._ridge = np.linalg.solve(gram + PENALTY * np.trace(gram) * np.eye(len(gram), dtype=gram.dtype), centred.T)
        self._leverage = np.einsum("tf,ft->t", centred, self._ridge)[:, None]

    def regress(self, labels: Floats) -> tuple[Floats, Floats]:
        """Return the weights [classes, features] that predict the centred `labels` [texts, classes], and each text's
        leave-one-out prediction. New texts will be scored like that, and not like texts that were learned.
        """
        centred = labels - labels.mean(0)
        weight = self._ridge @ centred
        return weight.T, (self._centred @ weight - self._leverage * centred) / (1 - self._leverage)

    def turn(self, labels: Floats, step: float = 1.0) -> tuple[Adjustment, Floats]:
        """Add the regression of `labels` to the head, and return that with its leave-one-out logits [texts, classes].

        `step` is the spread of the change beside that of the logits, which then get back their mean and spread.
        """
        change, left_out = self.regress(labels)
        mean, spread = self.logits.mean(0), _spread(self.logits)
        size = step * spread / _spread(left_out)
        turned = self.logits - mean + size * left_out
        scale = spread / _spread(turned)
        weight = scale * size * change
        return Adjustment(scale, weight, (1 - scale) * mean - weight @ self.states.mean(0)), mean + scale * turned
