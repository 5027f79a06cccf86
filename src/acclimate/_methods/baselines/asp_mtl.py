"""Adversarial shared-private multi-task learning (Liu et al. 2017), for a target with no labels.

The paper predicts from a domain's own head. The target has no labels to train one, or a private LSTM, so its text
meets the adversary alone, and a head on the shared state, trained on every source, makes the predictions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.baselines.readers import SharedLstm
from acclimate._encoders.batch import Batch
from acclimate._heads.tags import unit_losses
from acclimate._methods.baselines.word_readers import READER_PAPER, ReaderSettings, domain_numbers
from acclimate._methods.common.reversal import scale_gradient
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import setting
from acclimate._methods.stage import Drawn, LossStage


@dataclass(frozen=True)
class AspMtlSettings(ReaderSettings):
    domain_weight: float = setting(0.05, "λ, the weight of the adversary's loss", least=0)
    orthogonality_weight: float = setting(0.01, "γ, the weight of the overlap of shared and private states", least=0)


def overlap(shared: Tensor, private: Tensor) -> Tensor:
    """‖sharedᵀ private‖²_F, for states [units, width] whose rows are first scaled to length 1."""
    return (functional.normalize(shared).T @ functional.normalize(private)).square().sum()


class AspMtlStage(LossStage):
    settings: AspMtlSettings
    cost = 1.7

    @property
    def network(self) -> SharedLstm:
        assert isinstance(self.context.network, SharedLstm)
        return self.context.network

    def build_helpers(self) -> dict[str, nn.Module]:
        network, tags = self.network, self.context.task.tag_count
        width, sources = network.feature_count, range(self.source_count)
        return {
            "private": nn.ModuleList(network.new_lstm() for _ in sources),
            "private_heads": nn.ModuleList(nn.Linear(2 * width, tags) for _ in sources),
            "domain_head": nn.Linear(width, self.source_count + 1),
        }

    @property
    def source_count(self) -> int:
        return self.network.shape.domains - 1

    def _read(self, lstm: nn.Module, batch: Batch) -> Tensor:
        """[units, width]"""
        return torch.cat([self.network.read_with(lstm, chunk.views[0]) for chunk in batch.chunks])

    def _on_source(self, source: int, batch: Batch) -> tuple[Tensor, Tensor]:
        """One source's shared states [units, width], and [3]: the summed losses of both heads, and the overlap."""
        shared = self._read(self.network.lstm, batch)
        private = self._read(self.helpers.get_submodule(f"private.{source}"), batch)
        own_logits = self.helpers.get_submodule(f"private_heads.{source}")(torch.cat([shared, private], dim=-1))
        sums = [unit_losses(logits, batch.labels).sum() for logits in (self.network.head(shared), own_logits)]
        return shared, torch.stack([*sums, overlap(shared, private)])

    def losses(self, rows: Drawn, step: int) -> dict[str, Tensor]:
        context, settings, last = self.context, self.settings, self.source_count - 1
        groups = [[row for row in rows["source"] if min(row.domain, last) == at] for at in range(last + 1)]
        batches = {source: context.collate(group) for source, group in enumerate(groups) if group}
        states, sums = zip(*(self._on_source(*item) for item in batches.items()), strict=True)
        common, own, overlaps = torch.stack(sums).sum(0)
        target = context.collate(rows["target"])
        shared = torch.cat([*states, self._read(self.network.lstm, target)])
        domains = torch.cat([context.domain_ids(batch) for batch in (*batches.values(), target)])
        numbers = domain_numbers(self.helpers["domain_head"](scale_gradient(shared, -1)), domains)
        numbers |= {"source_loss": common / len(rows["source"]), "private_loss": own / len(rows["source"])}
        penalties = settings.domain_weight * numbers["domain_loss"] + settings.orthogonality_weight * overlaps
        return {"loss": numbers["source_loss"] + numbers["private_loss"] + penalties, "overlap": overlaps, **numbers}


ASP_MTL = Method(
    summary="Shared and private LSTMs over word vectors, with a domain adversary on the shared one.",
    needs=("source", "target"),
    settings=AspMtlSettings,
    recipe=recipe_with_target(AspMtlStage, "asp-mtl"),
    paper={**READER_PAPER, "batch_size": 16, "target_batch_size": 16, "pooling": "first"},
    tasks=("classify",),
    own_architecture="shared-lstm",
)
