"""Watching the model's predictions for collapse, which the score on the source does not show."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from acclimate._encoders.batch import unit_tags
from acclimate._errors import listed
from acclimate._methods.stage import Context

# A class is missed only if this many predictions of it were seen earlier, or are expected from its training share.
_TELLING_COUNT = 5


def watched_role(context: Context) -> str:
    return next(role for role in ("target", "shots", "source-dev", "source") if context.rows.get(role))


class Monitor:
    def __init__(self, context: Context) -> None:
        """It draws its sample with torch's generator."""
        self._context, rows = context, context.rows
        self.role = watched_role(context)
        self._sample = context.sample(self.role)
        self.example_indices = sorted({row.example for row in self._sample})
        self._training_shares = [0.0] * context.task.group_count
        if labelled := rows.get("source") or rows.get("shots"):
            self._training_shares = context.tagset.group_shares(unit_tags(labelled)).tolist()

    def shares(self, probabilities: Tensor) -> dict[str, float]:
        """The share of units predicted as each class, named as in the history."""
        shares = self._context.tagset.won_shares(probabilities).tolist()
        return {f"predicted_share_{group}": share for group, share in enumerate(shares)}

    def measure(self) -> dict[str, float]:
        encoder, tagset = self._context.encoder, self._context.tagset
        return self.shares(tagset.probabilities(encoder.logits(self._sample) + tagset.recall_offsets))

    def diagnose(self, history: Sequence[Mapping[str, Any]]) -> str | None:
        """What is wrong with the latest measurement in `history`, if anything."""
        task = self._context.task
        names = [f"predicted_share_{group}" for group in range(task.group_count)]
        *earlier, latest = ([row[name] for name in names] for row in history if names[0] in row)
        where = "the target" if self.role in ("target", "shots") else "the source"
        now, units = task.by_label(latest), sum(len(row.labels) for row in self._sample)
        if problem := self._context.tagset.describe_collapse([label for label, share in now.items() if share], units):
            return f"{problem} on {where}"
        usual = task.by_label(max(shares) for shares in zip(self._training_shares, *earlier, strict=True))
        if gone := [label for label, share in now.items() if not share and usual[label] * units >= _TELLING_COUNT]:
            return f"never predicts {listed(gone)} on {where}: the class has vanished, or is much rarer there"
        return None
