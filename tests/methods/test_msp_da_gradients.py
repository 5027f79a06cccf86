"""MSP-DA's gradients against central differences in float64, through the code that a training step runs.

The oracle below follows the paper's equations with no reversal layer and no alignment.
"""

from dataclasses import replace

import pytest
import torch
import toys
from torch.nn import functional

from acclimate._meta import call_with, dot, gradient, plain_attention, trainable
from acclimate._methods.msp_da.settings import LITERAL

FORMS = {"default": {}, "literal": LITERAL}


class Problem:
    def __init__(self, backbone, task, **settings):
        loop, (*_, self.stage) = toys.set_up(backbone, task, "msp-da", dtype=torch.float64, inner_rate=0.3, **settings)
        loop.begin(self.stage)
        self.objective, self.pacing, rows = self.stage.objective, self.stage.pacing, loop.context.rows
        self.batch = loop.context.collate(rows["source"][:10] + rows["target"][:8])
        split = self.stage.split
        self.stage.split = lambda *args: vars(self).setdefault("split", split(*args))  # Hold the first one fixed.
        self.found = self.gradients()
        assert self.split.hard.any()
        assert (self.split.easy & ~self.split.is_source).any()
        assert self.split.domain_weights.any()

    def gradients(self, **changes):
        self.stage.settings = self.objective.settings = replace(self.objective.settings, **changes)
        torch.manual_seed(1)
        return self.stage.gradients(self.batch, with_pacing=True)

    def meta_train(self, point, weights):
        """(L_ce, L_d) at θ = `point`, under the same dropout as `gradients`."""
        objective, split, units = self.objective, self.split, len(self.split.labels)

        def both():
            output = objective.network(self.batch)
            classes = functional.cross_entropy(output.logits, split.labels, reduction="none")
            layers = objective.domain(output.layers, split.is_source, split.domain_weights)
            return classes @ weights[:units], layers @ weights[units:]

        torch.manual_seed(1)
        with plain_attention():
            return call_with(objective, point, both)

    def losses(self, point, weights):
        """(L_ce, L_d, L_ts(θ~)) at θ = `point`."""
        objective, split, settings = self.objective, self.split, self.stage.settings
        point = {name: value.detach().requires_grad_() for name, value in point.items()}
        classes, domain = self.meta_train(point, weights)
        by_classes, by_domain = gradient(classes, point, retain_graph=True), gradient(domain, point)
        step = {name: by_classes[name] + self.sign(name) * by_domain[name] for name in point}
        moved = {name: point[name] - settings.inner_rate * step[name] for name in point}
        hard, units = self.stage.hard_batch(self.batch, split)
        return classes, domain, call_with(objective, moved, lambda: objective.meta_test_loss(hard, units))

    def sign(self, name):
        return 1.0 if name.startswith("domain.") else -self.stage.settings.domain_weight

    def weights(self, pacing_point=None):
        return call_with(
            self.pacing, pacing_point or {}, lambda: self.objective.weights(self.pacing, self.split)
        ).detach()


def along(point, prefix):
    return {name: torch.randn_like(value) * name.startswith(prefix) for name, value in point.items()}


def slope(function, point, direction, step):
    ahead, behind = (function({n: v + s * direction[n] for n, v in point.items()}) for s in (step, -step))
    return ((ahead - behind) / (2 * step)).item()


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", toys.TASKS)
def test_meta_gradients_equal_finite_differences(bert, task, form, tuning):
    problem = Problem(bert, task, tuning=tuning, **FORMS[form])
    point, theta = trainable(problem.pacing), trainable(problem.objective)
    for part in ("log_age", "f_v", "f_w"):
        direction = along(point, part)
        expected = slope(lambda moved: problem.losses(theta, problem.weights(moved))[2], point, direction, 1e-4)
        assert abs(expected) > 1e-9, part
        assert dot(problem.found.pacing, direction).item() == pytest.approx(expected, rel=1e-3, abs=0), part


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", toys.TASKS)
def test_second_order_update_equals_finite_differences(bert, task, form, tuning):
    problem = Problem(bert, task, tuning=tuning, order=2, **FORMS[form])
    theta, weights, beta = trainable(problem.objective), problem.weights(), problem.stage.settings.beta
    first_order = problem.gradients(order=1).model
    for part in ("network.adapters" if tuning == "adapters" else "network.encoder", "network.head", "domain."):

        def objective(moved, part=part):
            classes, domain, test = problem.losses(moved, weights)
            return classes + problem.sign(part) * domain + beta * test

        direction = along(theta, part)
        expected, found = slope(objective, theta, direction, 1e-6), dot(problem.found.model, direction).item()
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-8), part
        assert dot(first_order, direction).item() != pytest.approx(expected, rel=1e-5, abs=1e-7), f"{part}: first order"


@pytest.mark.parametrize("task", toys.TASKS)
def test_forward_mode_equals_the_reference_through_the_reversal(bert, task):
    problem = Problem(bert, task)
    problem.stage.path = "reference"
    torch.testing.assert_close(problem.gradients().pacing, problem.found.pacing, rtol=1e-8, atol=1e-14)


def test_first_order_is_the_limit_of_a_small_inner_step(bert):
    problem = Problem(bert, "classify")
    first, second = (problem.gradients(order=order, inner_rate=1e-9).model for order in (1, 2))
    torch.testing.assert_close(first, second, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_meta_test_loss_covers_the_hard_source_units_alone(bert, task):
    problem = Problem(bert, task, dropout=False)
    split, found = problem.split, problem.gradients(inner_rate=1e-12).numbers["meta_test_loss"]
    losses = functional.cross_entropy(problem.objective.network(problem.batch).logits, split.labels, reduction="none")
    assert found.item() == pytest.approx((losses[split.hard].sum() / split.is_source.sum()).item())


@pytest.mark.parametrize("task", toys.TASKS)
def test_a_head_step_equals_finite_differences(bert, task):
    problem = Problem(bert, task, dropout=False)
    objective, split, settings = problem.objective, problem.split, problem.stage.settings
    found, theta, head = problem.stage.head_gradients(problem.batch), trainable(objective), "network.head"

    def inner_step(weights):
        point = {name: value.detach().requires_grad_() for name, value in theta.items()}
        step = gradient(problem.meta_train(point, weights)[0], point)
        return {name: settings.inner_rate * step[name] * name.startswith(head) for name in point}

    def test_loss(point, step):
        hard, units = problem.stage.hard_batch(problem.batch, split)
        moved = {name: point[name] - step[name] for name in point}
        return call_with(objective, moved, lambda: objective.meta_test_loss(hard, units))

    point = trainable(problem.pacing)
    for part in ("log_age", "f_v"):
        direction = along(point, part)
        expected = slope(lambda moved: test_loss(theta, inner_step(problem.weights(moved))), point, direction, 1e-4)
        assert abs(expected) > 1e-9, part
        assert dot(found.pacing, direction).item() == pytest.approx(expected, rel=1e-3, abs=0), part
    weights = problem.weights()
    held = inner_step(weights)  # The model's update is of the first order.
    for part in ("network.adapters", head, "domain."):

        def total(moved, part=part):
            classes, domain = problem.meta_train(moved, weights)
            return classes + problem.sign(part) * domain + settings.beta * test_loss(moved, held)

        direction = along(theta, part)
        assert dot(found.model, direction).item() == pytest.approx(slope(total, theta, direction, 1e-6), rel=1e-6), part
