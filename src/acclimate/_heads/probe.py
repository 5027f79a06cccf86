"""A probe: logistic regression on an encoder's states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.labels import Labels, Sample
from acclimate._heads.logistic import Blocks, Coefficients, Scaler, fit_temperature, logits_of, solve
from acclimate._runtime.encoder import Head

PENALTY = 1.0  # Under a shift, a head that fits the source more closely does no better.
_FOLDS = 3
_ABSENT = -1e4

Change = Coefficients | None  # To the head that a probe starts from, which is zero unless the model came fitted.


@dataclass(frozen=True)
class Probe:
    labels: Labels
    scaler: Scaler
    features: Mapping[str, Tensor]  # [units, features] by role, scaled.
    start: Head | None
    start_logits: Mapping[str, Tensor]
    # `cross_validated` sets the rest.
    on_source: Change = None
    held_out: Tensor | None = None  # The out-of-fold `logits` of the source's sample.
    inverse_temperature: float = 1.0
    loss: float = 1.0  # On held-out units, as a share of the loss of guessing.

    @classmethod
    def build(cls, labels: Labels, states: Mapping[str, Tensor], blocks: Blocks, start: Head | None = None) -> Self:
        """The first role's `states` set the scale."""
        scaler, tags = Scaler.fit(next(iter(states.values())), blocks), labels.tagset.task.tag_count
        logits = {role: logits_of(start, own) if start else torch.zeros(len(own), tags) for role, own in states.items()}
        return cls(labels, scaler, {role: scaler.apply(own) for role, own in states.items()}, start, logits)

    @cached_property
    def source(self) -> list[Sample]:
        """The source's sample, if there is a source."""
        return [self.labels.sample("source")] if "source" in self.labels.tags else []

    def solve(self, samples: Sequence[Sample], penalty: float = PENALTY) -> Coefficients:
        features, offsets = (
            torch.cat([table[sample.role][sample.places] for sample in samples])
            for table in (self.features, self.start_logits)
        )
        tags, weights = torch.cat([item.tags for item in samples]), torch.cat([item.weights for item in samples])
        if self.start:  # What it knows of a class is not unlearned for lack of examples.
            offsets = offsets + _ABSENT * (self.labels.tagset.truths(tags).sum(0) == 0)
        return solve(features, offsets, tags, penalty, weights, self.on_source)

    def fit(self, samples: Sequence[Sample] = (), penalty: float = PENALTY) -> Change:
        """On the source and these samples. With none, the head stays as it was."""
        samples = [sample for sample in samples if len(sample.tags)]
        return self.solve([*self.source, *samples], penalty) if samples else self.on_source

    def logits(self, change: Change, role: str) -> Tensor:
        """[units, tags]"""
        added = functional.linear(self.features[role], *change) if change else 0
        return self.inverse_temperature * (self.start_logits[role] + added)

    def cross_validated(self) -> Self:
        """With the temperature and the loss that the source gives, and its head. With no source, the shots serve."""
        probe = plain = replace(self, on_source=None, held_out=None, inverse_temperature=1.0, loss=1.0)
        sample = self.source[0] if self.source else self.labels.sample("shots")
        if len(sample.tags) >= 2 * _FOLDS:
            logits = torch.zeros(len(sample.tags), self.labels.tagset.task.tag_count)
            for out in sample.folds(_FOLDS):
                logits[out] = plain.logits(plain.solve([sample.take(~out)]), sample.role)[sample.places[out]]
            factor, loss = fit_temperature(logits, sample.tags, sample.weights)
            shares = torch.bincount(sample.tags.flatten(), sample.weights.flatten()) / sample.weights.sum()
            loss /= max(float(torch.special.entr(shares).sum()), 1e-6)
            probe = replace(
                plain, held_out=factor * logits if self.source else None, inverse_temperature=factor, loss=loss
            )
        return replace(probe, on_source=plain.solve([sample])) if self.source else probe

    def centred_on_target(self) -> Self:
        """With the source's features moved to the target's mean. Its head moves with them."""
        assert self.on_source is not None
        (weight, bias), source = self.on_source, self.features["source"]
        offset = self.features["target"].mean(0) - source.mean(0)
        return replace(
            self, features={**self.features, "source": source + offset}, on_source=(weight, bias - weight @ offset)
        )

    def head(self, change: Change, offsets: Tensor, factor: float = 1.0) -> Head:
        """The head on the encoder's own states that gives `factor` times the `logits`, plus `offsets` [tags]."""
        head = self.scaler.to_head(change, self.start) if change else self.start
        assert head is not None
        return head.scaled(factor * self.inverse_temperature).shifted(offsets)
