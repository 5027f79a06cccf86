"""The last step of predicting. It follows the members' average, so their networks stay as they were trained."""

from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._tasks import Task


class Calibration(NamedTuple):
    factor: float  # On the logits: one over the temperature. It changes no prediction but for its score.
    offsets: tuple[float, ...]  # Added to each tag's logit before that: the thresholds of --metric.

    def apply(self, probabilities: Tensor, task: Task) -> Tensor:
        """[units, tags]"""
        return task.probabilities(self.factor * (task.to_logits(probabilities) + torch.tensor(self.offsets)))
