"""Domain-aware embedding and attention (Cai and Wan 2019): learn to tell the domain, and read in the light of it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from acclimate._encoders.baselines.readers import DomainAwareLstm
from acclimate._heads.tags import unit_losses
from acclimate._methods.baselines.word_readers import READER_PAPER, ReaderSettings, domain_numbers
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import setting
from acclimate._methods.stage import Drawn, LossStage


@dataclass(frozen=True)
class DaeaSettings(ReaderSettings):
    domain_weight: float = setting(0.3, "weight of the loss at telling the domain", least=0)


class DaeaStage(LossStage):
    settings: DaeaSettings
    cost = 0.8  # The target's rows go through the smaller LSTM alone.

    @property
    def network(self) -> DomainAwareLstm:
        assert isinstance(self.context.network, DomainAwareLstm)
        return self.context.network

    def build_helpers(self) -> dict[str, nn.Module]:
        return {"domain_head": nn.Linear(self.network.domain_width, self.network.shape.domains)}

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        network, context = self.network, self.context
        source, target = context.collate(rows["source"]), context.collate(rows["target"])
        features, vectors = [], []
        for chunk in source.chunks:
            words, domain = network.read_domain(chunk.views[0])
            features.append(network.attend(words, domain, chunk.views[0]))
            vectors.append(domain)
        vectors += [network.read_domain(chunk.views[0])[1] for chunk in target.chunks]
        domains = torch.cat([context.domain_ids(source), context.domain_ids(target)])
        numbers = domain_numbers(self.helpers["domain_head"](torch.cat(vectors)), domains)
        source_loss = unit_losses(network.head(torch.cat(features)), source.labels).mean()
        loss = source_loss + self.settings.domain_weight * numbers["domain_loss"]
        return {"loss": loss, "source_loss": source_loss, **numbers}


DAEA = Method(
    summary="A BiLSTM over word vectors learns the domain, and guides the attention of a second one.",
    needs=("source", "target"),
    settings=DaeaSettings,
    recipe=recipe_with_target(DaeaStage, "daea"),
    paper={**READER_PAPER, "batch_size": 32, "target_batch_size": 32, "pooling": "mean"},
    tasks=("classify",),
    own_architecture="domain-aware-lstm",
)
