"""A task turns labels into tags, and probabilities back into predictions.

A *unit* is what gets one prediction: a text, a pair or a word. A *label* is the user's class or span type, and a *tag*
is one output of the head. A *group* is the tags that count as one class: B-Attack and I-Attack are one, and O another.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .examples import LABEL_THRESHOLD, UNITS, Example, PredictedEvent, Prediction, count_labels
from .rows import NO_LABEL, Row
from .viterbi import viterbi
from .words import Span, group_tags, split_words, tag_words

Array: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]
_Value = TypeVar("_Value")
_LEAST_PROBABILITY = 1e-37  # Near the least that float32 holds.
_LEAST_DOUBT = 2.0**-24  # The least by which a float32 falls short of 1.


class Task:
    """One class for each text or pair."""

    field: ClassVar[str] = "label"  # Of an example and of a prediction.
    exclusive: ClassVar[bool] = True  # A unit has one tag, so the shares of the groups sum to 1.
    background: ClassVar[int] = 0  # How many groups stand for no label. They come first.

    def __init__(self, name: str, labels: Sequence[str]) -> None:
        self.name, self.unit, self.labels = name, UNITS[name], list(labels)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords with which `build_task` gives this task again."""
        return {"label_sets": not self.exclusive}

    @property
    def tag_groups(self) -> list[int]:
        return list(range(self.background, self.group_count))

    @property
    def tag_count(self) -> int:
        return len(self.tag_groups)

    @property
    def group_count(self) -> int:
        return self.background + len(self.labels)

    def by_label(self, values: Iterable[_Value]) -> dict[str, _Value]:
        """From a value for each group, those of the labels."""
        return dict(zip(self.labels, list(values)[self.background :], strict=True))

    def words(self, text: str) -> list[Span]:
        return split_words(text)

    def count_units(self, examples: Sequence[Example]) -> list[int]:
        return [1] * len(examples)

    def owners(self, examples: Sequence[Example]) -> Indices:
        """[units]: the example that each belongs to."""
        return np.repeat(np.arange(len(examples)), self.count_units(examples))

    def split(self, examples: Sequence[Example], values: Array) -> list[Array]:
        """Values [units, ...] example by example."""
        return [values[start:end] for start, end in pairwise(accumulate(self.count_units(examples), initial=0))]

    def tags(self, examples: Sequence[Example]) -> Indices:
        """[units], with NO_LABEL where an example has none."""
        tags: dict[str | None, int] = {label: tag for tag, label in enumerate(self.labels)}
        return np.array([tags.get(example.label, NO_LABEL) for example in examples], np.int64)

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        """Labels that no sequence of tags can express."""
        return 0

    def probabilities(self, logits: Array) -> Array:
        """[units, tags]"""
        raised = np.exp(logits - logits.max(-1, keepdims=True))
        return raised / raised.sum(-1, keepdims=True)

    def to_logits(self, probabilities: Array) -> Array:
        """Logits that give these probabilities."""
        return np.log(probabilities.clip(min=_LEAST_PROBABILITY))

    def expected_errors(self, probabilities: Array) -> Array:
        """[units]"""
        return 1 - probabilities.max(-1)

    def for_decoding(self, probabilities: Array, rows: Sequence[Row]) -> Array:
        """The probabilities [units, tags] of these rows, mended for what their tokens keep a network from telling."""
        return probabilities

    def _decode(self, example: Example, probabilities: Array) -> dict[str, Any]:
        """The predicted fields of an example, from its units' probabilities [units, tags]."""
        if example.empty:
            return {"label": None, "score": None, "scores": {}}
        scores = dict(zip(self.labels, probabilities[0].tolist(), strict=True))
        label = max(scores, key=scores.__getitem__)
        return {"label": label, "score": scores[label], "scores": scores}

    def decode_all(self, examples: Sequence[Example], probabilities: Array, factor: float = 1.0) -> list[Prediction]:
        """`factor` is the inverse temperature that the probabilities have had, which must change no label."""
        pairs = zip(examples, self.split(examples, probabilities), strict=True)
        return [cast(Prediction, self._decode(*pair)) for pair in pairs]


class LabelSetTask(Task):
    """Any number of labels for each text or pair. Each output is a yes or no of its own."""

    field = "labels"
    exclusive = False
    background = 1

    def tags(self, examples: Sequence[Example]) -> Indices:
        """[units, tags]: a mark for each label."""
        given = (example.labels for example in examples)
        marks = [[NO_LABEL if own is None else label in own for label in self.labels] for own in given]
        return np.array(marks, np.int64).reshape(len(examples), len(self.labels))

    def probabilities(self, logits: Array) -> Array:
        return np.exp(-np.logaddexp(0, -logits))

    def to_logits(self, probabilities: Array) -> Array:
        clipped = probabilities.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT)
        return np.log(clipped / (1 - clipped))

    def expected_errors(self, probabilities: Array) -> Array:
        return np.minimum(probabilities, 1 - probabilities).sum(-1)

    def _decode(self, example: Example, probabilities: Array) -> dict[str, Any]:
        scores = {} if example.empty else dict(zip(self.labels, probabilities[0].tolist(), strict=True))
        return {"labels": [label for label, score in scores.items() if score > LABEL_THRESHOLD], "scores": scores}


class SpanTask(Task):
    """Named entities and event triggers, as a BIO tag for each word."""

    field = "events"
    background = 1

    def __init__(
        self,
        name: str,
        labels: Sequence[str],
        *,
        fine_words: bool = False,
        split_cost: float | None = None,
        whole_names: bool = False,
    ) -> None:
        """With a `split_cost`, tags are decoded by Viterbi, and with none each word gets its likeliest.

        With `whole_names`, running text is not split into sentences inside a span, as it might be in "Intl. Paper".
        """
        super().__init__(name, labels)
        if not (split_cost is None or (isinstance(split_cost, int | float) and 0 <= split_cost < math.inf)):
            raise ValueError(f"split_cost must be a number of 0 or more, not {split_cost!r:.80}")
        self.fine_words, self.split_cost, self.whole_names = fine_words, split_cost, whole_names

    @property
    def options(self) -> dict[str, Any]:
        own = {"fine_words": self.fine_words, "split_cost": self.split_cost, "whole_names": self.whole_names}
        return super().options | own

    @property
    def tag_groups(self) -> list[int]:
        return [(tag + 1) // 2 for tag in range(2 * len(self.labels) + 1)]

    def words(self, text: str) -> list[Span]:
        return split_words(text, fine=self.fine_words)

    def count_units(self, examples: Sequence[Example]) -> list[int]:
        return [len(self.words(example.text)) for example in examples]

    def tags(self, examples: Sequence[Example]) -> Indices:
        tags: list[int] = []
        for example in examples:
            words, spans = self.words(example.text), example.events
            tags += [NO_LABEL] * len(words) if spans is None else tag_words(words, spans, self.labels)[0]
        return np.array(tags, np.int64)

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        types = list(count_labels(examples))
        return sum(tag_words(self.words(item.text), item.events, types)[1] for item in examples if item.events)

    def for_decoding(self, probabilities: Array, rows: Sequence[Row]) -> Array:
        """Words that share a token get one tag, and each B would begin a span. So all but the first continue."""
        steps = (step for row in rows for step in pairwise((-1, *(row.positions or ()))))
        follows = np.array([before == place for before, place in steps], bool)
        mended, moved = probabilities.copy(), probabilities[:, 1::2] * follows[:, None]
        mended[:, 1::2] -= moved
        mended[:, 2::2] += moved
        return mended

    def _events(self, words: Sequence[Span], tags: Indices, probabilities: Array) -> list[PredictedEvent]:
        scores = probabilities[np.arange(len(tags)), tags]
        return [
            {
                "start": words[first][0],
                "end": words[last][1],
                "type": self.labels[kind],
                "score": float(scores[first : last + 1].mean()),
            }
            for first, last, kind in group_tags(tags.tolist())
        ]

    def decode_all(self, examples: Sequence[Example], probabilities: Array, factor: float = 1.0) -> list[Prediction]:
        # Tags from all of an example's windows are read as one sequence, so a span may cross a window's edge.
        words = [self.words(example.text) for example in examples]
        lengths = np.array([len(own) for own in words], np.int64)
        if self.split_cost is None:
            tags = probabilities.argmax(-1)
        else:
            tags = viterbi(self.to_logits(probabilities), lengths, factor * self.split_cost)
        parts = (slice(end - length, end) for end, length in zip(lengths.cumsum(), lengths, strict=True))
        return [
            cast(Prediction, {"events": self._events(own, tags[part], probabilities[part])})
            for own, part in zip(words, parts, strict=True)
        ]


def build_task(name: str, labels: Sequence[str], *, label_sets: bool = False, **options: Any) -> Task:
    """`options` are those of `SpanTask`."""
    kind = SpanTask if UNITS[name] == "word" else LabelSetTask if label_sets else Task
    return kind(name, labels, **options)
