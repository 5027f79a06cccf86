"""From examples to `trust`'s tensors and back: the sources as one frozen encoder reads them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._errors import InputError
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import build_frozen
from acclimate._fitting.subsets import count_read
from acclimate._heads.logistic import Scaler
from acclimate._heads.trust import Sources, Trust, Units
from acclimate._runtime.examples import Example
from acclimate._seeds import sample

_EXAMPLES_AT_ONCE = 1024


class Appraiser:
    def __init__(self, problem: Problem, encoder: NetworkEncoder, source: Sequence[Example]) -> None:
        self._problem, self._inputs, self._encoder, self._source = problem, problem.inputs, encoder, source
        states, tags, owners = self._read(source)
        self._scaler = Scaler.fit(states, encoder.network.feature_blocks)
        origins = torch.tensor([self._inputs.source_of(example) for example in source])[owners]
        weights = torch.zeros(len(tags))
        for origin in origins.unique():
            weights[origins == origin] = self._balance(tags[origins == origin])
        units = Units(self._scaler.apply(states), problem.tagset.truths(tags).float(), weights, owners)
        self.sources = Sources(units, origins, max(len(self._inputs.sources), 1))

    def _read(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor]:
        """Each unit's state, tag and example."""
        states = self._encoder.states(self._encoder.preprocessor.rows(examples), hold=False)
        return states, self._problem.tags(examples), torch.from_numpy(self._problem.task.owners(examples))

    def _balance(self, tags: Tensor) -> Tensor:
        """[units], even where a task has a weight for each of a unit's labels."""
        return self._problem.tagset.balance(tags).view(len(tags), -1).mean(1)

    def _units(self, examples: Sequence[Example], tags: Tensor | None = None) -> Units:
        """Under their own `tags`, or others."""
        states, own, owners = self._read(examples)
        tags = own if tags is None else tags
        return Units(self._scaler.apply(states), self._problem.tagset.truths(tags).float(), self._balance(tags), owners)

    def weigh(self, shots: Sequence[Example], tags: Tensor | None = None) -> Trust:
        """By the shots that have a label, or by all under other `tags`."""
        return self.sources.weigh(self._units([shot for shot in shots if shot.labelled or tags is not None], tags))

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
            units = self._units(some := unread[first : first + _EXAMPLES_AT_ONCE])
            values = self.sources.alignments(step.logits(units.features), units.truths)
            found |= zip(map(id, some), self._by_example(values, units, len(some)), strict=True)
        return [found[id(example)] for example in examples]


class Appraisal(NamedTuple):
    appraiser: Appraiser
    trust: Trust
    measured_on: str  # A role.
    weights: list[float] | None = None  # Of the source examples, if the model was trained under them.


def build_appraiser(problem: Problem, encoder: NetworkEncoder, most: int | None = None) -> Appraiser:
    """On the encoder's backbone, and at most so many examples, in equal parts from the sources."""
    job, source, sources = problem.job, problem.examples["source"], problem.inputs.sources
    if not (encoder.frozen or job.word_vectors):  # Tuned on a source, it would make wrong labels look right.
        with suppress(InputError):  # The folder that a fitted model's backbone came from may be gone.
            encoder = build_frozen(problem, encoder.backbone)
    each = max(1, min(most or len(source), count_read(problem, "source")) // max(len(sources), 1))
    parts = [[item for item in source if item.domain in own.domains] for own in sources] or [source]
    return Appraiser(problem, encoder, [item for part in parts for item in sample(part, each, job.seed, "appraise")])
