"""A model, as far as predicting goes: a task, weighted members, and a calibration. None is changed in place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from .encoder import Encoder, Head
from .examples import Example, Prediction
from .tasks import Array, Task

EXAMPLES_AT_ONCE = 2048
_Encoder = TypeVar("_Encoder", bound=Encoder, covariant=True)


class Scores(NamedTuple):
    probabilities: Array  # [units, tags]
    cut: int  # How many examples were cut at the length limit.


class Calibration(NamedTuple):
    factor: float  # On the logits: the inverse temperature. It changes no prediction but for its score.
    offsets: tuple[float, ...]  # Added to each tag's logit before that: the thresholds of --metric.

    def apply(self, probabilities: Array, task: Task) -> Array:
        """[units, tags]"""
        logits = task.to_logits(probabilities) + np.array(self.offsets, np.float32)
        return task.probabilities(np.float32(self.factor) * logits)


@dataclass(frozen=True, eq=False)
class Member(Generic[_Encoder]):
    encoder: _Encoder
    head: Head
    weight: float = 1.0
    reads_documents: ClassVar[bool] = False  # For spans: running text is given to it whole, and not by the sentence.

    def score(self, task: Task, examples: Sequence[Example]) -> Scores:
        logits, rows = self.encoder.encode(examples, self.head)
        return Scores(task.for_decoding(task.probabilities(logits), rows), sum(row.cut for row in rows))


def combine(task: Task, parts: Sequence[Array], weights: Sequence[float], *, adds_logits: bool = True) -> Array:
    """The probabilities [units, tags] of the weighted mean of the `parts`' logits, or the mean of the `parts`."""
    if len(parts) == 1:
        return parts[0]
    stacked, shares = np.stack(parts), np.array(weights, np.float32).reshape(-1, 1, 1) / np.float32(sum(weights))
    return task.probabilities((task.to_logits(stacked) * shares).sum(0)) if adds_logits else (stacked * shares).sum(0)


@dataclass(frozen=True, eq=False)
class Predictor(Generic[_Encoder]):
    """Units do not depend on the tokenizer, so any members can be averaged."""

    task: Task
    members: Sequence[Member[_Encoder]]
    adds_logits: bool = True  # It averages the members' logits, and not their probabilities.
    calibration: Calibration | None = None

    def score(self, examples: Sequence[Example]) -> Scores:
        parts, cuts = zip(*(member.score(self.task, examples) for member in self.members), strict=True)
        mean = combine(self.task, parts, [member.weight for member in self.members], adds_logits=self.adds_logits)
        return Scores(self.calibration.apply(mean, self.task) if self.calibration else mean, max(cuts))

    def probabilities(self, examples: Sequence[Example]) -> Array:
        """[units, tags]"""
        return self.score(examples).probabilities

    def decode(self, examples: Sequence[Example], probabilities: Array) -> list[Prediction]:
        """The predicted fields, from its own `probabilities`."""
        return self.task.decode_all(examples, probabilities, self.calibration.factor if self.calibration else 1.0)

    def predict_and_count_cut(self, examples: Sequence[Example]) -> tuple[list[Prediction], int]:
        predictions, cut = list[Prediction](), 0
        for start in range(0, len(examples), EXAMPLES_AT_ONCE):
            some = [example.without_labels() for example in examples[start : start + EXAMPLES_AT_ONCE]]
            scores = self.score(some)
            pairs = zip(some, self.decode(some, scores.probabilities), strict=True)
            predictions += [cast(Prediction, example.to_json() | found) for example, found in pairs]
            cut += scores.cut
        return predictions, cut

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        return self.predict_and_count_cut(examples)[0]

    def map_heads(self, change: Callable[[Head], Head]) -> Self:
        return replace(self, members=[Member(item.encoder, change(item.head), item.weight) for item in self.members])

    def shifted(self, offsets: ArrayLike) -> Self:
        """With `offsets` [tags] added to each member's logits."""
        return self.map_heads(lambda head: head.shifted(offsets))
