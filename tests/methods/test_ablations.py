"""Each ablation changes what its name says."""

import pytest
import torch
import toys

from acclimate._meta import call_with, dot, gradient, trainable
from acclimate._methods.msp_da.settings import LITERAL
from acclimate._methods.stage import mean_loss_gradient


def begun(bert, method, **settings):
    loop, (stage, *_) = toys.set_up(
        bert, "classify", method, dtype=torch.float64, dropout=False, warmup_steps=0, **settings
    )
    loop.begin(stage)
    return loop.context, stage


def split_of(bert, progress=0.0, **settings):
    """The split, the weights of its units and layers, and the source's losses."""
    context, stage = begun(bert, "msp-da", **LITERAL | settings)
    batch = context.collate(context.rows["source"][:40] + context.rows["target"][:8])
    output = context.network(batch)
    split = stage.split(batch, output, progress)
    losses = stage.objective.terms(output, split)[:48][split.is_source]
    return split, stage.objective.weights(stage.pacing, split).detach().split([48, 2]), losses.detach()


@pytest.mark.parametrize(
    ("settings", "progress", "easy"),
    [
        ({"age": "fixed", "age_quantile": 0.25}, 0.0, 10),
        ({"age": "fixed", "age_quantile": 0.5}, 1.0, 20),
        ({"age": "fixed", "age_quantile": 0.75}, 0.5, 30),
        ({"age": "rising"}, 0.0, 10),
        ({"age": "rising"}, 0.5, 24),
        ({"meta_spl": False}, 1.0, 38),
    ],
)
def test_a_set_age_is_a_percentile_of_the_batch(bert, settings, progress, easy):
    split, _, losses = split_of(bert, progress, **settings)
    assert split.easy[split.is_source].tolist() == (losses < losses.sort().values[easy]).tolist()


def test_the_other_splits_keep_the_sizes_and_weights_of_the_sides(bert):
    found = {scheme: split_of(bert, split=scheme) for scheme in ("age", "random", "reversed")}
    weights = {scheme: units[split.is_source] for scheme, (split, (units, _), _) in found.items()}
    losses = found["age"][2]
    for scheme in ("random", "reversed"):
        torch.testing.assert_close(weights[scheme].sort().values, weights["age"].sort().values)
    assert losses[weights["age"] > 0].max() < losses[weights["age"] == 0].min()
    assert losses[weights["reversed"] > 0].min() > losses[weights["reversed"] == 0].max()
    trained, tested = losses[weights["random"] > 0], losses[weights["random"] == 0]
    assert (trained.max() > tested.min(), trained.min() < tested.max()) == (True, True)


@pytest.mark.parametrize(("scheme", "weights"), [("constant", [3, 3]), ("up", [2, 4]), ("down", [4, 2])])
def test_set_layer_weights(bert, scheme, weights):
    assert (6 * split_of(bert, layer_weights=scheme)[1][1]).tolist() == pytest.approx(weights)


def test_without_meta_spl_nothing_is_weighed_by_a_net(bert):
    split, (units, layers), _ = split_of(bert, 0.5, meta_spl=False)
    assert (40 * units).tolist() == pytest.approx(split.easy.double().tolist())
    assert layers.tolist() == [0.5, 0.5]


def test_without_dann_and_pseudo_labels_the_target_cannot_reach_the_network(bert):
    def update(target, **settings):
        context, stage = begun(bert, "msp-da", **LITERAL | {"layer_weights": "constant"} | settings)
        batch = context.collate(context.rows["source"][:10] + context.rows["target"][target])
        return stage.gradients(batch, with_pacing=False).model["network.adapters.0.down.weight"]

    def reaches(**settings):
        return not torch.allclose(update(slice(8), **settings), update(slice(8, 16), **settings), rtol=0, atol=1e-12)

    assert [reaches(domain_weight=0), reaches(target_weight=0)] == [True, True]
    assert not reaches(domain_weight=0, target_weight=0)


def mwr_problem(bert, **settings):
    context, stage = begun(bert, "mwr", weighting="alignment", inner_rate=0.3, **settings)
    rows = {"source": context.rows["source"][:8], "shots": context.rows["shots"][:6]}
    updates, theta = [], trainable(context.network)
    stage.update = lambda found, *_: updates.append(found)
    stage.generator.manual_seed(5)
    stage.step(rows, 0)
    losses = torch.cat([context.network.losses(chunk) for chunk in context.collate(rows["source"]).chunks])
    each = [gradient(loss, theta, retain_graph=True) for loss in losses]

    def on_shots(point):
        point = {name: value.detach().requires_grad_() for name, value in point.items()}
        batch = context.collate(rows["shots"])
        return call_with(context.network, point, lambda: mean_loss_gradient(context.network, batch)[1])

    return updates[0], theta, each, on_shots


def weighted(gradients, weights):
    return {name: sum(w * found[name] for w, found in zip(weights, gradients, strict=True)) for name in gradients[0]}


@pytest.mark.parametrize("start", ["one", "random"])
def test_mwr_from_other_weights_takes_its_direction_after_their_step(bert, start):
    found, theta, each, on_shots = mwr_problem(bert, start_weights=start)
    first = (torch.ones(8) if start == "one" else torch.rand(8, generator=torch.Generator().manual_seed(5))).double()
    step = weighted(each, first / 8)
    direction = on_shots({name: value - 0.3 * step[name] for name, value in theta.items()})
    products = torch.stack([dot(own, direction) for own in each])
    weights = (first + products / products.abs().mean()).clamp(min=0)
    torch.testing.assert_close(found, weighted(each, weights / weights.sum()))


def test_reptile_s_direction_is_where_steps_on_the_shots_lead(bert):
    found, theta, each, on_shots = mwr_problem(bert, direction="reptile", reptile_steps=3)
    point = theta
    for _ in range(3):
        step = on_shots(point)
        point = {name: value - 0.3 * step[name] for name, value in point.items()}
    weights = torch.stack([dot(own, {name: theta[name] - point[name] for name in theta}) for own in each]).clamp(min=0)
    torch.testing.assert_close(found, weighted(each, weights / weights.sum()))
    torch.testing.assert_close(mwr_problem(bert, direction="reptile", reptile_steps=1)[0], mwr_problem(bert)[0])
