"""Several labels a text. The unit is still a text or a pair, but its tag is a mark for each label: 1, 0 or NO_LABEL."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._data.labels import THRESHOLD
from acclimate._evaluation.scoring import LabelSetScoring
from acclimate._report.terms import Terms
from acclimate._tasks.batch import NO_LABEL, Row, unit_tags
from acclimate._tasks.tags import mark_losses
from acclimate._tasks.texts import PairTask, TextTask

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_LEAST_DOUBT = 2.0**-24  # The least by which a float32 falls short of 1.
_RARE = 2  # Examples.
_FEWEST_MARKS = 5  # To choose a threshold by.


def best_cut(logits: Tensor, marks: Tensor) -> float:
    """The logit above which giving a label has the highest micro F1, midway between the two that it parts."""
    ordered, order = logits.flatten().sort(descending=True)
    hits = marks.flatten()[order].cumsum(0)
    f1 = 2 * hits / (torch.arange(1, len(hits) + 1) + hits[-1])
    following = torch.cat([ordered[1:], ordered[-1:] - 1])
    at = (f1 * (ordered > following)).argmax()  # No threshold parts equal logits.
    return float(ordered[at] + following[at]) / 2


class LabelSetTask(TextTask):
    field = "labels"
    terms = Terms("label", "labels", "Shares of the texts that have each label", ("no label",))
    scoring = LabelSetScoring()
    losses = staticmethod(mark_losses)
    exclusive = False
    usual_epochs = 2  # Most labels are rare, so each pass teaches less.
    usual_drift = 0.0  # Domains truly differ in how common each label is.
    shot_weight = 0.3
    probe_rounds = 0  # Alike texts share one label and not the next, so neighbours correct nothing.

    def __init__(
        self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int, architecture: str
    ) -> None:
        super().__init__(labels, tokenizer, max_length, architecture)
        self.tag_groups = list(range(1, len(labels) + 1))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def to_logits(self, probabilities: Tensor) -> Tensor:
        return probabilities.logit(_LEAST_DOUBT)

    def best_tags(self, logits: Tensor) -> Tensor:
        return (logits > 0).long()

    def truths(self, tags: Tensor) -> Tensor:
        return tags

    def doubts(self, probabilities: Tensor) -> Tensor:
        return torch.minimum(probabilities, 1 - probabilities).sum(-1)

    def groups(self, tags: Tensor) -> Tensor:
        """Where a unit must count as of one class, that is its first label."""
        found, first = tags.clamp(min=0).max(-1)
        return found * (first + 1)

    def won_groups(self, probabilities: Tensor) -> Tensor:
        return (probabilities > THRESHOLD) * torch.tensor(self.tag_groups)

    def count_tags(self, rows: Sequence[Row]) -> Tensor:
        return unit_tags(rows).sum(0)

    def _shares(self, marks: Tensor) -> Tensor:
        return torch.cat([~marks.any(-1, keepdim=True), marks], dim=1).double().mean(0)

    def group_shares(self, rows: Sequence[Row]) -> Tensor:
        return self._shares(unit_tags(rows) == 1)

    def won_shares(self, probabilities: Tensor) -> Tensor:
        return self._shares(probabilities > THRESHOLD).float()

    def describe_collapse(self, predicted: Sequence[str], units: int) -> str | None:
        return None if predicted else "predicts no labels"

    def pseudo_labels(self, logits: Tensor, share: float) -> Tensor:
        """Of the texts that get a label, the surest `share` keep it. As many of the nearest misses are left open."""
        marks = self.best_tags(logits)
        ranks, found = logits.argsort(dim=0, descending=True).argsort(0), marks.sum(0)
        kept = (share * found).ceil()
        return marks.masked_fill((ranks >= kept) & (ranks < 2 * found - kept), NO_LABEL)

    def balance(self, tags: Tensor) -> Tensor:
        """[units, tags]: for each label, the texts with it count about as much as those without."""
        found = tags.sum(0)
        weights = 1 / (torch.where(tags == 1, found, len(tags) - found) + _RARE)
        return weights / weights.mean(0)

    def threshold_offsets(self, logits: Tensor, tags: Tensor) -> Tensor:
        if tags.sum() < _FEWEST_MARKS:
            return torch.zeros(self.tag_count)
        return torch.full((self.tag_count,), -best_cut(logits, tags))

    def encode(self, examples: Sequence[Example]) -> list[Row]:
        def marks(own: Sequence[str] | None) -> tuple[int, ...]:
            return tuple(NO_LABEL if own is None else int(label in own) for label in self.labels)

        return [replace(row, labels=(marks(examples[row.example].labels),)) for row in super().encode(examples)]

    def name_examples(self) -> list[Example]:
        return []

    def decode(self, example: Example, probabilities: Tensor) -> dict[str, Any]:
        scores = {} if example.empty else dict(zip(self.labels, probabilities[0].tolist(), strict=True))
        return {"labels": [label for label, score in scores.items() if score > THRESHOLD], "scores": scores}


class PairLabelSetTask(LabelSetTask, PairTask):
    pass
