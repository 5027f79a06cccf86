"""The weight that each source example has had in a stage, where 1 is its weight in plain training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from acclimate._encoders.batch import Batch, to_device, unit_examples
from acclimate._heads.tags import is_labelled
from acclimate._runtime.rows import Row


class SourceWeights(nn.Module):
    totals: Tensor
    counts: Tensor

    def __init__(self, source: Sequence[Row], device: torch.device) -> None:
        super().__init__()
        for name in ("totals", "counts"):
            self.register_buffer(name, torch.zeros(source[-1].example + 1, device=device))

    def add(self, batch: Batch, weights: Tensor) -> None:
        """Note the weights [units] of a batch's labelled units."""
        labelled = is_labelled(batch.labels)
        examples = to_device(unit_examples(batch.rows), labelled.device) * labelled
        self.totals.index_add_(0, examples, weights.detach().float() * labelled)
        self.counts.index_add_(0, examples, labelled.float())

    def means(self) -> Tensor:
        """[examples], with NaN for one that was never drawn."""
        return (self.totals / self.counts).cpu()
