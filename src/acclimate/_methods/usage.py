"""The weight that each source example has had in a stage, where 1 is its weight in plain training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from acclimate._tasks.batch import NO_LABEL, Batch, Row, unit_examples


class Usage(nn.Module):
    totals: Tensor
    counts: Tensor

    def __init__(self, source: Sequence[Row]) -> None:
        super().__init__()
        for name in ("totals", "counts"):
            self.register_buffer(name, torch.zeros(source[-1].example + 1))

    def add(self, batch: Batch, weights: Tensor) -> None:
        """Note the weights [units] of a batch's labelled units."""
        labelled = (batch.labels != NO_LABEL).cpu()
        examples = unit_examples(batch.rows)[labelled]
        self.totals.index_add_(0, examples, weights.detach().float().cpu()[labelled])
        self.counts.index_add_(0, examples, torch.ones(len(examples)))

    def means(self) -> Tensor:
        """[examples], with NaN for one that was never drawn."""
        return self.totals / self.counts
