"""Sample weights on the source, estimated from the shots by MWR's rule on fixed features.

A few shots can judge a few sources far better than thousands of rows. So they weigh the sources first, and the rows
are then aligned with the shots and the trusted sources together. What the shots cannot fault keeps a weight of 1.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._heads.alignment import Step, cosine, newton_step, slope

_CLEAR = 1.64  # Standard errors: one-sided, 5%.
_PLAIN = 2.33  # 1%, to tell the user that labels are inverted.
_INVERTED_BELOW = -0.3
_SUREST = 0.25  # Of a source's units. A hard task has few mistakes among them, and wrong labels are as common there.
_TOLERATED_MISTAKES = 0.18  # A weak encoder makes nearly as many on a clean source.
_ROUNDS = 3
_LIGHTEST = 0.05  # A source that would weigh less is left out.


class Units(NamedTuple):
    features: Tensor  # [units, features], of unit total variance.
    truths: Tensor  # [units, tags], of 1 and 0.
    weights: Tensor  # [units], which balance the tags.
    owners: Tensor  # [units]: the example that each belongs to.

    def take(self, kept: Tensor) -> "Units":
        return Units(*(part[kept] for part in self))


class Finding(NamedTuple):
    """On one source."""

    worth: float  # The shots' alignment with its step: 1 if that would fit their labels, below 0 if it harms.
    weight: float
    inverted: bool = False
    noisy: bool = False


class Trust(NamedTuple):
    findings: list[Finding]
    weights: Tensor  # [source units]
    shots: Units  # That they were weighed by.

    @property
    def whole(self) -> bool:
        return all(finding.weight == 1 and not finding.noisy for finding in self.findings)


def _lead(first: float, second: float, examples: int) -> float:
    """How many standard errors one cosine lies above another, by Fisher's transformation."""
    first, second = (math.atanh(max(-0.99, min(value, 0.99))) for value in (first, second))
    return (first - second) * max(examples - 3, 0) ** 0.5


class Sources:
    """Each source's own step. No shot goes into it, so one serves every fold."""

    def __init__(self, units: Units, origins: Tensor, count: int) -> None:
        """`origins` [units] says which of the `count` sources each unit is from."""
        self.units, self.origins = units, origins
        self.mean = units.weights @ units.truths / units.weights.sum()  # [tags]
        self._parts = [units.take((origins == at) & (units.weights > 0)) for at in range(count)]
        self._steps = [newton_step(part.features, part.truths, part.weights) for part in self._parts]
        # How well each predicts its own labels.
        self.fits = [
            cosine(step.held_out, part.truths, part.weights)
            for step, part in zip(self._steps, self._parts, strict=True)
        ]

    def alignments(self, logits: Tensor, truths: Tensor) -> Tensor:
        """[units], from −1 to 1: r_i · Dᵀx_i, as a share of what a step that fitted the unit's label would give."""
        residuals = truths - self.mean
        return (((logits - self.mean) * residuals).sum(1) / residuals.square().sum(1).clamp(min=1e-6)).clamp(-1, 1)

    def _errs_where_sure(self, at: int) -> bool:
        labelled = self._parts[at].truths.any(1)
        top, truths = self._steps[at].held_out[labelled].topk(2), self._parts[at].truths[labelled]
        surest = (top.values[:, 0] - top.values[:, 1]).topk(math.ceil(_SUREST * len(top.values))).indices
        mistakes = len(surest) - float(truths[surest, top.indices[surest, 0]].sum())
        tolerated = _TOLERATED_MISTAKES * len(surest)
        return mistakes > tolerated + _CLEAR * tolerated**0.5

    def _judge(self, at: int, shots: Units) -> Finding:
        """Against the best source, on the classes that this one has: to lack a class is no fault."""
        known = self._parts[at].truths.any(0)
        shots = shots.take(shots.truths[:, known].any(1))
        logits, truths = [step.logits(shots.features)[:, known] for step in self._steps], shots.truths[:, known]
        cosines = [cosine(own, truths, shots.weights) for own in logits]
        own, best, count = cosines[at], max(0.0, *cosines), len(shots.owners.unique())
        weight = 1.0
        if _lead(best, own, count) > _CLEAR:
            weight = (own / best) ** 2 if own > 0 else 0.0
        inverted = own < _INVERTED_BELOW and _lead(0, own, count) > _PLAIN
        # Its head predicts the shots' labels better than its own.
        noisy = _lead(own, max(self.fits[at], 0), count) > _CLEAR and self._errs_where_sure(at)
        return Finding(slope(logits[at], truths, shots.weights), weight * (weight >= _LIGHTEST), inverted, noisy)

    def step(self, weights: Tensor, shots: Units) -> Step:
        """Of the shots and the source under these `weights`, with the source's held-out logits."""
        features, truths = (torch.cat(pair) for pair in zip(self.units[:2], shots[:2], strict=True))
        step = newton_step(features, truths, torch.cat([weights * self.units.weights, shots.weights]))
        return step._replace(held_out=step.held_out[: len(weights)])

    def weigh(self, shots: Units) -> Trust:
        findings = [self._judge(at, shots) for at in range(len(self._parts))]
        weights = start = torch.tensor([finding.weight for finding in findings])[self.origins]
        doubted = torch.tensor([finding.noisy for finding in findings])[self.origins]
        for _ in range(_ROUNDS if doubted.any() else 0):
            found = self.alignments(self.step(weights, shots).held_out, self.units.truths)
            # MWR keeps the units that agree. This is that rule made soft, since a small alignment's sign is chance.
            agrees = functional.sigmoid(1 + 2 * found / found[doubted].square().mean().sqrt().clamp(min=1e-6))
            weights = torch.where(doubted, start * agrees, start)
        return Trust(findings, weights, shots)
