"""One network of a model, with all it needs to turn examples into probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._encoders.network import Network
from acclimate._inference.calibration import Calibration
from acclimate._inference.own_tagger import tag_as_pipeline
from acclimate._inference.units import predict_logits
from acclimate._tasks import Task


@dataclass(frozen=True)
class Member:
    network: Network
    task: Task
    backbone: str
    revision: str | None  # None for a backbone that came from a folder.
    logit_offset: tuple[float, ...]  # Added to the logit of each tag.
    weight: float = 1.0
    adds_logits: bool = False  # Its model averages the members' logits, and not their probabilities.
    calibration: Calibration | None = None  # Of its model's average.
    own_tags: tuple[str, ...] = ()  # The outputs of a transformers tagger, while it is read as `pipeline` reads it.

    def logits(self, examples: Sequence[Example]) -> Tensor:
        """[units, tags], without the offset."""
        return predict_logits(self.network, self.task, self.task.encode(examples))

    def probabilities(self, examples: Sequence[Example]) -> tuple[list[Tensor], int]:
        """[units, tags] for each example, and how many of them were cut at the length limit."""
        if self.own_tags:
            return tag_as_pipeline(self.network, self.task, self.own_tags, examples), 0
        rows = self.task.encode(examples)
        units = [0] * len(examples)
        for row in rows:
            units[row.example] += len(row.labels)
        logits = predict_logits(self.network, self.task, rows) + torch.tensor(self.logit_offset)
        return list(self.task.for_decoding(self.task.probabilities(logits), rows).split(units)), sum(
            row.cut for row in rows
        )
