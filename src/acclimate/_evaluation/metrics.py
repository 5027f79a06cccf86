"""A metric is some counts for each example, and a value from their sums. So each can be weighted and resampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acclimate._data.examples import Example, Prediction, Trigger

OUTCOMES = ("correct", "predicted", "gold")

Array: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]


def micro_f1(totals: ArrayLike) -> Array:
    """[..., 3] -> [...]: the F1 of summed, or weighted, outcomes. It is 0 with nothing predicted and nothing gold."""
    correct, predicted, gold = np.moveaxis(np.asarray(totals, dtype=np.float64), -1, 0)
    return 2 * correct / np.where(predicted + gold > 0, predicted + gold, 1)


def rates(correct: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
    }


@dataclass(frozen=True)
class Metric:
    name: str  # As it is stored.
    title: str  # As it is shown.
    count: Callable[[Example, Prediction], Sequence[int]]
    value: Callable[[ArrayLike], Array] = micro_f1  # [..., counts] -> [...], as a fraction of 1.

    def counts(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Counts:
        """[examples, counts]"""
        return np.array([self.count(*pair) for pair in zip(examples, predictions, strict=True)], dtype=np.int64)


def spans_of(example: Example, prediction: Prediction) -> tuple[set[Trigger], set[Trigger]]:
    """The gold and the predicted."""
    predicted = {Trigger(event["start"], event["end"], event["type"]) for event in prediction.get("events") or ()}
    return set(example.events or ()), predicted


def _count_spans(example: Example, prediction: Prediction, fields: int = 3) -> tuple[int, int, int]:
    gold, predicted = ({span[:fields] for span in spans} for spans in spans_of(example, prediction))
    return len(gold & predicted), len(predicted), len(gold)


def _count_labels(example: Example, prediction: Prediction) -> tuple[int, int, int]:
    gold, predicted = set(example.labels or ()), set(prediction.get("labels") or ())
    return len(gold & predicted), len(predicted), len(gold)


# Each counts OUTCOMES. A label is (hit, 1, 1), whose micro F1 is accuracy.
ACCURACY = Metric("accuracy", "accuracy", lambda example, found: (found.get("label") == example.label, 1, 1))
SPAN_F1 = Metric("f1", "F1", _count_spans)
LABEL_F1 = Metric("f1", "F1", _count_labels)
UNTYPED_SPAN_F1 = Metric("identification", "F1 of offsets alone", partial(_count_spans, fields=2))
METRICS = {metric.name: metric for metric in (ACCURACY, SPAN_F1)}  # Those that a task can be scored by.
