"""The mathematics of heads on frozen states, each against another way to get it."""

from dataclasses import replace

import pytest
import torch
import toys
from acclimate._fitting.auto.probe import Probe
from acclimate._fitting.auto.selection import average
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._inference.ensemble import probabilities
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._fitting.validation import plan_job
from acclimate._heads.logistic import calibrate, solve
from acclimate._heads.shares import estimate_shares


def test_a_weighted_head_is_scikit_learn_s():
    torch.manual_seed(0)
    features, weights = torch.randn(300, 5, dtype=torch.float64), 3 * torch.rand(300, dtype=torch.float64)
    tags = (features[:, :3] + torch.randn(300, 3)).argmax(-1)
    ours = functional.linear(features, *solve(features, features.new_zeros(300, 3), tags, 4.0, weights)).softmax(-1)
    theirs = LogisticRegression(C=1 / 4, tol=1e-9).fit(features.numpy(), tags.numpy(), weights.numpy())
    assert ours.numpy() == pytest.approx(theirs.predict_proba(features.numpy()), abs=1e-3)


def test_calibration_finds_the_factor_that_made_the_labels():
    torch.manual_seed(0)
    logits = torch.randn(20_000, 3)
    tags = torch.multinomial((2.5 * logits).softmax(-1), 1)[:, 0]
    assert calibrate(logits, tags, torch.ones(len(tags)))[0] == pytest.approx(2.5, rel=0.03)


@pytest.mark.parametrize("share", [0.15, 0.5, 0.85])
def test_shares_are_recovered_from_the_logits_of_even_classes(share):
    torch.manual_seed(0)
    points = torch.randn(20_000) + torch.where(torch.rand(20_000) < share, 2.0, -2.0)
    exact = torch.stack([2 * points, -2 * points], dim=1)  # The log densities of the two classes, less a constant.
    assert float(estimate_shares(exact, torch.eye(2))[0]) == pytest.approx(0.9 * share + 0.05, abs=0.01)


@pytest.mark.parametrize("task", toys.TASKS)
def test_a_member_gives_its_head_s_logits_and_two_merge_into_their_mean(bert, task):
    inputs = read_inputs({"source": [toys.examples(task, "source", 60)]}, options_by_role({}))
    builder = Builder(plan_job(inputs, "auto", backbone=bert, device="cpu"), inputs)
    spec = NetworkSpec(str(bert), "bi-encoder" if task == "match" else "cross-encoder", "frozen", unit_length=True)
    source = builder.examples["source"]
    probe = Probe(builder.build(spec), {"source": source})
    probe.cross_validate("source")
    offsets, other = torch.arange(float(probe.task.tag_count)), probe.fit([probe.labelled("source")], 30.0)
    first, second = probe.member(probe.source_head, 1.0, 0.5, offsets), probe.member(other, 1.0, 1.0, 0 * offsets)
    expected = 0.5 * probe.logits(probe.source_head, "source") + offsets
    torch.testing.assert_close(first.logits(source), expected, atol=1e-3, rtol=1e-3)
    mean = (0.25 * expected + 0.75 * probe.logits(other, "source")).softmax(-1)
    (merged,) = average([[first], [second]], [0.25, 0.75])
    for members in ([merged], [first, replace(second, weight=3.0)]):
        torch.testing.assert_close(torch.cat(probabilities(members, source)[0]), mean, atol=1e-3, rtol=0)
