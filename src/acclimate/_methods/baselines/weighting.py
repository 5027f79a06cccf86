"""A domain classifier at each layer, and a fixed rule that weighs the source's units: five of MSP-DA's baselines."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import Batch, to_device
from acclimate._heads.logistic import fit_head, logits_of
from acclimate._heads.tags import unit_losses
from acclimate._methods.baselines.adversarial import (
    ADVERSARIAL_PAPER,
    AdversarialSettings,
    domain_shares,
    join_domains,
    mean_shares,
)
from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import setting
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, LossStage

_Settings = TypeVar("_Settings", bound=AdversarialSettings)
_DOMAIN_SAMPLE = 256


class UniformStage(LossStage):
    settings: AdversarialSettings
    source_weights: SourceWeights

    def build_helpers(self) -> dict[str, nn.Module]:
        network = self.context.transformer
        self.source_weights = SourceWeights(self.context.rows["source"], network.device)
        self.heads = DomainHeads(network.layer_count, network.layer_width)
        return {"domain_heads": self.heads}

    def weigh(self, losses: Tensor, batch: Batch, step: int) -> Tensor:
        """Weights [units] from the losses [units]. Those of the target's units are not used."""
        return torch.ones_like(losses)

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        batch, is_source = join_domains(self.context, rows)
        logits, layers = self.context.transformer(batch)
        losses, shares = unit_losses(logits, batch.labels), mean_shares(is_source).to(logits)
        weights = self.weigh(losses, batch, step)
        self.source_weights.add(batch, weights)
        reversed_layers = scale_gradient(layers, -self.settings.domain_weight)
        domain_loss = self.heads(reversed_layers, is_source, domain_shares(is_source).to(logits)).mean()
        return {
            "loss": (weights * losses) @ shares + domain_loss,
            "source_loss": losses @ shares,
            "domain_loss": domain_loss,
            "mean_weight": weights @ shares,
        }


@dataclass(frozen=True)
class FocalSettings(AdversarialSettings):
    gamma: float = setting(2.0, "γ in the weight (1 − p)^γ", least=0)


class FocalStage(UniformStage):
    settings: FocalSettings

    def weigh(self, losses: Tensor, batch: Batch, step: int) -> Tensor:
        """(1 − p)^γ, which is part of the loss and has a gradient (Lin et al. 2017). Below γ = 1 it is steep at 0."""
        return (-torch.expm1(-losses)).clamp(min=1e-12) ** self.settings.gamma


@dataclass(frozen=True)
class ClassBalancedSettings(AdversarialSettings):
    overlap: float = setting(0.9999, "b in the weight (1 − b) / (1 − b^n)", least=0, most=0.9999999)


class ClassBalancedStage(UniformStage):
    settings: ClassBalancedSettings

    def setup(self, context: Context) -> None:
        """(1 − b) / (1 − b^n) for a class of n units (Cui et al. 2019), scaled to a mean of 1 over the source."""
        super().setup(context)
        groups, overlap = torch.tensor(context.task.tag_groups), self.settings.overlap
        counts = torch.bincount(groups, context.tagset.count_tags(context.tags("source")).double())
        weights = (1 - overlap) / (1 - overlap ** counts.clamp(min=1))
        self._by_tag = (weights * counts.sum() / (weights @ counts))[groups].to(context.network.last_layer.weight)

    def weigh(self, losses: Tensor, batch: Batch, step: int) -> Tensor:
        return self._by_tag[batch.labels]


@dataclass(frozen=True)
class SplSettings(AdversarialSettings):
    first_age: float = setting(1.0, "λ at the first step: units with a higher loss are left out", above=0)
    last_age: float = setting(8.0, "λ at the last step; it grows by one factor at each", above=0)


class SplStage(UniformStage):
    settings: SplSettings

    def weigh(self, losses: Tensor, batch: Batch, step: int) -> Tensor:
        """MSP-DA's Eq. 1."""
        first, last = self.settings.first_age, self.settings.last_age
        return (losses < first * (last / first) ** (step / max(1, self.steps - 1))).to(losses)


@dataclass(frozen=True)
class DomClsSettings(AdversarialSettings):
    penalty: float = setting(30.0, "on the domain classifier's weights; a higher one evens the weights out", above=0)


class DomClsStage(UniformStage):
    settings: DomClsSettings

    def setup(self, context: Context) -> None:
        """Each source unit's probability of being the target's, scaled to a mean of 1."""
        super().setup(context)
        network, source = context.network, context.rows["source"]
        ours, theirs = (context.encoder.features(rows) for rows in (source, context.sample("target", _DOMAIN_SAMPLE)))
        features = torch.cat([ours[torch.randperm(len(ours))[: len(theirs)]], theirs])
        is_target = (torch.arange(len(features)) >= len(features) - len(theirs)).long()
        blocks = [(network.feature_count, 1.0)]
        head = fit_head(features, is_target, blocks, self.settings.penalty)
        chances = logits_of(head, ours).softmax(-1)[:, 1]
        by_row = (chances / chances.mean()).split([len(row.labels) for row in source])
        self._weights = {id(row): weights for row, weights in zip(source, by_row, strict=True)}

    def work(self, context: Context) -> float:
        embedded = context.tokens("source", len(context.rows["source"])) + context.tokens("target", _DOMAIN_SAMPLE)
        return super().work(context) + FORWARD_COST * embedded

    def weigh(self, losses: Tensor, batch: Batch, step: int) -> Tensor:
        weights = [self._weights.get(id(row), torch.ones(len(row.labels))) for row in batch.rows]
        return to_device(torch.cat(weights), losses.device).to(losses.dtype)


def _method(name: str, summary: str, stage: type[UniformStage], kind: type[_Settings]) -> Method[_Settings]:
    paper = {**ADVERSARIAL_PAPER, "tuning": "adapters", "adapter_size": 96}
    return Method(summary, ("source", "target"), kind, recipe_with_target(stage, name), paper)


UNIFORM = _method(
    "uniform", "A domain classifier at each layer, behind gradient reversal.", UniformStage, AdversarialSettings
)
FOCAL = _method("focal", "uniform, with less weight on what is already classified well.", FocalStage, FocalSettings)
CLASS_BALANCED = _method(
    "class-balanced", "uniform, with more weight on rare classes.", ClassBalancedStage, ClassBalancedSettings
)
SPL = _method("spl", "uniform, on the examples whose loss is below a growing age.", SplStage, SplSettings)
DOMCLS = _method(
    "domcls", "uniform, with more weight on the source examples that look like the target.", DomClsStage, DomClsSettings
)
