"""Scores in depth: by class, with an interval, and against a second model. All are fractions of 1."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from math import prod
from statistics import fmean
from typing import Any

from acclimate._evaluation.groups import find_distinct, find_groups, sum_by_group
from acclimate._evaluation.intervals import LEVEL, Paired, paired_test
from acclimate._evaluation.jackknife import difference_interval, score_interval
from acclimate._evaluation.metrics import ACCURACY, LABEL_F1, SPAN_F1, UNTYPED_SPAN_F1, rates, spans_of
from acclimate._runtime.examples import Example, Prediction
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


class Scoring:
    """Of one label for each example."""

    metric = ACCURACY
    _always_shows_none = False
    metric_names: tuple[str, ...] = ("accuracy", "macro-f1", "balanced-accuracy", "f1")  # That --metric may give.
    scores_rows = True  # A whole prediction has a `confidence`.

    def confidence(self, prediction: Prediction) -> float | None:
        """The higher, the likelier it is that all of the prediction is right."""
        return prediction.get("score")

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

    def _confusion(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Counter[Cell]:
        return Counter(cell for pair in zip(examples, predictions, strict=True) for cell in self.cells(*pair))

    def _details(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        return {}

    def headline(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        per_class = score_classes(self._confusion(examples, predictions), ())
        accuracy = float(ACCURACY.value(ACCURACY.counts(examples, predictions).sum(0)))
        return {"accuracy": accuracy, "macro_f1": fmean(row["f1"] for row in per_class.values())}

    def evaluate(
        self,
        examples: Sequence[Example],
        predictions: Sequence[Prediction],
        labels: Sequence[str],
        against: Sequence[Prediction] | None = None,
    ) -> dict[str, Any]:
        """Score the predictions of a model that knows `labels`, and compare them with a second model's, `against`."""
        metric, cells = self.metric, self._confusion(examples, predictions)
        groups, distinct = find_groups(examples), len(find_distinct(examples))
        counts, per_class = sum_by_group(metric.counts(examples, predictions), groups), score_classes(cells, labels)
        axis = [*per_class, None] if self._always_shows_none or any(None in cell for cell in cells) else [*per_class]
        scores = {
            "examples": len(examples),
            **self.headline(examples, predictions),
            **self._details(examples, predictions),
            "interval": score_interval(metric, counts, LEVEL, distinct),
            **({"groups": len(counts)} if len(counts) < len(examples) else {}),
            "per_class": per_class,
            "confusion": {"labels": axis, "matrix": [[cells[row, column] for column in axis] for row in axis]},
        }
        if against is not None:
            theirs = sum_by_group(metric.counts(examples, against), groups)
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
    scores_rows = False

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

    def _details(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        return {UNTYPED_SPAN_F1.name: rates(*UNTYPED_SPAN_F1.counts(examples, predictions).sum(0).tolist())}

    def headline(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        return rates(*SPAN_F1.counts(examples, predictions).sum(0).tolist())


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
        return {**rates(*LABEL_F1.counts(examples, predictions).sum(0).tolist()), "macro_f1": macro_f1}

    def evaluate(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """One label is never taken for another, so there is no confusion matrix."""
        return {name: value for name, value in super().evaluate(*arguments, **options).items() if name != "confusion"}


_BY_FIELD = {"label": Scoring(), "labels": LabelSetScoring(), "events": SpanScoring()}


def scoring_for(task: Task) -> Scoring:
    return _BY_FIELD[task.field]
