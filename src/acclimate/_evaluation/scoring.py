"""Scores in depth: by class, with an interval, and against a second model. All are fractions of 1."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from math import prod
from statistics import fmean
from typing import Any

from acclimate._evaluation.folds import evidence_weights
from acclimate._evaluation.groups import find_distinct, find_groups, sum_by_group
from acclimate._evaluation.intervals import LEVEL, Paired, paired_test
from acclimate._evaluation.jackknife import difference_interval, score_interval
from acclimate._evaluation.metrics import ACCURACY, LABEL_F1, SPAN_F1, UNTYPED_SPAN_F1, Array, Metric, rates, spans_of
from acclimate._runtime.examples import Example, PredictedEvent, Prediction
from acclimate._runtime.tasks import Task

# (gold, predicted). None stands for no trigger or no prediction, and no label of a user's can equal it.
Cell = tuple[str | None, str | None]


def score_classes(cells: Mapping[Cell, float], labels: Sequence[str]) -> dict[str, dict[str, float]]:
    """The scores of `labels`, and then of any others that occur."""
    gold: dict[str | None, float] = defaultdict(int)
    predicted: dict[str | None, float] = defaultdict(int)
    for (row, column), count in cells.items():
        gold[row] += count
        predicted[column] += count
    occurring = sorted(label for label in gold | predicted if label is not None)
    return {
        label: {**rates(cells.get((label, label), 0), predicted[label], gold[label]), "support": gold[label]}
        for label in (*labels, *occurring)
    }


def _weighted_counts(metric: Metric, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Array:
    return metric.counts(examples, predictions) * evidence_weights(examples, None)[:, None]


def _micro_rates(metric: Metric, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    return rates(*_weighted_counts(metric, examples, predictions).sum(0).tolist())


class Scoring:
    """Of one label for each example. Rates count each example by its `pick_weight`."""

    metric = ACCURACY
    _always_shows_none = False
    metric_names: tuple[str, ...] = ("accuracy", "macro-f1", "balanced-accuracy", "f1")  # That --metric may give.
    answer = "row"  # What --precision marks as sure.

    def confidence(self, prediction: Prediction) -> float | None:
        """The higher, the likelier it is that all of the prediction is right."""
        return prediction.get("score")

    def is_right(self, example: Example, prediction: Prediction) -> bool:
        return all(gold == predicted for gold, predicted in self.cells(example, prediction))

    def answers(self, prediction: Prediction) -> Iterator[tuple[Prediction | PredictedEvent, float | None]]:
        """Each with its confidence."""
        yield prediction, self.confidence(prediction)

    def scored_answers(self, example: Example, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        """The confidence of each answer, and whether it is right."""
        if (confidence := self.confidence(prediction)) is not None:
            yield confidence, self.is_right(example, prediction)

    def errors(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], field: str
    ) -> list[dict[str, Any]]:
        """The rows that are wrong, by the confidence of their surest wrong answer."""
        rows = []
        for example, prediction in zip(examples, predictions, strict=True):
            if not self.is_right(example, prediction):
                wrong = [score for score, right in self.scored_answers(example, prediction) if not right]
                rows.append(example.to_json() | {"predicted": prediction.get(field), "score": max(wrong, default=None)})
        return sorted(rows, key=lambda row: -(row["score"] or 0))

    def count_classes(self, classes: Sequence[str], example: Example, prediction: Prediction) -> list[int]:
        """Each of OUTCOMES in turn, for each class."""
        cells = list(self.cells(example, prediction))
        found = (
            [row for row, column in cells if row == column],
            [cell[1] for cell in cells],
            [cell[0] for cell in cells],
        )
        return [labels.count(label) for labels in found for label in classes]

    def cells(self, example: Example, prediction: Prediction) -> Iterator[Cell]:
        yield example.label, prediction.get("label")

    def scored_labels(self, example: Example, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        """The score of each label or span that was predicted, and whether it is right."""
        if (score := prediction.get("score")) is not None:
            yield score, prediction.get("label") == example.label

    def _confusion(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], weights: Sequence[float] | None = None
    ) -> dict[Cell, float]:
        """By default each example counts by its `pick_weight`."""
        cells: dict[Cell, float] = defaultdict(int)
        weights = weights or [example.pick_weight for example in examples]
        for example, prediction, weight in zip(examples, predictions, weights, strict=True):
            for cell in self.cells(example, prediction):
                cells[cell] += weight
        return cells

    def _details(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        return {}

    def headline(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        per_class = score_classes(self._confusion(examples, predictions), ())
        accuracy = _micro_rates(ACCURACY, examples, predictions)["f1"]
        return {"accuracy": accuracy, "macro_f1": fmean(row["f1"] for row in per_class.values())}

    def evaluate(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: Sequence[str],
        against: Sequence[Prediction] | None = None,
    ) -> dict[str, Any]:
        """Score the predictions of a model that knows `labels`, and compare them with a second model's, `against`."""
        metric, cells = self.metric, self._confusion(examples, predictions, [1] * len(examples))
        groups, distinct = find_groups(examples), len(find_distinct(examples))
        counts = sum_by_group(_weighted_counts(metric, examples, predictions), groups)
        weighted, plain = score_classes(self._confusion(examples, predictions), labels), score_classes(cells, labels)
        per_class = {label: found | {"support": plain[label]["support"]} for label, found in weighted.items()}
        axis = [*per_class, None] if self._always_shows_none or any(None in cell for cell in cells) else [*per_class]
        scores = {
            "examples": len(examples),
            **self.headline(examples, predictions),
            **self._details(examples, predictions),
            "interval": score_interval(metric, counts, LEVEL, distinct),
            **({"groups": len(counts)} if len(counts) < len(examples) else {}),
            **({"weighted": True} if len({example.pick_weight for example in examples}) > 1 else {}),
            "per_class": per_class,
            "confusion": {"labels": axis, "matrix": [[cells[row, column] for column in axis] for row in axis]},
        }
        if against is not None:
            theirs = sum_by_group(_weighted_counts(metric, examples, against), groups)
            scores["against"] = {
                "score": float(metric.value(theirs.sum(0))),
                **paired_test([Paired(metric, counts, theirs)]),
                "interval": difference_interval(metric, counts, theirs, LEVEL, distinct),
            }
        return scores


class SpanScoring(Scoring):
    metric = SPAN_F1
    _always_shows_none = True
    metric_names = ("f1", "macro-f1")
    answer = "span"

    def cells(self, example: Example, prediction: Prediction) -> Iterator[Cell]:
        """Every gold and every predicted span is in one cell. Two share a cell only if their offsets are equal."""
        gold, predicted = spans_of(example, prediction)
        yield from ((span.type, span.type) for span in gold & predicted)
        wrong: dict[tuple[int, int], tuple[list[str], list[str]]] = {}
        for side, spans in enumerate((gold - predicted, predicted - gold)):
            for start, end, kind in sorted(spans):
                wrong.setdefault((start, end), ([], []))[side].append(kind)
        for missed, spurious in wrong.values():
            yield from zip_longest(missed, spurious)

    def scored_labels(self, example: Example, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        for event in prediction.get("events") or ():
            yield event["score"], (event["start"], event["end"], event["type"]) in (example.events or ())

    scored_answers = scored_labels

    def answers(self, prediction: Prediction) -> Iterator[tuple[Prediction | PredictedEvent, float | None]]:
        return ((event, event["score"]) for event in prediction["events"])

    def _details(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        return {UNTYPED_SPAN_F1.name: _micro_rates(UNTYPED_SPAN_F1, examples, predictions)}

    def headline(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        return _micro_rates(SPAN_F1, examples, predictions)


class LabelSetScoring(Scoring):
    metric = LABEL_F1
    metric_names = ("f1", "macro-f1")

    def confidence(self, prediction: Prediction) -> float | None:
        scores = prediction["scores"].values()
        return prod(max(score, 1 - score) for score in scores) if scores else None

    def cells(self, example: Example, prediction: Prediction) -> Iterator[Cell]:
        gold, predicted = set(example.labels or ()), set(prediction.get("labels") or ())
        for label in gold | predicted:
            yield label if label in gold else None, label if label in predicted else None

    def scored_labels(self, example: Example, prediction: Prediction) -> Iterator[tuple[float, bool]]:
        for label in prediction.get("labels") or ():
            yield prediction["scores"][label], label in (example.labels or ())

    def headline(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        per_class = score_classes(self._confusion(examples, predictions), ())
        macro_f1 = fmean([row["f1"] for row in per_class.values()] or [0.0])
        return {**_micro_rates(LABEL_F1, examples, predictions), "macro_f1": macro_f1}

    def evaluate(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """One label is never taken for another, so there is no confusion matrix."""
        return {name: value for name, value in super().evaluate(*arguments, **options).items() if name != "confusion"}


_BY_FIELD = {"label": Scoring(), "labels": LabelSetScoring(), "events": SpanScoring()}


def scoring_for(task: Task) -> Scoring:
    return _BY_FIELD[task.field]
