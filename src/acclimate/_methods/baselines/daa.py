"""Domain-specific Adapter-based Adaptation (Ngo, Phung and Nguyen 2021).

The network's own adapters are the joint stack. The source's and the target's private stacks exist only in training.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import View
from acclimate._encoders.layers import HIDDEN, feed_forward
from acclimate._encoders.transformer import Pass
from acclimate._heads.tags import unit_losses
from acclimate._meta import gradient, trainable
from acclimate._methods.baselines.adversarial import (
    ADVERSARIAL_PAPER,
    AdversarialSettings,
    domain_shares,
    join_domains,
    mean_shares,
)
from acclimate._methods.common.masking import mask_rows
from acclimate._methods.common.optimiser import Optimiser
from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.common.word_head import WordHead
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import setting
from acclimate._methods.stage import Drawn, LossStage, Stateful
from acclimate._runtime.rows import Row

_GRADIENT_PENALTY = 10.0


@dataclass(frozen=True)
class DaaSettings(AdversarialSettings):
    tuning: str = setting("adapters", "its three stacks are adapters", choices=("adapters",))
    keep_share: float = setting(2 / 3, "share of the source's units that is kept, nearest the target", above=0, most=1)
    difference_weight: float = setting(0.5, "weight of the overlap of joint and private features", least=0)
    mask_share: float = setting(0.15, "share of the target's tokens that are hidden", above=0, most=0.9)
    word_weight: float = setting(0.1, "weight of the loss on hidden words", least=0)


def relaxed_domain_losses(logits: Tensor, is_source: Tensor) -> Tensor:
    """[layers, units]: cross-entropy where the chance of "source" is sigmoid(z) / (1 + b_l), with b_l = 2^(3 − l).

    Layers count from 0, so the lower a layer, the more its domains may differ at no cost.
    """
    relaxations = 2.0 ** (3 - torch.arange(len(logits), device=logits.device).to(logits)).unsqueeze(1)
    as_source, as_target = functional.logsigmoid(logits), (relaxations + (-logits).sigmoid()).log()
    return relaxations.log1p() - torch.where(is_source, as_source, as_target)


def overlap(joint: Tensor, private: Tensor) -> Tensor:
    """‖jointᵀ private‖²_F over centred rows [units, width] of length 1, divided by units² so that it is at most 1."""
    first, second = (functional.normalize(part - part.mean(0), eps=1e-6) for part in (joint, private))
    return ((first @ first.T) * (second @ second.T)).mean()


def critic_loss(critic: nn.Module, source: Tensor, target: Tensor) -> Tensor:
    """Wasserstein's, with a gradient penalty: the critic learns to score the target's features high."""
    mixes = torch.rand(len(source), 1, device=source.device).to(source)
    partners = target[torch.randint(len(target), (len(source),), device=source.device)]
    between = torch.lerp(source, partners, mixes).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return critic(source).mean() - critic(target).mean() + _GRADIENT_PENALTY * (slopes.norm(dim=1) - 1).square().mean()


def nearest(scores: Tensor, share: float) -> Tensor:
    """Which units [units] are among the `share` with the highest scores."""
    return scores.argsort(descending=True, stable=True).argsort() < math.ceil(share * len(scores))


class DaaStage(LossStage):
    settings: DaaSettings
    cost = 2.7

    def build_helpers(self) -> dict[str, nn.Module]:
        network = self.context.transformer
        self.private = {role: network.new_adapters() for role in ("source", "target")}
        self.heads = DomainHeads(network.layer_count, network.layer_width)
        self.words = WordHead(self.context)
        self.critic = feed_forward([network.feature_count, *HIDDEN, 1]).to(network.last_layer.weight)
        self.critic_optimiser = Optimiser(trainable(self.critic), lambda name: self.settings.head_rate)
        return {**self.private, "domain_heads": self.heads, "word_head": self.words}

    def stateful(self) -> dict[str, Stateful]:
        return {**super().stateful(), "critic": self.critic, "critic_optimiser": self.critic_optimiser}

    def private_features(self, role: str, rows: list[Row]) -> Tensor:
        """[units, features], in order of length, as that role's units are within any batch."""
        chunks = self.context.collate(rows).chunks
        return torch.cat([self.context.transformer.features(chunk, self.private[role]) for chunk in chunks])

    def select(self, source: Tensor, target: Tensor) -> Tensor:
        """Train the critic for a step on private features, and return which source units it keeps."""
        self.critic_optimiser.apply(gradient(critic_loss(self.critic, source, target), trainable(self.critic)))
        return nearest(self.critic(source).detach().squeeze(1), self.settings.keep_share)

    def word_loss(self, rows: list[Row]) -> Tensor:
        network = self.context.transformer

        def encode(view: View) -> Tensor:
            return network.tokens(view) + network.tokens(view, Pass(self.private["target"]))

        masked = mask_rows(rows, self.context.encoder.tokenizer, self.settings.mask_share, self.generator)
        return self.words.mean_loss(self.context, rows, masked, encode)

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        network, settings = self.context.transformer, self.settings
        batch, is_source = join_domains(self.context, rows)
        joint, layers = network.features_and_layers(batch)
        source, target = (self.private_features(role, rows[role]) for role in ("source", "target"))
        kept = mean_shares(self.select(source.detach(), target.detach())).to(joint)
        source_loss = unit_losses(network.head(joint), batch.labels)[is_source] @ kept
        domain_logits = self.heads.logits(scale_gradient(layers, -settings.domain_weight))
        domain_loss = relaxed_domain_losses(domain_logits, is_source).mean(0) @ domain_shares(is_source).to(joint)
        difference = overlap(joint[is_source], source) + overlap(joint[~is_source], target)
        word_loss = self.word_loss(rows["target"])
        others = settings.difference_weight * difference + settings.word_weight * word_loss
        return {
            "loss": source_loss + domain_loss + others,
            "source_loss": source_loss,
            "domain_loss": domain_loss,
            "difference_loss": difference,
            "word_loss": word_loss,
        }


DAA = Method(
    summary="Joint and private adapters, with relaxed domain classifiers, data selection and masked words.",
    needs=("source", "target"),
    settings=DaaSettings,
    recipe=recipe_with_target(DaaStage, "daa"),
    paper={**ADVERSARIAL_PAPER, "tuning": "adapters", "adapter_size": 96},
)
