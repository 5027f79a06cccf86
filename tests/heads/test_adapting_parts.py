"""The mathematics of the probe, pseudo-labels and the signals, each against another way to get it."""

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from acclimate._heads import signals
from acclimate._heads.logistic import fit_head, logits_of, solve
from acclimate._heads.tagsets import tagset_for
from acclimate._runtime.rows import NO_LABEL
from acclimate._runtime.tasks import build_task

CLASSES, SPANS = (tagset_for(build_task(task, ["a", "b"])) for task in ("classify", "events"))


def three_classes():
    torch.manual_seed(0)
    features = torch.randn(300, 5, dtype=torch.float64)
    return features, (features[:, :3] + torch.randn(300, 3)).argmax(-1)


def test_the_head_is_scikit_learn_s_logistic_regression():
    features, tags = three_classes()
    weight, bias = solve(features, features.new_zeros(300, 3), tags, penalty=4.0)
    theirs = LogisticRegression(C=1 / 4, tol=1e-9).fit(features.numpy(), tags.numpy()).predict_proba(features.numpy())
    assert functional.linear(features, weight, bias).softmax(-1).numpy() == pytest.approx(theirs, abs=1e-3)


def test_the_head_does_not_depend_on_the_features_scale_or_origin():
    features, tags = three_classes()
    moved = torch.cat([100 * features[:, :2] + 7, features[:, 2:] / 10], dim=1)
    logits = [logits_of(fit_head(found, tags, [(2, 1.0), (3, 0.5)], None), found) for found in (features, moved)]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def test_a_class_that_the_model_is_unsure_of_keeps_its_share_of_pseudo_labels():
    logits = torch.tensor([[9.0, 0], [6, 0], [8, 0], [7, 0], [0, 0.1], [0, 0.2]])
    assert CLASSES.pseudo_labels(logits, 0.5).tolist() == [0, NO_LABEL, 0, NO_LABEL, NO_LABEL, 1]


def words(*probabilities):
    """Logits of words with these probabilities of being a trigger."""
    return torch.tensor([[1 - p, p, 0, 0, 0] for p in probabilities]).log()


def test_a_word_is_pseudo_labelled_as_in_a_span_from_a_third_up():
    assert SPANS.pseudo_labels(words(0.9, 0.35, 0.3, 0.01), 0.5).tolist() == [1, 1, 0, 0]


def test_information_is_the_mutual_information_as_a_share_of_the_entropy():
    probabilities = torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])
    joint = probabilities.numpy() / 3
    mutual = entropy(joint.ravel(), np.outer(joint.sum(1), joint.sum(0)).ravel())
    assert signals.information(probabilities) == pytest.approx(mutual / entropy(joint.sum(0)), abs=1e-6)
