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


def test_the_nearest_misses_go_unlabelled_as_far_as_the_model_is_in_doubt():
    plain = [1e-4] * 20
    # Two words in doubt for one trigger spare four; one for four spares none.
    assert SPANS.pseudo_labels(words(0.9, 0.2, 0.1, 0.02, 0.01, *plain), 1).tolist() == [1] + [NO_LABEL] * 4 + [0] * 20
    assert SPANS.pseudo_labels(words(*[0.9] * 4, 0.2, *plain), 1).tolist() == [1] * 4 + [0] * 21


def test_triggers_are_held_to_a_share_and_never_raised_to_it():
    logits = words(0.9, 0.8, 0.7, 0.6, 0.5, 0.1, 0.1, 0.1)
    for most, found in ((0.25, 2), (0.75, 5)):
        held = logits + SPANS.hold_labels(logits, most) + SPANS.recall_offsets
        assert (held[:, 1] > held[:, 0] + 1e-5).sum() == found


def test_information_is_the_mutual_information_as_a_share_of_the_entropy():
    probabilities = torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])
    joint = probabilities.numpy() / 3
    mutual = entropy(joint.ravel(), np.outer(joint.sum(1), joint.sum(0)).ravel())
    assert signals.information(probabilities) == pytest.approx(mutual / entropy(joint.sum(0)), abs=1e-6)
