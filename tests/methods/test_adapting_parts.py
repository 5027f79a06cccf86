"""The mathematics of the probe, self-training, masked words and the signals, each against another way to get it."""

import numpy as np
import pytest
import torch
import toys
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

import acclimate
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._encoders.passes import map_units
from acclimate._fitting import influence
from acclimate._fitting.auto import signals
from acclimate._heads.logistic import fit_change, solve
from acclimate._methods.common.masking import mask_rows
from acclimate._runtime.predictor import Member
from acclimate._runtime.rows import NO_LABEL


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
    blocks, offsets = [(2, 1.0), (3, 0.5)], features.new_zeros(300, 3)
    logits = [functional.linear(found, *fit_change(found, offsets, tags, blocks, None)) for found in (features, moved)]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def test_a_class_that_the_model_is_unsure_of_keeps_its_share_of_pseudo_labels(bert):
    task = toys.set_up(bert, "classify", "source-only")[0].context.task
    logits = torch.tensor([[9.0, 0], [6, 0], [8, 0], [7, 0], [0, 0.1], [0, 0.2]])
    assert task.pseudo_labels(logits, 0.5).tolist() == [0, NO_LABEL, 0, NO_LABEL, NO_LABEL, 1]


def words(*probabilities):
    """Logits of words with these probabilities of being a trigger."""
    return torch.tensor([[1 - p, p, 0, 0, 0] for p in probabilities]).log()


def test_the_nearest_misses_go_unlabelled_as_far_as_the_model_is_in_doubt(bert):
    task, plain = toys.set_up(bert, "events", "source-only")[0].context.task, [1e-4] * 20
    # Two words in doubt for one trigger spare four; one for four spares none.
    assert task.pseudo_labels(words(0.9, 0.2, 0.1, 0.02, 0.01, *plain), 1).tolist() == [1] + [NO_LABEL] * 4 + [0] * 20
    assert task.pseudo_labels(words(*[0.9] * 4, 0.2, *plain), 1).tolist() == [1] * 4 + [0] * 21


def test_triggers_are_held_to_a_share_and_never_raised_to_it(bert):
    task = toys.set_up(bert, "events", "source-only")[0].context.task
    logits = words(0.9, 0.8, 0.7, 0.6, 0.5, 0.1, 0.1, 0.1)
    for most, found in ((0.25, 2), (0.75, 5)):
        held = logits + task.hold_labels(logits, most) + torch.tensor(task.logit_offset)
        assert (held[:, 1] > held[:, 0] + 1e-5).sum() == found


def test_masking_hides_its_share_and_spares_special_tokens(bert):
    context = toys.set_up(bert, "match", "source-only")[0].context
    rows = context.rows["source"]
    plain, masked = (
        torch.tensor([token for row in some for token in row.views[0].ids])
        for some in (rows, mask_rows(rows, context.task, 0.3, torch.Generator()))
    )
    words, hidden = plain > 3, plain != masked
    assert masked[hidden].unique().tolist() == [context.task.blank_id]
    assert not hidden[~words].any()
    assert hidden[words].float().mean() == pytest.approx(0.3, abs=0.08)


def test_target_mlm_learns_the_hidden_words_and_they_reach_the_adapters(bert):
    def run(weight):
        settings = {"warmup_steps": 0, "max_steps": 40, "learning_rate": 0.01, "word_weight": weight}
        source, target = toys.examples("classify", "source", 20), ["our server log was the build cache"] * 8
        model = acclimate.fit(source, target=target, method="target-mlm", backbone=bert, settings=settings)
        return model.history[-1]["word_loss"], model.predict(target[:1])

    (learned, ours), (unlearned, theirs) = run(1), run(0)
    assert learned < unlearned / 2
    assert ours != theirs


def test_information_is_the_mutual_information_as_a_share_of_the_entropy():
    probabilities = torch.tensor([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])
    joint = probabilities.numpy() / 3
    mutual = entropy(joint.ravel(), np.outer(joint.sum(1), joint.sum(0)).ravel())
    assert signals.information(probabilities) == pytest.approx(mutual / entropy(joint.sum(0)), abs=1e-6)


def test_alignment_is_the_cosine_of_gradients_for_a_new_head(bert):
    context = toys.set_up(bert, "classify", "source-only", dropout=False)[0].context
    network, task = context.network, context.task
    member = Member(network, task, "", None, task.logit_offset)
    source, shots = (read_examples(toys.examples("classify", side, 10), ReadOptions()) for side in ("source", "target"))

    def gradients(examples):
        rows = task.encode(examples)
        features = map_units(network, task, rows, network.features)
        head = torch.zeros(2, features.shape[1], requires_grad=True)
        logits, tags = (features - features.mean(0)) @ head.T, torch.tensor([row.labels[0] for row in rows])
        losses = functional.cross_entropy(logits, tags, reduction="none")
        return torch.stack([torch.autograd.grad(loss, head, retain_graph=True)[0].flatten() for loss in losses])

    found = influence.align_source(member, source, source, influence.target_direction(member, shots))
    torch.testing.assert_close(found, functional.cosine_similarity(gradients(source), gradients(shots).sum(0)[None]))
