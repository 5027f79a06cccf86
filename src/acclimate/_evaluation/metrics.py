"""A metric is some counts for each example, and a value from their sums. So each can be weighted and resampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acclimate._runtime.examples import Example, Prediction, Trigger

OUTCOMES = ("correct", "predicted", "gold")
ONE_CLASS = "f1:"  # Before a label, in the name of its F1.

Array: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]


def micro_f1(totals: ArrayLike) -> Array:
    """[..., 3] -> [...]: the F1 of summed, or weighted, outcomes. It is 0 with nothing predicted and nothing gold."""
    correct, predicted, gold = np.moveaxis(np.asarray(totals, dtype=np.float64), -1, 0)
    return 2 * correct / np.where(predicted + gold > 0, predicted + gold, 1)


def _by_class(totals: ArrayLike) -> Array:
    """[..., 3 * classes] -> [3, ..., classes]"""
    return np.array(np.split(np.asarray(totals, dtype=np.float64), len(OUTCOMES), axis=-1))


def _mean_ratio(parts: Array, wholes: Array) -> Array:
    """Over the classes that have a whole, as in scikit-learn."""
    return (parts / np.where(wholes > 0, wholes, 1)).sum(-1) / np.maximum((wholes > 0).sum(-1), 1)


def macro_f1(totals: ArrayLike) -> Array:
    correct, predicted, gold = _by_class(totals)
    return _mean_ratio(2 * correct, predicted + gold)


def mean_recall(totals: ArrayLike) -> Array:
    correct, _, gold = _by_class(totals)
    return _mean_ratio(correct, gold)


def rates(correct: float, predicted: float, gold: float) -> dict[str, float]:
    return {
        "precision": correct / (predicted or 1),
        "recall": correct / (gold or 1),
        "f1": 2 * correct / (predicted + gold or 1),
    }


@dataclass(frozen=True)
class Metric:
    name: str  # As it is stored.
    title: str  # As it is shown.
    count: Callable[[Example, Prediction], Sequence[int]]
    value: Callable[[ArrayLike], Array] = micro_f1  # [..., counts] -> [...], as a fraction of 1.
    classes: tuple[str, ...] = ()  # If it counts them apart: each of OUTCOMES in turn, for each of these.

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
MACRO_F1 = replace(ACCURACY, name="macro-f1", title="macro F1", value=macro_f1)
BALANCED_ACCURACY = replace(ACCURACY, name="balanced-accuracy", title="balanced accuracy", value=mean_recall)
_FORMULAS = {metric.name: metric for metric in (ACCURACY, SPAN_F1, MACRO_F1, BALANCED_ACCURACY)}


def formula_of(name: str) -> Metric:
    """For its title, and its value from stored counts. `choose_metric` adds how a task's examples are counted."""
    if name.startswith(ONE_CLASS):
        return replace(SPAN_F1, name=name, title=f"F1 of {name.removeprefix(ONE_CLASS)!r}")
    return _FORMULAS[name]
