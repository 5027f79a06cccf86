"""Adapting heads on frozen encoders: pool the shots with the source, then self-train on the target.

The encoders' logits are added, so each head learns from what they make of the target together.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._encoders.logistic import Head, calibrate
from acclimate._fitting.auto.probe import PENALTY, Labelled
from acclimate._fitting.auto.race import Standing
from acclimate._fitting.auto.selection import Trained
from acclimate._fitting.builder import NetworkSpec
from acclimate._inference.member import Member
from acclimate._methods.common.new_classes import useful_names
from acclimate._methods.common.shares import estimate_shares, group_membership, offsets_toward
from acclimate._tasks.batch import NO_LABEL

_FOLDS = 4
_NEIGHBOURS = 10
_SMOOTHING, _SMOOTHING_STEPS = 0.7, 5
_SUREST = 0.6
_LARGEST_MOVE = 0.5  # Of a logit, for class shares that are only estimated.
_LEAST_UNITS = 200  # Of the target, to self-train on it.
_LEAST_UNITS_PER_CLASS = 20
_SHOT_FACTOR = 20  # With no source to match, each shot counts about as it would beside one of the usual size.
_MOST_NEW_WEIGHT = 2  # Of a new class, beside an average old one. Its few shots would else take their texts.

Heads = Sequence[Head | None]


class FrozenHeads:
    reads_shots = True

    def __init__(self, standing: Standing) -> None:
        self._probes, self._weights = standing
        self._first = first = standing.probes[0]  # Units and their tags are the same for every encoder.
        self._context, self._task = first.base.context, first.task
        self._membership = group_membership(self._task.tag_groups)
        self._source = [first.labelled("source")] if "source" in first.tags else []
        self._total = len(next(iter(first.tags.values())))  # The units that the source, or else the shots, count as.
        if first.trust is not None:
            self._total = int(first.trust.sum())
        if self._context.fitted and not self._source and "shots" in first.tags:
            self._total *= _SHOT_FACTOR
        self.networks = [NetworkSpec.of(probe.base.member) for probe in self._probes]

    @property
    def rounds(self) -> int:
        """Of self-training: none, with too little target text to tell its classes apart by."""
        if self._context.lacks_other:
            return 0
        least = max(_LEAST_UNITS, _LEAST_UNITS_PER_CLASS * self._task.group_count)
        return self._task.probe_rounds if len(self._first.tags.get("target", ())) >= least else 0

    def _fit(self, groups: Sequence[Labelled], penalty: float = PENALTY) -> Heads:
        if not (groups := [group for group in groups if len(group.tags)]):
            return [probe.source_head for probe in self._probes]
        return [probe.fit([*self._source, *groups], penalty) for probe in self._probes]

    def _logits(self, heads: Heads, role: str) -> Tensor:
        parts = zip(self._probes, self._weights, heads, strict=True)
        return torch.stack([weight * probe.logits(head, role) for probe, weight, head in parts]).sum(0)

    def _members(self, heads: Heads, factor: float, offsets: Tensor) -> list[Member]:
        parts = zip(self._probes, heads, self._weights, strict=True)
        return [probe.member(head, weight, factor, offsets) for probe, head, weight in parts]

    def _offsets_for(self, tags: Tensor, weights: Tensor | None = None) -> Tensor:
        """[tags], for a domain whose classes are as common as among these."""
        counts = torch.bincount(self._task.groups(tags), weights, minlength=self._task.group_count) + 1
        return self._task.share_offsets(counts / counts.sum())

    def _offsets_for_prior(self, groups: Sequence[Labelled]) -> Tensor:
        """[tags]: Bayes' rule, from the shares that the heads trained on to the user's."""
        count = self._task.group_count
        trained = sum((torch.bincount(self._task.groups(item.tags), item.weights, count) for item in groups), 0.5)
        assert isinstance(trained, Tensor)
        return self._membership @ (torch.tensor(self._context.target_prior) * trained.sum() / trained).log().float()

    @cached_property
    def _neighbours(self) -> Tensor:
        """[units, neighbours] of the target, by the encoders' states side by side."""
        parts = zip(self._probes, self._weights, strict=True)
        states = torch.cat([weight**0.5 * probe.features["target"] for probe, weight in parts], dim=1)
        states = functional.normalize(states - states.mean(0))
        return (states @ states.T).fill_diagonal_(-torch.inf).topk(_NEIGHBOURS).indices

    def _self_train(self, logits: Tensor, shots: Sequence[Labelled]) -> Heads:
        """One round. A head would learn nothing from its own predictions, so those of alike texts correct them."""
        smoothed = own = self._task.probabilities(logits)
        for _ in range(_SMOOTHING_STEPS):
            smoothed = own.lerp(smoothed[self._neighbours].mean(1), _SMOOTHING)
        tags = self._task.pseudo_labels(smoothed.log(), _SUREST)
        return self._fit([*shots, self._first.labelled("target", tags, self._total)], 2 * PENALTY)

    def unadapted(self, *, with_prior: bool = False) -> list[Member]:
        """The heads that saw the source alone, or that came fitted."""
        if self._context.fitted:
            offsets = torch.zeros(self._task.tag_count)
        elif with_prior and self._context.target_prior:
            offsets = self._offsets_for_prior(self._source)
        else:
            offsets = self._offsets_for(self._first.tags["source"], self._first.weights["source"])
        return self._members(self._fit([]), 1, offsets)

    def _without_shots(self) -> list[Member]:
        heads, prior = self._fit([]), self._context.target_prior
        if "target" not in self._first.tags:
            return self.unadapted()
        logits = self._logits(heads, "target")
        tags = self._first.tags["source"] if self._source else logits.argmax(-1)
        usual = self._offsets_for(tags, self._first.weights.get("source"))
        offsets = self._offsets_on_target(logits, usual) if prior else 0 * usual
        for number in range(1, self.rounds + 1):
            heads = self._self_train(logits + offsets, [])
            logits = self._logits(heads, "target")
            # While it learns, the shares stay near even ones, or a rare class would get no pseudo-labels.
            offsets = self._offsets_on_target(logits, usual * (number == self.rounds))
        return self._members(heads, 1, offsets)

    def _offsets_on_target(self, logits: Tensor, usual: Tensor) -> Tensor:
        """[tags], for the user's prior or else for estimated shares. An estimate overshoots toward the extremes, so it
        may go only a little beyond even shares or the `usual` ones.
        """
        if prior := self._context.target_prior:
            return offsets_toward(self._context, logits, torch.tensor(prior))
        estimated = self._task.share_offsets(estimate_shares(logits, self._membership))
        return estimated.clamp(usual.clamp(max=0) - _LARGEST_MOVE, usual.clamp(min=0) + _LARGEST_MOVE)

    def _out_of_fold(self, shots: Labelled) -> Tensor | None:
        """[units, tags]: each shot's logits from heads that did not see it, if there are enough."""
        if len(shots.tags) < 2 * _FOLDS:
            return None
        held_out = torch.zeros(len(shots.tags), self._task.tag_count)
        for out in shots.split(_FOLDS):
            held_out[out] = self._logits(self._fit([shots.take(~out)]), "shots")[shots.places[out]]
        return held_out

    def _calibrate(self, shots: Labelled) -> float:
        held_out = self._out_of_fold(shots)
        return 1.0 if held_out is None else calibrate(held_out, shots.tags, torch.ones(len(held_out)))[0]

    def _shots(self, without: Collection[int]) -> Labelled:
        held_out = torch.isin(self._first.owners["shots"], torch.tensor(list(without), dtype=torch.long))
        tags = self._first.tags["shots"].index_put((held_out,), torch.tensor(NO_LABEL))
        return self._first.labelled("shots", tags, self._task.shot_weight * self._total)

    def _for_new_classes(self, shots: Labelled) -> tuple[Labelled, list[Labelled]]:
        """The shots with no new class too heavy, and the new classes' names, each as one more shot."""
        if not (new := self._context.new_tags):
            return shots, []
        is_new, totals = torch.isin(shots.tags, torch.tensor(new)), torch.bincount(shots.tags, shots.weights)
        limits = (_MOST_NEW_WEIGHT * self._total / self._task.group_count / totals[shots.tags]).clamp(max=1)
        shots = shots._replace(weights=shots.weights * torch.where(is_new, limits, 1))
        if "names" not in self._first.tags or not is_new.any():
            return shots, []
        names = self._first.labelled("names")
        kept = useful_names(self._logits(self._fit([]), "names"), names.tags, new)
        if self._source:  # Which says more of the old classes than their names do.
            kept &= torch.isin(names.tags, torch.tensor(new))
        return shots, [names._replace(weights=shots.weights[is_new].mean().expand(len(kept))).take(kept)]

    def _with_shots(self, without: Collection[int]) -> list[Member]:
        shots, names = self._for_new_classes(self._shots(without))
        heads, factor = self._fit([shots, *names]), self._calibrate(shots)
        if self._context.target_prior:
            offsets = self._offsets_for_prior([*self._source, shots])
        else:
            offsets = self._offsets_for(shots.tags)
        for _ in range(self.rounds // 2):
            heads = self._self_train(factor * self._logits(heads, "target") + offsets, [shots, *names])
        return self._members(heads, factor, offsets)

    def train(self, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        return Trained(self._with_shots(without) if "shots" in self._first.tags else self._without_shots())
