"""Meta-Weight Regulator: weigh each source unit by how well its gradient agrees with that of the shots."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate._encoders.batch import Batch, to_device
from acclimate._meta import Vector, align, call_with, gradient, trainable
from acclimate._methods.common.alignment import alignment_setting, loss_parts, pick_path
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.method import MWR_PAPER, Method
from acclimate._methods.plain import ShotSettings, plan_source, shots_stage
from acclimate._methods.settings import setting, tuning_or_frozen
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient


@dataclass(frozen=True)
class MwrSettings(ShotSettings):
    tuning: str = tuning_or_frozen()
    shot_batch_size: int = setting(8, "shots drawn, class-balanced, for each step's direction", least=1)
    weighting: str = setting("sign", "what a unit's weight follows", choices=("sign", "alignment"))
    uniform_share: float = setting(0.0, "share of the weight that is spread evenly", least=0, most=1)
    shot_weight: float = setting(0.0, "weight of the shots' own loss in each step", least=0)
    alignment: str = alignment_setting()
    start_weights: str = setting("zero", "where each batch's weights start", choices=("zero", "one", "random"))
    direction: str = setting("maml", "how the shots give their direction", choices=("maml", "reptile"))
    reptile_steps: int = setting(3, "steps on the shots for that direction", least=1)
    inner_rate: float = setting(1e-2, "α, the size of those steps and of the one from nonzero weights", above=0)
    weigh_sources: bool = setting(True, "with several sources, first thin each by what the shots find it worth")


def regulate(products: Tensor, weighting: str, uniform_share: float) -> Tensor:
    """Eq. 5 from w = 0 gives w_i = α² a_i. Clamp at zero and normalise to sum 1 (Ren et al. 2018), so α cancels.

    With no positive alignment, only the uniform share remains.
    """
    raw = (products > 0).to(products.dtype) if weighting == "sign" else products.clamp(min=0)
    learned = raw / raw.sum().clamp(min=torch.finfo(raw.dtype).tiny)
    return (1 - uniform_share) * learned + uniform_share / len(products)


class MwrStage(Stage):
    settings: MwrSettings
    source_weights: SourceWeights
    cost = 1.2

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.source_weights = SourceWeights(context.rows["source"], context.network.device)
        self.path = pick_path(context, self.settings.alignment)

    def _start_weights(self, batch: Batch) -> Tensor | None:
        """[units], or None for zeros."""
        if self.settings.start_weights == "zero":
            return None
        units = len(batch.labels)
        start = (
            torch.ones(units) if self.settings.start_weights == "one" else torch.rand(units, generator=self.generator)
        )
        return to_device(start, batch.labels.device).to(self.context.network.last_layer.weight.dtype)

    def _moved(self, point: Vector, along: Vector) -> Vector:
        rate = self.settings.inner_rate
        return {name: (value.detach() - rate * along[name]).requires_grad_() for name, value in point.items()}

    def _direction(self, shots: Batch, source: Batch, start: Tensor | None) -> tuple[Tensor, Vector]:
        """The loss on the shots at θ~ (Eq. 1 to 4), and g."""
        network, settings = self.context.network, self.settings
        if start is None and settings.direction == "maml":  # θ~ = θ
            return mean_loss_gradient(network, shots)
        point: Vector = trainable(network)
        if start is not None:
            losses = torch.cat([part() for part in loss_parts(network, source)])
            point = self._moved(point, source.add_up_each(gradient(losses @ start[source.own] / len(start), point)))
        # Reptile's (θ − θ_k) / (kα) is the mean of the gradients on the way, which does not lose digits.
        path = []
        for _ in range(settings.reptile_steps if settings.direction == "reptile" else 1):
            path.append(call_with(network, point, lambda: mean_loss_gradient(network, shots)))
            point = self._moved(point, path[-1][1])
        return path[0][0], {name: torch.stack([found[name] for _, found in path]).mean(0) for name in point}

    def step(self, rows: Drawn, step: int) -> Numbers:
        network, settings = self.context.network, self.settings
        batch = self.context.collate(rows["source"])
        start = self._start_weights(batch)
        shot_loss, direction = self._direction(self.context.collate(rows["shots"]), batch, start)
        source = align(network, loss_parts(network, batch), direction, self.path)
        losses, products = batch.gather(torch.stack([source.terms, source.products], dim=1)).unbind(1)
        if start is not None:  # Eq. 5's own step, α² a, would vanish beside these in float32.
            products = start + products / products.abs().mean().clamp(min=torch.finfo(products.dtype).tiny)
        weights = regulate(products, settings.weighting, settings.uniform_share)
        self.source_weights.add(batch, weights * len(weights))
        found = batch.add_up_each(source.gradient(weights[batch.own]))  # Eq. 7
        if settings.shot_weight:
            found = {name: value + settings.shot_weight * direction[name] for name, value in found.items()}
        skipped = ~weights.any() & (not settings.shot_weight)  # AdamW would move even on a zero gradient.
        self.update(found, step, skipped)
        return {
            "loss": losses @ weights,
            "source_loss": losses.mean(),
            "shot_loss": shot_loss,
            "zero_weight_share": (products <= 0).float().mean(),
            "skipped_share": skipped.float(),
        }


def _recipe(settings: MwrSettings, context: Context) -> list[Stage]:
    warmup, steps, source = plan_source(settings, context)
    streams = {"source": source, "shots": Stream(settings.shot_batch_size, balanced=True)}
    return [warmup, MwrStage("mwr", steps, streams, settings), shots_stage(settings, context)]


MWR = Method(
    summary="Meta-Weight Regulator: train on the source examples whose gradients agree with the few target labels.",
    needs=("source", "shots"),
    settings=MwrSettings,
    recipe=_recipe,
    paper={
        **MWR_PAPER,
        "warmup_steps": 0,
        "shot_batch_size": 100,
        "weighting": "alignment",
        "uniform_share": 0.0,
        "shot_weight": 0.0,
        "shot_epochs": 0,
        "inner_rate": 5e-5,
        "weigh_sources": False,
    },
    any_network=True,
    parallel=True,
    label_sets=True,
)
