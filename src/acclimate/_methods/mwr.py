"""Meta-Weight Regulator: weigh each source unit by how well its gradient agrees with that of the shots."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate._meta import align
from acclimate._methods.alignment import alignment_setting, loss_parts, pick_path
from acclimate._methods.method import MWR_PAPER, Method
from acclimate._methods.plain import ShotSettings, plan_source, shots_stage
from acclimate._methods.settings import setting
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient
from acclimate._methods.usage import Usage


@dataclass(frozen=True)
class MwrSettings(ShotSettings):
    shot_batch_size: int = setting(8, "shots drawn, class-balanced, for each step's direction", least=1)
    weighting: str = setting("sign", "what a unit's weight follows", choices=("sign", "alignment"))
    uniform_share: float = setting(0.0, "share of the weight that is spread evenly", least=0, most=1)
    shot_weight: float = setting(0.0, "weight of the shots' own loss in each step", least=0)
    alignment: str = alignment_setting()


def regulate(products: Tensor, weighting: str, uniform_share: float) -> Tensor:
    """Eq. 5 from w = 0 gives w_i = α² a_i. Clamp at zero and normalise to sum 1 (Ren et al. 2018), so α cancels.

    With no positive alignment, only the uniform share remains.
    """
    raw = (products > 0).to(products.dtype) if weighting == "sign" else products.clamp(min=0)
    learned = raw / raw.sum().clamp(min=torch.finfo(raw.dtype).tiny)
    return (1 - uniform_share) * learned + uniform_share / len(products)


class MwrStage(Stage):
    settings: MwrSettings
    usage: Usage
    cost = 1.2

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.usage = Usage(context.rows["source"])
        self.path = pick_path(context, self.settings.alignment)

    def step(self, rows: Drawn, step: int) -> Numbers:
        network, settings = self.context.network, self.settings
        # Eq. 1 to 4: the weights start at zero, so θ~ = θ and the direction is the shots' gradient at θ.
        shot_loss, direction = mean_loss_gradient(network, self.context.collate(rows["shots"]))
        batch = self.context.collate(rows["source"])
        source = align(network, loss_parts(network, batch), direction, self.path)
        weights = regulate(source.products, settings.weighting, settings.uniform_share)
        self.usage.add(batch, weights * len(weights))
        # AdamW would move even on a zero gradient.
        skipped = not (settings.uniform_share or settings.shot_weight or weights.any())
        if not skipped:
            gradient = source.gradient(weights)  # Eq. 7
            if settings.shot_weight:
                gradient = {name: value + settings.shot_weight * direction[name] for name, value in gradient.items()}
            self.update(gradient, step)
        return {
            "loss": source.terms @ weights,
            "source_loss": source.terms.mean(),
            "shot_loss": shot_loss,
            "zero_weight_share": (source.products <= 0).float().mean(),
            "skipped_share": float(skipped),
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
    },
)
