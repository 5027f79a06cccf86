import pytest
import torch
import toys
from safetensors.torch import save

from acclimate._meta import call_with, gradient, plain_attention, trainable
from acclimate._methods.mwr import regulate
from acclimate._methods.stage import mean_loss_gradient

LITERAL = {"weighting": "alignment", "uniform_share": 0, "shot_weight": 0}


def begun(bert, task, **settings):
    loop, (stage, *_) = toys.set_up(bert, task, "mwr", dtype=torch.float64, dropout=False, warmup_steps=0, **settings)
    loop.begin(stage)
    return loop.context, stage


def update_of(stage, rows):
    updates = []
    stage.update = lambda found, step, skip: updates.append(found)
    stage.step(rows, 0)
    return updates[0]


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_literal_step_equals_the_paper_s_equations_unrolled(bert, task):
    context, stage = begun(bert, task, **LITERAL)
    rows = {"source": context.rows["source"][:8], "shots": context.rows["shots"][:6]}
    network, theta, rate = context.network, trainable(context.network), 0.1

    def losses(role):
        return torch.cat([network.losses(chunk) for chunk in context.collate(rows[role]).chunks])

    with plain_attention():
        source = losses("source")
    zero = torch.zeros_like(source, requires_grad=True)
    inner = gradient(source @ zero, theta, create_graph=True)
    moved = {name: theta[name] - rate * inner[name] for name in theta}  # Eq. 3
    (slope,) = torch.autograd.grad(call_with(network, moved, lambda: losses("shots")).sum(), zero)  # Eq. 4
    weights = (-rate * slope).clamp(min=0)  # Eq. 5
    assert 0 < weights.count_nonzero() < len(weights)
    torch.testing.assert_close(update_of(stage, rows), gradient(losses("source") @ weights / weights.sum(), theta))


@pytest.mark.parametrize("task", toys.TASKS)
def test_uniform_weights_are_plain_training(bert, task):
    context, stage = begun(bert, task, uniform_share=1, shot_weight=0)
    rows = {"source": context.rows["source"][:8], "shots": context.rows["shots"][:6]}
    expected = mean_loss_gradient(context.network, context.collate(rows["source"]))[1]
    torch.testing.assert_close(update_of(stage, rows), expected)


def test_a_step_with_no_weight_moves_nothing_and_is_counted(bert):
    context, stage = begun(bert, "classify", **LITERAL)
    row = context.rows["source"][0]
    flipped = type(row)(row.views, row.example, (1 - row.labels[0],))
    before = save(trainable(context.network))
    numbers = stage.step({"source": [flipped, flipped], "shots": [row]}, 0)
    assert (numbers["skipped_share"], numbers["zero_weight_share"]) == (1, 1)
    assert save(trainable(context.network)) == before
    assert stage.step({"source": [row, flipped], "shots": [row]}, 0)["zero_weight_share"] == 0.5
    assert save(trainable(context.network)) != before


def test_weights():
    products = torch.tensor([3.0, -2.0, 1.0, 0.0])
    assert regulate(products, "alignment", 0).tolist() == [0.75, 0, 0.25, 0]
    assert regulate(products, "sign", 0).tolist() == [0.5, 0, 0.5, 0]
    assert regulate(products, "sign", 0.5).tolist() == [0.375, 0.125, 0.375, 0.125]
    assert regulate(-products.abs(), "alignment", 0).tolist() == [0, 0, 0, 0]
