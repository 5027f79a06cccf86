"""Domain classifiers behind gradient reversal: DANN on the final features, and ADC, which is DANN with the shots."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import Batch, to_device
from acclimate._heads.tags import unit_losses
from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.method import MSP_DA_PAPER, MWR_PAPER, Method
from acclimate._methods.plain import plan_source, recipe_with_target
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Drawn, LossStage, Stage, Stream
from acclimate._runtime.rows import NO_LABEL


@dataclass(frozen=True)
class AdversarialSettings(Settings):
    target_batch_size: int = setting(8, "target rows in a step", least=1)
    domain_weight: float = setting(0.1, "strength of the reversed gradient of the domain heads", least=0)


def join_domains(context: Context, rows: Drawn) -> tuple[Batch, Tensor]:
    """One batch of a step's source rows and its others, and which units [units] are the source's."""
    others = [row for role, drawn in rows.items() if role != "source" for row in drawn]
    batch = context.collate(rows["source"] + others)
    flags = [at < len(rows["source"]) for at, row in zip(batch.order, batch.rows, strict=True) for _ in row.labels]
    return batch, to_device(flags, batch.labels.device)


def mean_shares(chosen: Tensor) -> Tensor:
    """Weights [units] that average over the `chosen` units."""
    return chosen / chosen.sum().clamp(min=1)


def domain_shares(is_source: Tensor) -> Tensor:
    """Weights [units] that give each domain half."""
    return (mean_shares(is_source) + mean_shares(~is_source)) / 2


@dataclass(frozen=True)
class DannSettings(Settings):
    target_batch_size: int = setting(8, "target rows, or shots, in a step", least=1)
    domain_weight: float | None = setting(None, "strength of the reversed gradient; auto: by task", least=0)


class DannStage(LossStage):
    """The task loss on whatever has labels, each domain counting the same, plus the domain loss."""

    settings: DannSettings

    def build_helpers(self) -> dict[str, nn.Module]:
        self.heads = DomainHeads(1, self.context.network.feature_count)
        return {"domain_heads": self.heads}

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        network = self.context.network
        batch, is_source = join_domains(self.context, rows)
        features = torch.cat([network.features(chunk) for chunk in batch.chunks])
        shares = domain_shares(is_source).to(features)
        labelled = shares * (batch.labels != NO_LABEL)
        task_loss = unit_losses(network.head(features), batch.labels) @ labelled / labelled.sum()
        strength = self.settings.domain_weight
        strength = self.context.defaults.reversal_strength if strength is None else strength
        (domain_loss,) = self.heads(scale_gradient(features, -strength)[None], is_source, shares)
        return {"loss": task_loss + domain_loss, "task_loss": task_loss, "domain_loss": domain_loss}


def _adc(settings: DannSettings, context: Context) -> list[Stage]:
    warmup, steps, source = plan_source(settings, context)
    streams = {"source": source, "shots": Stream(settings.target_batch_size, balanced=True)}
    return [warmup, DannStage("adc", steps, streams, settings)]


ADVERSARIAL_PAPER = {**MSP_DA_PAPER, "batch_size": 80, "target_batch_size": 20, "domain_weight": 1.0}
DANN = Method(
    summary="Domain-adversarial training: make the final features of source and target hard to tell apart.",
    needs=("source", "target"),
    settings=DannSettings,
    recipe=recipe_with_target(DannStage, "dann"),
    paper={**ADVERSARIAL_PAPER, "tuning": "full"},
    any_network=True,
)
ADC = Method(
    summary="Adversarial Domain Confusion: train on the source and the shots, and make their features alike.",
    needs=("source", "shots"),
    settings=DannSettings,
    recipe=_adc,
    paper={**MWR_PAPER, "warmup_steps": 0, "target_batch_size": 64},
    any_network=True,
)
