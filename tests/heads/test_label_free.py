from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score

from acclimate._heads.label_free import self_training
from acclimate._heads.label_free.adjustment import Texts
from acclimate._heads.label_free.boundary import PENALTY, Target
from acclimate._heads.label_free.clusters import Source
from acclimate._heads.label_free.label_sets import threshold_drop
from acclimate._heads.label_free.neighbours import cluster_purity, neighbour_purity
from acclimate._heads.label_free.shares import offsets_for_shares, predicted_shares
from acclimate._runtime.encoder import Head

WIDTH = 8


class Drawn(NamedTuple):
    states: np.ndarray
    labels: np.ndarray


class Result(NamedTuple):
    head: Head
    reason: str
    cluster_weight: float


def self_train(head, target, source=None, prior=None):
    if source:  # These heads are too simple to overfit, so their logits serve as held-out ones.
        source = Source(Texts(source.states, logits := head.logits(source.states)), source.labels, logits)
    (scale, weight, bias), *rest = self_training.self_train(Texts(target, head.logits(target)), source, prior)
    return Result(Head(scale * head.weight + weight, scale * head.bias + bias), *rest)


def draw(counts, gap=6.0, shift=0.0, seed=0):
    """Two Gaussian classes, `gap` apart along the first feature."""
    labels = np.repeat([0, 1], counts)
    states = np.random.default_rng(seed).normal(size=(len(labels), WIDTH))
    states[:, 0] += gap * (labels - 0.5) + shift
    return Drawn(states, labels)


def fit(source):
    model = LogisticRegression(C=0.01).fit(*source)
    return Head(np.vstack([-model.coef_, model.coef_]) / 2, np.append(-model.intercept_, model.intercept_) / 2)


def accuracy(head, data):
    return (head.logits(data.states).argmax(1) == data.labels).mean()


def test_a_boundary_that_cuts_through_a_cluster_moves_out_of_it():
    source, target = draw([200, 200]), draw([350, 50], shift=2.6, seed=1)
    head, new = fit(source), draw([350, 50], shift=2.6, seed=2)
    adapted = self_train(head, target.states, source)
    assert adapted.cluster_weight > 0.9
    assert accuracy(head, new) < 0.75
    assert accuracy(adapted.head, new) > 0.9


@pytest.mark.parametrize("gap", [2.0, 4.0, 6.0])
@pytest.mark.parametrize("counts", [(270, 30), (300, 0), (15, 285)])
def test_a_lopsided_target_does_no_harm_on_even_classes(gap, counts):
    source, even = draw([200, 200], gap), draw([1000, 1000], gap, seed=2)
    head = fit(source)
    adapted = self_train(head, draw(counts, gap, seed=1).states, source)
    assert accuracy(adapted.head, even) > accuracy(head, even) - 0.02


def test_clusters_of_topics_are_not_followed():
    source, target = draw([200, 200], gap=3.5), draw([200, 200], gap=0.5, seed=1)
    target.states[:, :2] += np.tile([[0.7, 6.0], [-0.7, -6.0]], (200, 1))
    adapted = self_train(fit(source), target.states, source)
    assert adapted.cluster_weight == 0
    assert "too little sign" in adapted.reason


def test_clusters_are_not_followed_in_the_source_s_own_domain():
    source, target = draw([200, 200]), draw([200, 200], seed=1)
    assert self_train(fit(source), target.states, source).cluster_weight == 0
    target.states[:, 1] += 4
    assert self_train(fit(source), target.states, source).cluster_weight == 1


def test_without_a_source_the_boundary_turns_and_the_shares_stay():
    target, new = draw([300, 100], gap=3, seed=1), draw([3000, 1000], gap=3, seed=2)
    head = Head(np.outer([-1, 1], [1, 1, 0, 0, 0, 0, 0, 0]), np.zeros(2))
    adapted = self_train(head, target.states).head
    assert accuracy(adapted, new) > accuracy(head, new) + 0.005
    before, after = (predicted_shares(own.logits(target.states)) for own in (head, adapted))
    np.testing.assert_allclose(after, before, atol=0.01)


def test_the_scale_order_and_copies_of_the_states_do_not_matter():
    head, states = fit(draw([200, 200])), draw([150, 100], seed=1).states
    scaled = self_train(Head(head.weight / 50, head.bias), 50 * np.vstack([states[::-1], states[:40]])).head
    np.testing.assert_allclose(scaled.logits(50 * states), self_train(head, states).head.logits(states), atol=1e-3)


@pytest.mark.parametrize("counts", [(40, 10), (240, 60)])
def test_mean_probabilities_match_a_given_prior(counts):
    states, prior = draw(counts, gap=2, shift=1, seed=1).states, np.array([0.8, 0.2])
    head = self_train(fit(draw([200, 200], gap=2)), states, prior=prior).head
    np.testing.assert_allclose(softmax(head.logits(states), axis=1).mean(0), prior, atol=0.01)


def test_the_regression_and_its_left_out_predictions_equal_scikit_learns():
    states, labels = draw([20, 20])
    weight, left_out = Target(Texts(states, np.zeros((40, 2)))).regress(np.eye(2)[labels])
    centred, wanted = states - states.mean(0), np.eye(2)[labels] - 0.5
    ridge = Ridge(PENALTY * np.square(centred).sum(), fit_intercept=False)
    np.testing.assert_allclose(weight, ridge.fit(centred, wanted).coef_)
    np.testing.assert_allclose(left_out[-1:], ridge.fit(centred[:-1], wanted[:-1]).predict(centred[-1:]))


def test_offsets_reach_the_shares():
    logits, shares = np.random.default_rng(0).normal(size=(300, 4)), np.array([0.6, 0.3, 0.1, 0.0])
    np.testing.assert_allclose(predicted_shares(logits + offsets_for_shares(logits, shares)), shares, atol=0.005)


def test_purity_runs_from_chance_to_one_and_ignores_copies():
    states, labels = draw([150, 50], gap=0)
    assert abs(neighbour_purity(np.tile(states, (12, 1)), np.tile(labels, 12))) < 0.1
    assert neighbour_purity(*draw([150, 50], gap=20)) > 0.9
    assert neighbour_purity(*draw([3, 3])) == 0


def test_cluster_purity_is_cohens_kappa():
    clusters, neighbours = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2]), np.roll(np.arange(9), 1)
    expected = cohen_kappa_score(clusters, clusters[neighbours])
    assert cluster_purity(clusters, neighbours[:, None]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "margin", "drop"), [(2, 2, 0), (6, 2, np.log(3)), (2, 1.5, 0.5), (1, 2, 0), (10, 0.1, 1.5), (0, 2, 0)]
)
def test_the_threshold_falls_for_more_or_weaker_labels_and_never_rises(given, margin, drop):
    def logits(count, value):
        return np.tile(np.where(np.arange(10) < count, value, -4.0), (50, 1))

    assert threshold_drop(logits(2, 2), logits(given, margin)) == pytest.approx(drop)
