"""The papers' updates as they are usually written: differentiate through an inner step. Batches are Acclimate's."""

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import Batch
from acclimate._meta import Vector, call_with, gradient, plain_attention, trainable
from acclimate._methods.msp_da.stage import MspDaStage
from acclimate._methods.mwr import MwrStage, regulate
from acclimate._methods.stage import Drawn


class _Losses(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        return torch.cat([self.network.losses(chunk) for chunk in batch.chunks])


def _weighted(stage: MwrStage, losses: Tensor, slope: Tensor) -> Vector:
    weights = regulate(-slope, stage.settings.weighting, stage.settings.uniform_share)
    return gradient(losses @ weights, trainable(stage.context.network))


def mwr_by_higher(stage: MwrStage, rows: Drawn) -> Vector:
    """The recipe of Ren et al. 2018 for `higher`: a functional copy, a differentiable step, then a real pass."""
    import higher

    context = stage.context
    model, source = _Losses(context.network), context.collate(rows["source"])
    context.network.encoder._modules.pop("pooler", None)  # It is None, which higher cannot copy.
    inner = torch.optim.SGD(trainable(model).values(), lr=1e-3)
    with higher.innerloop_ctx(model, inner) as (copy, optimiser):
        with plain_attention():  # Fused attention has no second derivative.
            losses = copy(source)
        zero = torch.zeros_like(losses, requires_grad=True)
        optimiser.step(losses @ zero)
        (slope,) = torch.autograd.grad(copy(context.collate(rows["shots"])).mean(), zero)
    return _weighted(stage, model(source), slope)


def mwr_unrolled(stage: MwrStage, rows: Drawn) -> Vector:
    """The same with torch.func, and thriftier: it uses the source's one forward pass twice."""
    context = stage.context
    model, theta = _Losses(context.network), trainable(context.network)
    with plain_attention():
        losses = model(context.collate(rows["source"]))
    zero = torch.zeros_like(losses, requires_grad=True)
    inner = gradient(losses @ zero, theta, create_graph=True)
    moved = {name: value - 1e-3 * inner[name] for name, value in theta.items()}
    shot_loss = call_with(context.network, moved, lambda: model(context.collate(rows["shots"])).mean())
    return _weighted(stage, losses, torch.autograd.grad(shot_loss, zero, retain_graph=True)[0])


def msp_da_unrolled(stage: MspDaStage, rows: Drawn) -> tuple[Vector, Vector]:
    """The first-order update of the model, and the exact one of the age and weighting nets."""
    objective, settings = stage.objective, stage.settings
    theta, batch = trainable(objective), stage.context.collate(rows["source"] + rows["target"])
    with plain_attention():
        output = objective.network(batch)
    split = stage.split(batch, output, progress=1)
    weights = objective.weights(stage.pacing, split)
    train = gradient(objective.terms(output, split) @ weights, theta, create_graph=True)
    moved = {
        name: (value.detach() - settings.inner_rate * train[name]).requires_grad_() for name, value in theta.items()
    }
    test_loss = call_with(objective, moved, lambda: objective.meta_test_loss(*stage.hard_batch(batch, split)))
    pacing = {f"pacing {name}": value for name, value in trainable(stage.pacing).items()}
    found = gradient(test_loss, moved | pacing)
    model = {name: train[name].detach() + settings.beta * found[name] for name in theta}
    return model, {name.removeprefix("pacing "): found[name] for name in pacing}
