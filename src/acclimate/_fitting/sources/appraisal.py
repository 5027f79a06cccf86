"""From examples to `trust`'s tensors and back: the sources as one frozen encoder reads them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._encoders.logistic import standardise
from acclimate._errors import InputError
from acclimate._fitting.auto.shortlist import build_frozen
from acclimate._fitting.builder import Builder
from acclimate._fitting.sources.trust import Sources, Trust, Units
from acclimate._inference.units import unit_features
from acclimate._methods.stage import Context
from acclimate._seeds import sample
from acclimate._tasks.batch import unit_examples, unit_tags
from acclimate._training.learner import Learner

_MOST_READ, _MOST_UNITS = 10_000, 80_000
_EXAMPLES_AT_ONCE = 1024


class Appraiser:
    def __init__(self, builder: Builder, context: Context, source: Sequence[Example]) -> None:
        self._inputs, self._network, self._task, self._source = builder.inputs, context.network, context.task, source
        states, tags, owners = self._read(source)
        blocks = [(states.shape[1], 1.0)] if self._network.shape.head else self._network.feature_blocks
        self._mean, self._factors = standardise(states, blocks)
        origins = torch.tensor([self._inputs.source_of(example) for example in source])[owners]
        weights = torch.zeros(len(tags))
        for origin in origins.unique():
            weights[origins == origin] = self._balance(tags[origins == origin])
        units = Units(self._scale(states), self._task.truths(tags).float(), weights, owners)
        self.sources = Sources(units, origins, max(len(self._inputs.sources), 1))

    def _read(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor]:
        """Each unit's state, tag and example."""
        rows = self._task.encode(examples)
        return unit_features(self._network, self._task, rows, keep=False), unit_tags(rows), unit_examples(rows)

    def _scale(self, states: Tensor) -> Tensor:
        return ((states - self._mean) * self._factors)[:, self._factors > 0]

    def _balance(self, tags: Tensor) -> Tensor:
        """[units], even where a task has a weight for each of a unit's labels."""
        return self._task.balance(tags).view(len(tags), -1).mean(1)

    def units(self, examples: Sequence[Example], tags: Tensor | None = None) -> Units:
        """Under their own `tags`, or others."""
        states, own, owners = self._read(examples)
        tags = own if tags is None else tags
        return Units(self._scale(states), self._task.truths(tags).float(), self._balance(tags), owners)

    def _by_example(self, values: Tensor, units: Units, count: int) -> list[float]:
        """The mean over each example's units. Those with an unusual label count most, as they do in a gradient."""
        shares = (units.truths - self.sources.mean).square().sum(1).clamp(min=1e-3)
        sums, totals = (torch.zeros(count).index_add_(0, units.owners, part) for part in (values * shares, shares))
        return (sums / totals.clamp(min=1e-6)).tolist()

    def _of_read(self, values: Tensor) -> dict[int, float]:
        found = self._by_example(values, self.sources.units, len(self._source))
        return dict(zip(map(id, self._source), found, strict=True))

    def weights(self, trust: Trust, examples: Sequence[Example]) -> list[float]:
        """An example that was not read has its source's."""
        read = self._of_read(trust.weights)
        return [read.get(id(item), trust.findings[self._inputs.source_of(item)].weight) for item in examples]

    def alignments(self, trust: Trust, examples: Sequence[Example]) -> list[float]:
        """With the step of the shots and the trusted rows, less each row's own part in it."""
        step = self.sources.step(trust.weights, trust.shots)
        found = self._of_read(self.sources.alignments(step.held_out, self.sources.units.truths))
        unread = [example for example in examples if id(example) not in found]
        for first in range(0, len(unread), _EXAMPLES_AT_ONCE):
            units = self.units(some := unread[first : first + _EXAMPLES_AT_ONCE])
            values = self.sources.alignments(step.logits(units.features), units.truths)
            found |= zip(map(id, some), self._by_example(values, units, len(some)), strict=True)
        return [found[id(example)] for example in examples]


class Appraisal(NamedTuple):
    appraiser: Appraiser
    trust: Trust
    measured_on: str  # A role.
    weights: list[float] | None = None  # Of the source examples, if the model was trained under them.


def _as_pretrained(builder: Builder, learner: Learner) -> Context:
    """Tuned on a source, an encoder would make its wrong labels look right."""
    if learner.context.network.shape.tuning != "frozen" and not builder.job.word_vectors:
        with suppress(InputError):  # The folder that a fitted model's backbone came from may be gone.
            return build_frozen(builder, learner.member.backbone).context
    return learner.context


def build_appraiser(builder: Builder, learner: Learner, most: int = _MOST_READ) -> Appraiser:
    """On the learner's backbone, and at most so many examples, in equal parts from the sources."""
    job, source, context = builder.job, builder.examples["source"], _as_pretrained(builder, learner)
    units = sum(len(row.labels) for row in context.rows["source"])
    each = max(1, min(most, len(source) * _MOST_UNITS // max(units, 1)) // len(builder.inputs.sources))
    parts = ([item for item in source if item.domain in own.domains] for own in builder.inputs.sources)
    return Appraiser(builder, context, [item for part in parts for item in sample(part, each, job.seed, "appraise")])
