"""Weighing sources and rows, on made-up features: a cloud for each class."""

import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from acclimate._heads.trust import Sources, Units


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def cloud(count, classes=(0, 1), *, tags=2, axis=0, spread=0.15):
    """Features and tags. Another `axis` makes another task."""
    own = torch.tensor(classes)[torch.arange(count) % len(classes)]
    return 0.5 * functional.one_hot(own + axis, 12) + spread * torch.randn(count, 12), own, tags


def flipped(part, share):
    features, own, tags = part
    return features, own ^ (torch.rand(len(own)) < share), tags


def units(*parts):
    features, own = (torch.cat([part[at] for part in parts]) for at in (0, 1))
    return Units(features, functional.one_hot(own, parts[0][2]).float(), torch.ones(len(own)), torch.arange(len(own)))


def sources(*parts):
    origins = torch.cat([torch.full_like(part[1], at) for at, part in enumerate(parts)])
    return Sources(units(*parts), origins, len(parts))


def test_twenty_shots_sort_four_sources():
    mixed = sources(flipped(cloud(400), 1), cloud(400, axis=4), flipped(cloud(400), 0.35), cloud(400))
    inverted, unrelated, noisy, clean = findings = mixed.weigh(units(cloud(20))).findings
    assert clean.worth > noisy.worth > 0 > inverted.worth
    assert clean.worth > unrelated.worth > inverted.worth
    assert (clean.weight, inverted.weight) == (1, 0)
    assert unrelated.weight < 0.3
    assert [finding.inverted for finding in findings] == [True, False, False, False]
    assert [finding.noisy for finding in findings] == [False, False, True, False]


def test_flipped_rows_align_least_and_weigh_least():
    wrong = flipped(right := cloud(400), 0.3)
    one, kept = sources(wrong), wrong[1] == right[1]
    trust = one.weigh(units(cloud(20)))
    logits = one.step(trust.weights, trust.shots).held_out
    assert roc_auc_score(kept, one.alignments(logits, one.units.truths)) > 0.97
    assert trust.weights[~kept].mean() < trust.weights[kept].mean() / 2


@pytest.mark.parametrize(
    ("parts", "shots"),
    [
        (lambda: [cloud(300), cloud(300), cloud(60)], lambda: cloud(20)),
        (lambda: [cloud(600, spread=0.4)], lambda: cloud(50)),
        (lambda: [cloud(200), cloud(200, (1,))], lambda: cloud(50)),
        (lambda: [cloud(200, tags=4), cloud(200, (2, 3), tags=4)], lambda: cloud(60, range(4), tags=4)),
        (lambda: [cloud(200), flipped(cloud(200), 1)], lambda: cloud(3)),
        (lambda: [cloud(200), cloud(1), cloud(0)], lambda: cloud(20)),
    ],
    ids=["clean", "hard", "one class", "other classes", "too few shots", "tiny"],
)
def test_what_the_shots_cannot_fault_keeps_its_weight(parts, shots):
    trust = sources(*parts()).weigh(units(shots()))
    assert trust.whole
    assert (trust.weights == 1).all()
    assert all(abs(finding.worth) < 2 for finding in trust.findings)
