"""BertMasker (Yuan et al. 2021): learn which words give a domain away, and share what is left without them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.baselines.masker import MaskerNetwork
from acclimate._encoders.layers import HIDDEN, feed_forward
from acclimate._heads.tags import unit_losses
from acclimate._methods.baselines.adversarial import ADVERSARIAL_PAPER, AdversarialSettings, join_domains, mean_shares
from acclimate._methods.common.reversal import scale_gradient
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import setting
from acclimate._methods.stage import Drawn, LossStage


@dataclass(frozen=True)
class BertMaskerSettings(AdversarialSettings):
    private_weight: float = setting(0.3, "weight of telling the domain from the masked tokens", least=0)
    mask_cost: float = setting(0.15, "weight of the square of the share of tokens that are masked", least=0)


class BertMaskerStage(LossStage):
    settings: BertMaskerSettings
    cost = 2.2

    def build_helpers(self) -> dict[str, nn.Module]:
        network = self.context.transformer
        return {
            f"{path}_head": feed_forward([network.width, *HIDDEN, network.shape.domains]) for path in ("shared", "clue")
        }

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        network, settings = self.context.network, self.settings
        assert isinstance(network, MaskerNetwork)
        batch, is_source = join_domains(self.context, rows)
        found = [network.paths(chunk) for chunk in batch.chunks]
        shared, private, clue, domain_logits = (torch.cat([paths[at] for paths in found]) for at in range(4))
        domains = self.context.domain_ids(batch)
        losses = unit_losses(network.head(torch.cat([shared, private], -1)), batch.labels)
        source_loss = losses @ mean_shares(is_source).to(losses)
        shared_logits = self.helpers["shared_head"](scale_gradient(shared, -settings.domain_weight))
        domain_loss = functional.cross_entropy(shared_logits, domains)
        clue_loss = functional.cross_entropy(self.helpers["clue_head"](clue), domains)
        private_loss = clue_loss + functional.cross_entropy(domain_logits, domains)
        # Hiding every token would fool the shared head and tell the other all, so each one hidden has a cost.
        masked = torch.stack([paths.masks.sum() for paths in found]).sum() / sum(row.length for row in batch.rows)
        return {
            "loss": source_loss + domain_loss + settings.private_weight * private_loss + settings.mask_cost * masked**2,
            "source_loss": source_loss,
            "domain_loss": domain_loss,
            "private_loss": private_loss,
            "masked_share": masked,
        }


BERT_MASKER = Method(
    summary="Learn to hide the words that give a domain away, and classify from the rest and from those words.",
    needs=("source", "target"),
    settings=BertMaskerSettings,
    recipe=recipe_with_target(BertMaskerStage, "bert-masker"),
    paper={**ADVERSARIAL_PAPER, "tuning": "full", "domain_weight": 0.1},
    tasks=("classify",),
    own_architecture="masker",
)
