"""Moving a head's boundary to midway between clusters of the target, and how far those clusters can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from acclimate._heads.label_free.adjustment import Adjustment, Floats, Integers, Texts
from acclimate._heads.label_free.boundary import Target, pseudo_labels
from acclimate._heads.label_free.neighbours import cluster_purity, separation, vote
from acclimate._heads.label_free.shares import predicted_shares

_ROUNDS = 3
_SMALLEST_CLUSTER = 8
_SUREST, _LEAST_KEPT = 0.1, 0.25  # Of a class's predictions, and of those the share that its cluster must hold.
_LARGEST_GUESS = 0.4  # Of a logit, for two classes whose shares are only estimated. It is less for more.

# Trust rises from nothing at the first value of each signal to full at the second.
_DOUBT_RATIO, _RANKING, _PURITY_MARGIN = (1.5, 2.0), (0.9, 0.95), (-0.2, -0.12)  # Voting makes clusters purer.
_CORRELATION, _APPROACH, _SHARE_RATIO = (0.85, 0.9), (-0.03, 0.0), (0.6, 0.8)
_APART = (0.1, 0.25)


class Source(NamedTuple):
    texts: Texts
    labels: Integers  # [texts]
    held_out: Floats | None = None  # [texts, classes]: logits from heads that did not learn the text.


def _class_centre(logits: Floats, memberships: Floats) -> Floats:
    """The mean [classes] of the classes' mean logits, which does not depend on how common each class is."""
    return ((memberships / memberships.sum(0)).T @ logits).mean(0)


def _has_every_class(clusters: Integers, logits: Floats) -> bool:
    """Whether each class has a cluster, and one that holds some of the head's surest predictions of that class."""
    predicted, sureness = logits.argmax(1), pseudo_labels(logits).max(1)
    for label in range(logits.shape[1]):
        own = predicted == label
        if not own.any() or (clusters == label).sum() < _SMALLEST_CLUSTER:
            return False
        surest = own & (sureness >= np.quantile(sureness[own], 1 - _SUREST))
        if (clusters[surest] == label).mean() < _LEAST_KEPT:
            return False
    return True


def follow_clusters(target: Target, source: Source, neighbours: Integers) -> Adjustment | None:
    """Return the change of the last round in which every class had a cluster, or None if the first had not."""
    classes = target.logits.shape[1]
    in_source = np.eye(classes)[source.labels]
    if not in_source.any(0).all():
        return None
    centre = _class_centre(source.texts.logits, in_source)
    logits, found, limit = target.logits, None, _LARGEST_GUESS / (classes - 1)
    for _ in range(_ROUNDS):
        clusters = vote(pseudo_labels(logits), neighbours)
        if not _has_every_class(clusters.argmax(1), target.logits):
            break
        head, logits = target.turn(clusters)
        boundary = centre - _class_centre(logits, clusters)
        guess = np.log(clusters.mean(0) / in_source.mean(0))  # Bayes' rule, were the clusters' sizes the shares.
        offsets = boundary + np.clip(guess - guess.mean(), -limit, limit)
        found, logits = head.shifted(offsets), logits + offsets
    return found


def _ramp(value: float, limits: tuple[float, float]) -> float:
    return float(np.interp(value, limits, (0, 1)))


def _doubt(logits: Floats) -> float:
    """The share of errors that a calibrated head expects."""
    return max(1 - float(softmax(logits, axis=1).max(1).mean()), 1e-6)


def _ranking(logits: Floats, moved: Floats) -> float:
    """The least AUC of any class, with which `logits` [texts, classes] rank the predictions of `moved`."""
    won = np.eye(moved.shape[1])[moved.argmax(1)]
    return float(roc_auc_score(won, logits, average=None).min()) if won.any(0).all() else 0.0


def trust_in_clusters(target: Target, source: Source, neighbours: Integers, purity: float, moved: Floats) -> float:
    """Return the evidence, from 0 to 1, that the logits [texts, classes] `moved` toward the clusters are the better.

    Either of two kinds will do.

    1. The head ranks the clusters well, yet is far less sure than on held-out source, so its boundary cuts one of them.
       And they are not much purer than the source's classes (`purity`). Purer ones are topics, authors or events.
    2. The clusters lie along the head's own direction, and bring the class shares no further from the source's. And no
       class is predicted much less often than there, since in a lopsided target they may be two halves of one class.

    Neither counts if the target's texts lie among the source's, whose true labels have placed the boundary better.
    """
    clusters = vote(pseudo_labels(target.logits), neighbours)
    logits = target.logits - target.logits.mean(1, keepdims=True)
    doubt = 1 if source.held_out is None else _doubt(logits) / _doubt(source.held_out)
    margin = purity - cluster_purity(clusters.argmax(1), neighbours)
    cuts_a_cluster = (
        _ramp(doubt, _DOUBT_RATIO) * _ramp(_ranking(logits, moved), _RANKING) * _ramp(margin, _PURITY_MARGIN)
    )

    correlation = min(np.corrcoef(*pair)[0, 1] for pair in zip(target.regress(clusters)[1].T, logits.T, strict=True))
    usual, before = np.bincount(source.labels) / len(source.labels), predicted_shares(logits)
    approach = (np.abs(before - usual).sum() - np.abs(predicted_shares(moved) - usual).sum()) / 2
    lies_along = (
        _ramp(correlation, _CORRELATION) * _ramp(approach, _APPROACH) * _ramp((before / usual).min(), _SHARE_RATIO)
    )
    return _ramp(separation(source.texts.states, target.states), _APART) * max(cuts_a_cluster, lies_along)
