"""Probes: logistic regression on one encoder's states, and a weighted ensemble of such, whose logits are added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.labels import Labels, Sample
from acclimate._heads.logistic import Blocks, Coefficients, Scaler, fit_temperature, logits_of, solve
from acclimate._heads.tagsets import Tagset
from acclimate._runtime.encoder import Head

PENALTY = 1.0  # Under a shift, a head that fits the source more closely does no better.
_FOLDS = 3
_ABSENT = -1e4

Solution = Sequence[Coefficients | None]  # For each probe of an ensemble. None leaves a fitted head as it is.


@dataclass(frozen=True)
class Probe:
    """Each solution is a change to the head that it starts from, which is zero unless the model came fitted."""

    tagset: Tagset
    scaler: Scaler
    features: Mapping[str, Tensor]  # [units, features] by role, scaled.
    start: Head | None
    start_logits: Mapping[str, Tensor]
    # `cross_validated` sets the rest.
    source: Coefficients | None = None
    held_out: Tensor | None = None  # The out-of-fold `logits` of the source's sample.
    inverse_temperature: float = 1.0
    loss: float = 1.0  # On held-out units, as a share of the loss of guessing.

    @classmethod
    def build(cls, tagset: Tagset, states: Mapping[str, Tensor], blocks: Blocks, start: Head | None = None) -> Self:
        """The first role's `states` set the scale."""
        scaler, tags = Scaler.fit(next(iter(states.values())), blocks), tagset.task.tag_count
        logits = {role: logits_of(start, own) if start else torch.zeros(len(own), tags) for role, own in states.items()}
        return cls(tagset, scaler, {role: scaler.apply(own) for role, own in states.items()}, start, logits)

    def fit(self, samples: Sequence[Sample], penalty: float = PENALTY) -> Coefficients:
        features, offsets = (
            torch.cat([table[sample.role][sample.places] for sample in samples])
            for table in (self.features, self.start_logits)
        )
        tags, weights = torch.cat([item.tags for item in samples]), torch.cat([item.weights for item in samples])
        if self.start:  # What it knows of a class is not unlearned for lack of examples.
            offsets = offsets + _ABSENT * (self.tagset.truths(tags).sum(0) == 0)
        return solve(features, offsets, tags, penalty, weights, self.source)

    def logits(self, change: Coefficients | None, role: str) -> Tensor:
        """[units, tags]"""
        added = functional.linear(self.features[role], *change) if change else 0
        return self.inverse_temperature * (self.start_logits[role] + added)

    def cross_validated(self, sample: Sample) -> Self:
        """With the temperature and the loss that a sample gives, and if that is the source's, with its solution."""
        probe = plain = replace(self, source=None, held_out=None, inverse_temperature=1.0, loss=1.0)
        if len(sample.tags) >= 2 * _FOLDS:
            logits = torch.zeros(len(sample.tags), self.tagset.task.tag_count)
            for out in sample.folds(_FOLDS):
                logits[out] = plain.logits(plain.fit([sample.take(~out)]), sample.role)[sample.places[out]]
            factor, loss = fit_temperature(logits, sample.tags, sample.weights)
            shares = torch.bincount(sample.tags.flatten(), sample.weights.flatten()) / sample.weights.sum()
            loss /= max(float(torch.special.entr(shares).sum()), 1e-6)
            held_out = factor * logits if sample.role == "source" else None
            probe = replace(plain, held_out=held_out, inverse_temperature=factor, loss=loss)
        return replace(probe, source=plain.fit([sample])) if sample.role == "source" else probe

    def head(self, change: Coefficients | None) -> Head:
        """The head on the encoder's own states that gives the same `logits`."""
        head = self.scaler.to_head(change, self.start) if change else self.start
        assert head is not None
        return head.scaled(self.inverse_temperature)


@dataclass(frozen=True)
class Ensemble:
    probes: Sequence[Probe]
    weights: Sequence[float]  # They sum to 1.
    labels: Labels

    @cached_property
    def source(self) -> list[Sample]:
        """The source's sample, if there is a source."""
        return [self.labels.sample("source")] if "source" in self.labels.tags else []

    def fit(self, samples: Sequence[Sample] = (), penalty: float = PENALTY) -> Solution:
        """On the source and these samples. With none, the heads stay as they were."""
        if not (samples := [sample for sample in samples if len(sample.tags)]):
            return [probe.source for probe in self.probes]
        return [probe.fit([*self.source, *samples], penalty) for probe in self.probes]

    def _mean(self, logits: Sequence[Tensor]) -> Tensor:
        return torch.stack([weight * own for weight, own in zip(self.weights, logits, strict=True)]).sum(0)

    def logits(self, solution: Solution, role: str) -> Tensor:
        return self._mean([probe.logits(own, role) for probe, own in zip(self.probes, solution, strict=True)])

    @property
    def held_out(self) -> Tensor | None:
        """The out-of-fold logits of the source's sample."""
        found = [probe.held_out for probe in self.probes if probe.held_out is not None]
        return self._mean(found) if found else None

    def heads(self, solution: Solution, offsets: Tensor, factor: float = 1.0) -> list[Head]:
        """One for each encoder. Together they give `factor` times the `logits`, plus `offsets` [tags]."""
        pairs = zip(self.probes, solution, strict=True)
        return [probe.head(own).scaled(factor).shifted(offsets) for probe, own in pairs]
