"""Watching the model's predictions for collapse, which the score on the source does not show."""

from collections.abc import Sequence
from typing import Any

import torch

from acclimate._errors import listed
from acclimate._inference.units import predict_logits
from acclimate._methods.stage import Context

# A class is missed only if this many predictions of it were seen earlier, or are expected from its training share.
_TELLING_COUNT = 5


class Monitor:
    def __init__(self, context: Context) -> None:
        self._context = context
        task, rows = context.task, context.rows
        self.role = next(role for role in ("target", "shots", "source-dev", "source") if rows.get(role))
        self._sample = context.sample(self.role)
        self.example_indices = sorted({row.example for row in self._sample})
        self._training_shares = [0.0] * task.group_count
        if labelled := rows.get("source") or rows.get("shots"):
            self._training_shares = task.group_shares(labelled).tolist()

    def measure(self) -> dict[str, float]:
        """The share of units predicted as each class."""
        task = self._context.task
        logits = predict_logits(self._context.network, task, self._sample) + torch.tensor(task.logit_offset)
        shares = task.won_shares(task.probabilities(logits))
        return {f"predicted_share_{group}": share for group, share in enumerate(shares.tolist())}

    def diagnose(self, history: Sequence[dict[str, Any]]) -> str | None:
        """What is wrong with the latest measurement in `history`, if anything."""
        task = self._context.task
        names = [f"predicted_share_{group}" for group in range(task.group_count)]
        *earlier, latest = ([row[name] for name in names] for row in history if names[0] in row)
        where = "the target" if self.role in ("target", "shots") else "the source"
        now, units = task.by_label(latest), sum(len(row.labels) for row in self._sample)
        if problem := task.describe_collapse([label for label, share in now.items() if share], units):
            return f"{problem} on {where}"
        usual = task.by_label(max(shares) for shares in zip(self._training_shares, *earlier, strict=True))
        if gone := [label for label, share in now.items() if not share and usual[label] * units >= _TELLING_COUNT]:
            return f"never predicts {listed(gone)} on {where}: the class has vanished, or is much rarer there"
        return None
