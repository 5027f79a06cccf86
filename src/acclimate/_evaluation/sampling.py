"""Whether the shots can be a random sample of the target, by what one model makes of both."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from acclimate._evaluation.groups import Groups, sum_by_group
from acclimate._evaluation.metrics import Array

_FALSE_ALARMS = 0.01
_FEWEST_OF_A_CLASS = 5  # On average, to tell what the model makes of each class.
_LEAST_SHARE = 0.01  # Of its share of the shots, so that no class's evidence is dropped.


def find_skew(shots: Array, classes: Groups, target: Array) -> Array | None:
    """[shots]: weights that give each class its share of the target, unless the shots may well have that already.

    `shots` and `target` are the model's probabilities [examples, labels]. The shares are those that mix its means
    for each class of shots into its mean on the target (Lipton et al. 2018).
    """
    _, places, counts = np.unique(classes, return_inverse=True, return_counts=True)
    if len(counts) < 2 or counts.mean() < _FEWEST_OF_A_CLASS:
        return None
    error = np.vstack([shots, target]).std(0) * (1 / len(shots) + 1 / len(target)) ** 0.5
    tests = shots.shape[1] if shots.shape[1] > 2 else 1  # Of two probabilities, one gives the other.
    if (abs(shots.mean(0) - target.mean(0)) <= ndtri(1 - _FALSE_ALARMS / 2 / tests) * error + 1e-6).all():
        return None
    shares = nnls(sum_by_group(shots, classes).T / counts, target.mean(0))[0]
    shares = np.maximum(shares, _LEAST_SHARE * counts / counts.sum())
    return (shares / shares.sum() * len(shots) / counts)[places]
