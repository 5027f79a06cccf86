"""The closed forms for a linear head, against autograd and a loop over the units."""

import pytest
import torch
from torch.nn import functional

from acclimate._heads import alignment


@pytest.fixture
def units():
    torch.manual_seed(0)
    truths = functional.one_hot(torch.arange(12) % 3).double()
    return 3 * torch.randn(12, 5).double(), truths, torch.rand(12).double() * (torch.arange(12) != 4)


def test_the_step_minimises_the_weighted_loss(units):
    features, truths, weights = units
    direction = alignment.newton_step(*units).direction.requires_grad_()
    errors = (features @ direction[:-1] + direction[-1] - truths).square().sum(1)
    penalty = (
        alignment._PENALTY * direction[:-1].square().sum() + alignment._BIAS_PENALTY * direction[-1].square().sum()
    )
    (gradient,) = torch.autograd.grad(errors @ weights + penalty, direction)
    assert gradient.abs().max() < 1e-9


def test_held_out_logits_are_those_of_a_step_without_the_unit(units):
    features, truths, weights = units
    steps = (alignment.newton_step(features, truths, weights * (torch.arange(12) != at)) for at in range(12))
    expected = torch.stack([step.logits(own) for step, own in zip(steps, features, strict=True)])
    torch.testing.assert_close(alignment.newton_step(*units).held_out, expected)


def test_the_slope_is_how_fast_the_loss_falls_along_a_step(units):
    features, truths, weights = units
    logits, shares = features[:, :3], weights @ truths / weights.sum()

    def fall(along):
        losses = [
            functional.cross_entropy(shares.log() + size * along, truths, reduction="none") @ weights
            for size in (-1e-5, 1e-5)
        ]
        return float(losses[0] - losses[1])

    assert alignment.slope(logits, truths, weights) == pytest.approx(fall(logits) / fall(truths), rel=1e-5)
    assert alignment.cosine(5 - 2 * truths, truths, weights) == pytest.approx(-1)
