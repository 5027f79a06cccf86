"""Nearest neighbours: whether they share a class, and the clusters that they form."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from acclimate._heads.label_free.adjustment import Floats, Integers

NEIGHBOURS = 10
_MOST_SOURCE = 2000  # Purity grows with the density of the texts, so a larger source is thinned.
_VOTES = 10
_OWN_VOTE = 0.2
_SHARPENING = 1.5


def find_neighbours(states: Floats) -> Integers:
    """The nearest others [texts, NEIGHBOURS], by the cosine of the centred `states` [texts, features]."""
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(states - states.mean(0))
    return search.kneighbors(return_distance=False)


def neighbour_purity(states: Floats, labels: Integers) -> float:
    """How far a text's neighbours share its class: 0 at chance, 1 if all do. Each class counts the same.

    A copy of a text shares its class trivially, so copies count once.
    """
    kept = np.unique(states, axis=0, return_index=True)[1]
    kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), _MOST_SOURCE)).astype(int)]
    _, labels, counts = np.unique(labels[kept], return_inverse=True, return_counts=True)
    if len(kept) <= NEIGHBOURS or len(counts) < 2:
        return 0.0
    same = (labels[find_neighbours(states[kept])] == labels[:, None]).mean(1)
    chance = counts / len(kept)
    return float(np.mean((np.bincount(labels, same) / counts - chance) / (1 - chance)))


def cluster_purity(clusters: Integers, neighbours: Integers) -> float:
    """Cohen's kappa between each text's cluster [texts] and its neighbours'. There must be two clusters or more."""
    chance = np.square(np.bincount(clusters) / len(clusters)).sum()
    return float(((clusters[neighbours] == clusters[:, None]).mean() - chance) / (1 - chance))


def separation(first: Floats, second: Floats) -> float:
    """How far two sets of states [texts, features] lie apart: 0 if they are mixed, and 1 if they never meet."""
    count = min(len(first), len(second))
    both = np.vstack([own[np.linspace(0, len(own) - 1, count).astype(int)] for own in (first, second)])
    return cluster_purity(np.repeat([0, 1], count), find_neighbours(both))


def vote(probabilities: Floats, neighbours: Integers) -> Floats:
    """Return [texts, classes] after repeated, sharpened votes of each text's neighbours.

    A class survives only where its texts lie together. Scattered predictions go to the class around them.
    """
    for _ in range(_VOTES):
        mixed = _OWN_VOTE * probabilities + (1 - _OWN_VOTE) * probabilities[neighbours].mean(1)
        probabilities = mixed**_SHARPENING
        probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities
