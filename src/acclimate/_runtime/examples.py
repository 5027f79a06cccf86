"""The example: one text or pair, with its label or triggers if it has them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NotRequired, TypedDict

UNITS = {"classify": "text", "match": "pair", "events": "word"}  # By task: what gets one prediction.
TASKS = tuple(UNITS)
LABEL_THRESHOLD = 0.5  # Where a text may have several labels, it gets those with a higher probability.


class Trigger(NamedTuple):
    """Character offsets, end exclusive."""

    start: int
    end: int
    type: str


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    text_pair: str | None = None
    label: str | None = None
    events: tuple[Trigger, ...] | None = None  # None is unlabelled; () is labelled as having no trigger.
    id: str | int | None = None
    doc_id: str | int | None = None
    domain: int = 0  # Which of several sources the example came from.
    genre: str | None = None  # The name of its domain, where the corpus gives one.
    row: int | None = field(default=None, compare=False)  # From 0, among the input's data rows, skipped ones too.
    line: int | None = field(default=None, compare=False)  # From 1: the physical line, or a workbook's row.
    pick_weight: float = field(default=1.0, compare=False)  # From `suggest`: how much of the target it stands for.
    labels: tuple[str, ...] | None = None  # In place of `label`, where a text may have several. () is none of them.
    weight: float = field(default=1.0, compare=False)  # In training: the estimator's sample_weight.

    @property
    def labelled(self) -> bool:
        return self.label is not None or self.labels is not None or self.events is not None

    @property
    def empty(self) -> bool:
        return not (self.text.strip() or self.text_pair)

    def without_labels(self) -> "Example":
        return replace(self, label=None, labels=None, events=None)

    def to_json(self) -> dict[str, Any]:
        events = None if self.events is None else [trigger._asdict() for trigger in self.events]
        fields = {
            "id": self.id,
            "doc_id": self.doc_id,
            "domain": self.genre,
            "text": self.text,
            "text_pair": self.text_pair,
            "label": self.label,
            "labels": None if self.labels is None else list(self.labels),
            "events": events,
        }
        return {name: value for name, value in fields.items() if value is not None}


class PredictedEvent(TypedDict):
    start: int
    end: int
    type: str
    score: float
    sure: NotRequired[bool]  # Only with `precision`.


class Prediction(TypedDict):
    """One row of `predict`: `label`, `score` and `scores` for classify and match, `events` for events."""

    id: NotRequired[str | int]
    doc_id: NotRequired[str | int]
    domain: NotRequired[str]
    text: str
    text_pair: NotRequired[str]
    label: NotRequired[str | None]
    labels: NotRequired[list[str]]  # In place of `label` and `score`, where a text may have several.
    score: NotRequired[float | None]
    scores: NotRequired[dict[str, float]]
    events: NotRequired[list[PredictedEvent]]
    sure: NotRequired[bool]  # Only with `precision`.


def count_labels(examples: Iterable[Example]) -> dict[str, int]:
    """Examples by label, or triggers by type, in label order."""
    counts: Counter[str] = Counter()
    for example in examples:
        if example.events is not None:
            counts.update(trigger.type for trigger in example.events)
        elif example.label is not None:
            counts[example.label] += 1
        elif example.labels:
            counts.update(example.labels)
    return dict(sorted(counts.items()))


def are_label_sets(examples: Iterable[Example]) -> bool:
    return any(example.labels is not None for example in examples)


def detect_task(examples: list[Example]) -> str:
    if any(example.events is not None for example in examples):
        return "events"
    return "match" if any(example.text_pair is not None for example in examples) else "classify"
