"""Adapting a head that gives each text one class, from unlabelled target text.

A shift of the domain and a change of the class shares both move a head's predictions, and the predictions alone
cannot tell them apart. So the cautious step only turns the decision boundary, and holds each class's share of the
predictions. The boundary also moves, but only as far as there is evidence that the target's clusters are its classes.
"""

from typing import NamedTuple

import numpy as np

from acclimate._heads.label_free.adjustment import Adjustment, Floats, Texts
from acclimate._heads.label_free.boundary import TEMPERATURE, Target, pseudo_labels
from acclimate._heads.label_free.clusters import Source, follow_clusters, trust_in_clusters
from acclimate._heads.label_free.neighbours import find_neighbours, neighbour_purity
from acclimate._heads.label_free.shares import offsets_for_shares, predicted_shares

_FEWEST_TEXTS, _FEWEST_PER_CLASS = 150, 20
_CAUTIOUS_STEP, _TEXTS_FOR_WHOLE_STEP = 0.4, 500  # On fewer texts, the turn is mostly noise.
_LEAST_PURITY = 0.35
_ROUNDS_WITH_PRIOR = 3


class Adapted(NamedTuple):
    adjustment: Adjustment
    reason: str  # A sentence for the verdict.
    cluster_weight: float = 0.0  # From 0, where the shares were held, to 1.


def _without_prior(target: Target, source: Source | None) -> Adapted:
    step = _CAUTIOUS_STEP * min(1, len(target.logits) / _TEXTS_FOR_WHOLE_STEP)
    turned, logits = target.turn(pseudo_labels(target.logits), step)
    cautious = turned.shifted(offsets_for_shares(logits, predicted_shares(target.logits)))
    held = "Self-training kept each class's share of the predictions, because "
    if source is None:
        return Adapted(cautious, held + "there are no source examples to show that similar texts share a class.")
    if (purity := neighbour_purity(source.texts.states, source.labels)) < _LEAST_PURITY:
        return Adapted(cautious, held + "similar texts in the source often differ in class.")
    neighbours = find_neighbours(target.states)
    if (clustered := follow_clusters(target, source, neighbours)) is None:
        return Adapted(cautious, held + "not every class forms a cluster in the target text.")
    moved = clustered.logits(Texts(target.states, target.logits))
    if not (weight := trust_in_clusters(target, source, neighbours, purity, moved)):
        return Adapted(
            cautious, held + "there is too little sign that the target's clusters place the boundary better."
        )
    head = Adjustment(
        *((1 - weight) * ours + weight * theirs for ours, theirs in zip(cautious, clustered, strict=True))
    )
    reason = "Self-training moved the decision boundary toward the gap between the classes' clusters in the target."
    return Adapted(head, reason, weight)


def _with_prior(target: Target, prior: Floats) -> Adjustment:
    """Known shares fix where the boundary lies, so it may turn further."""
    logits = target.logits
    for _ in range(_ROUNDS_WITH_PRIOR):
        head, logits = target.turn(pseudo_labels(logits + offsets_for_shares(logits, prior, TEMPERATURE)))
    return head


def fewest_texts(classes: int) -> int:
    """With fewer different target texts, the classes cannot be told apart there."""
    return max(_FEWEST_TEXTS, _FEWEST_PER_CLASS * classes)


def distinct(texts: Texts) -> Texts:
    """Copies of a text count once."""
    kept = np.unique(texts.states, axis=0, return_index=True)[1]
    return Texts(texts.states[kept], texts.logits[kept])


def self_train(target: Texts, source: Source | None = None, prior: Floats | None = None) -> Adapted:
    """Without the `source` that the head learned from, the shares of the predictions are always held.

    `prior` is the target's class shares [classes], if the user knows them.
    """
    if prior is None:
        return _without_prior(Target(distinct(target)), source)
    turned = _with_prior(Target(distinct(target)), prior)
    # By Bayes' rule it is the mean probabilities that match a prior, and not the predictions.
    offsets = offsets_for_shares(turned.logits(target), prior, temperature=1)
    return Adapted(turned.shifted(offsets), "Self-training kept to the given class shares.")
