"""What learning needs to know of a task's tags, on tensors: their groups and shares, weights and pseudo-labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._runtime.examples import LABEL_THRESHOLD
from acclimate._runtime.rows import NO_LABEL
from acclimate._runtime.tasks import Task

_RARE = 2  # Examples.
_FEWEST_MARKS = 5  # To choose a threshold by.
_FLOOD = 4.0
_THINNING = 6
_MANY_WORDS = 10_000


class Tagset:
    """One class for each unit."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._groups = torch.tensor(task.tag_groups)
        self.membership = functional.one_hot(self._groups).float()  # [tags, groups]

    @property
    def recall_offsets(self) -> Tensor:
        """[tags], for a tuned network's logits, where the likeliest tag is not the best choice for the task's score."""
        return torch.zeros(self.task.tag_count)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def best_tags(self, logits: Tensor) -> Tensor:
        return logits.argmax(-1)

    def truths(self, tags: Tensor) -> Tensor:
        """[units, tags]: the probabilities of a model that is sure of these tags."""
        return functional.one_hot(tags, self.task.tag_count)

    def groups(self, tags: Tensor) -> Tensor:
        return self._groups.to(tags.device, non_blocking=True)[tags]

    def count_tags(self, tags: Tensor) -> Tensor:
        """[tags]: how many of the labelled units have each."""
        return torch.bincount(tags, minlength=self.task.tag_count)

    def group_shares(self, tags: Tensor) -> Tensor:
        """[groups]: the share of the labelled units that is in each."""
        counts = self.count_tags(tags).double()
        return torch.bincount(self._groups, counts / counts.sum())

    def smoothed_shares(self, tags: Tensor) -> Tensor:
        """[groups], with half a unit more in each, so that none is 0."""
        counts = self.count_tags(tags).float() @ self.membership + 0.5
        return counts / counts.sum()

    def won_groups(self, probabilities: Tensor) -> Tensor:
        """The group of each decision that is made from probabilities [units, tags]."""
        return self.groups(probabilities.argmax(-1))

    def won_shares(self, probabilities: Tensor) -> Tensor:
        """The share [groups] of units that are predicted to be in each group."""
        return torch.bincount(self.won_groups(probabilities), minlength=self.task.group_count) / len(probabilities)

    def describe_collapse(self, predicted: Sequence[str], units: int) -> str | None:
        """What is wrong with a model that predicts only these labels in that many units, if anything."""
        return f"predicts a single class, {predicted[0]!r}," if len(predicted) == 1 and units > 1 else None

    def describe_flood(self, now: Tensor, before: Tensor, least: float) -> str | None:
        """What is wrong if the shares [groups] of labelled units have grown far beyond `before`, and `least`."""
        return None

    def pseudo_labels(self, logits: Tensor, share: float) -> Tensor:
        """Tags [units], with NO_LABEL for all but the surest `share` of each class. One threshold would starve some."""
        sureness, tags = logits.log_softmax(-1).max(-1)
        kept = torch.full_like(tags, NO_LABEL)
        for tag in tags.unique().tolist():
            (peers,) = (tags == tag).nonzero(as_tuple=True)
            kept[peers[sureness[peers].topk(math.ceil(share * len(peers))).indices]] = tag
        return kept

    def balance(self, tags: Tensor) -> Tensor:
        """Weights [units] for a head on frozen states. Every class counts about the same, but for the very rarest."""
        weights = 1 / (torch.bincount(tags)[tags] + _RARE)
        return weights / weights.mean()

    def share_offsets(self, shares: Tensor) -> Tensor:
        """[tags], to add to such a head's logits in a domain with these `shares` [groups].

        For two classes that is Bayes' rule. It is ever weaker for more, whose shares are ever less well known.
        """
        return (shares.log() - shares.log().mean()) / (len(shares) - 1)

    def threshold_offsets(self, logits: Tensor, tags: Tensor) -> Tensor:
        """[tags], under which these held-out logits are decoded best. Only tags that are not `exclusive` need any."""
        return torch.zeros(self.task.tag_count)


def best_cut(logits: Tensor, marks: Tensor) -> float:
    """The logit above which giving a label has the highest micro F1, midway between the two that it parts."""
    ordered, order = logits.flatten().sort(descending=True)
    hits = marks.flatten()[order].cumsum(0)
    f1 = 2 * hits / (torch.arange(1, len(hits) + 1) + hits[-1])
    following = torch.cat([ordered[1:], ordered[-1:] - 1])
    at = (f1 * (ordered > following)).argmax()  # No threshold parts equal logits.
    return float(ordered[at] + following[at]) / 2


class LabelSetTagset(Tagset):
    """Its tags are marks [units, tags]."""

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def best_tags(self, logits: Tensor) -> Tensor:
        return (logits > 0).long()

    def truths(self, tags: Tensor) -> Tensor:
        return tags

    def groups(self, tags: Tensor) -> Tensor:
        """Where a unit must count as of one class, that is its first label."""
        found, first = tags.clamp(min=0).max(-1)
        return found * (first + 1)

    def won_groups(self, probabilities: Tensor) -> Tensor:
        return (probabilities > LABEL_THRESHOLD) * self._groups

    def count_tags(self, tags: Tensor) -> Tensor:
        return tags.sum(0)

    def _shares(self, marks: Tensor) -> Tensor:
        return torch.cat([~marks.any(-1, keepdim=True), marks], dim=1).double().mean(0)

    def group_shares(self, tags: Tensor) -> Tensor:
        return self._shares(tags == 1)

    def won_shares(self, probabilities: Tensor) -> Tensor:
        return self._shares(probabilities > LABEL_THRESHOLD).float()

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
            return torch.zeros(self.task.tag_count)
        return torch.full((self.task.tag_count,), -best_cut(logits, tags))


class SpanTagset(Tagset):
    """BIO tags, of which nearly all are O."""

    @property
    def recall_offsets(self) -> Tensor:
        # F1 is highest when a word counts as in a span from a probability of F1 / 2 up. Halving the odds of
        # O puts that threshold at 1/3, which suits an F1 near 2/3.
        return torch.tensor([-math.log(2), *[0.0] * (self.task.tag_count - 1)])

    def describe_collapse(self, predicted: Sequence[str], units: int) -> str | None:
        return None if predicted else "predicts no spans"

    def describe_flood(self, now: Tensor, before: Tensor, least: float) -> str | None:
        found, usual = 1 - float(now[0]), 1 - float(before[0])
        return (
            f"spans rose from {usual:.1%} of the words to {found:.1%}" if found > _FLOOD * max(usual, least) else None
        )

    def pseudo_labels(self, logits: Tensor, share: float) -> Tensor:
        """Every word keeps its tag, since leaving some out would change the rate of spans."""
        return (logits + self.recall_offsets).argmax(-1)

    def balance(self, tags: Tensor) -> Tensor:
        """Words outside a span count a sixth, which leans toward recall. Of many, five in six are left out instead."""
        outside = tags == 0
        if len(tags) < _MANY_WORDS:
            return torch.where(outside, 1 / _THINNING, 1.0)
        return (~outside | (outside.cumsum(0) % _THINNING == 0)).float()

    def share_offsets(self, shares: Tensor) -> Tensor:
        return torch.zeros(self.task.tag_count)


def tagset_for(task: Task) -> Tagset:
    return {"label": Tagset, "labels": LabelSetTagset, "events": SpanTagset}[task.field](task)
