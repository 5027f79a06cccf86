"""Scores in depth: by class, with an interval, and against a second model. All are fractions of 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acclimate._data.examples import Example, Prediction, Trigger
from acclimate._seeds import derive_seed

LEVEL = 0.95
OUTCOMES = ("correct", "predicted", "gold")
_DRAWS = 10_000
_DRAWS_AT_ONCE = 500  # Bounds the memory when examples have thousands of different outcomes.
_TIE = 1e-12  # Equal differences can round differently.

Counts = NDArray[np.int64]
# (gold, predicted). None stands for no trigger or no prediction, and no label of a user's can equal it.
Cell = tuple[str | None, str | None]


def _triggers(example: Example, prediction: Prediction) -> tuple[set[Trigger], set[Trigger]]:
    predicted = {Trigger(event["start"], event["end"], event["type"]) for event in prediction.get("events") or ()}
    return set(example.events or ()), predicted


def _outcome(example: Example, prediction: Prediction) -> tuple[int, int, int]:
    if example.events is None:
        return int(prediction.get("label") == example.label), 1, 1
    gold, predicted = _triggers(example, prediction)
    return len(gold & predicted), len(predicted), len(gold)


def count_outcomes(examples: Sequence[Example], predictions: Sequence[Prediction]) -> Counts:
    """[examples, 3]: (correct, predicted, gold). A label counts as (hit, 1, 1), so that its micro F1 is accuracy."""
    outcomes = (_outcome(*pair) for pair in zip(examples, predictions, strict=True))
    return np.fromiter(outcomes, dtype=np.dtype((np.int64, 3)))


def micro_f1(totals: ArrayLike) -> NDArray[np.float64]:
    """[..., 3] -> [...]: the F1 of summed, or weighted, outcomes. It is 0 with nothing predicted and nothing gold."""
    correct, predicted, gold = np.moveaxis(np.asarray(totals, dtype=np.float64), -1, 0)
    return 2 * correct / np.where(predicted + gold > 0, predicted + gold, 1)


def rates(correct: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
    }


def _cells(example: Example, prediction: Prediction) -> Iterator[Cell]:
    """Every gold and every predicted trigger is in one cell. Two share a cell only if their spans are equal."""
    if example.events is None:
        yield example.label, prediction.get("label")
        return
    gold, predicted = _triggers(example, prediction)
    yield from ((trigger.type, trigger.type) for trigger in gold & predicted)
    wrong: dict[tuple[int, int], tuple[list[str], list[str]]] = {}
    for side, triggers in enumerate((gold - predicted, predicted - gold)):
        for start, end, kind in sorted(triggers):
            wrong.setdefault((start, end), ([], []))[side].append(kind)
    for missed, spurious in wrong.values():
        yield from zip_longest(missed, spurious)


def _count_cells(examples: Sequence[Example], predictions: Sequence[Prediction]) -> Counter[Cell]:
    return Counter(cell for pair in zip(examples, predictions, strict=True) for cell in _cells(*pair))


def _score_classes(cells: Counter[Cell], labels: Sequence[str]) -> dict[str, dict[str, float]]:
    """The scores of `labels`, and then of any others that occur."""
    gold: Counter[str | None] = Counter()
    predicted: Counter[str | None] = Counter()
    for (row, column), count in cells.items():
        gold[row] += count
        predicted[column] += count
    occurring = sorted(label for label in gold | predicted if label is not None)
    return {
        label: {**rates(cells[label, label], predicted[label], gold[label]), "support": gold[label]}
        for label in (*labels, *occurring)
    }


def _score_spans(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    correct = predicted = gold = 0
    for pair in zip(examples, predictions, strict=True):
        wanted, found = ({trigger[:2] for trigger in triggers} for triggers in _triggers(*pair))
        correct, predicted, gold = correct + len(wanted & found), predicted + len(found), gold + len(wanted)
    return rates(correct, predicted, gold)


def _resample(outcomes: Counts, draws: int = _DRAWS, *salt: object) -> Counts:
    """[examples, k] -> [draws, k]: the column totals of bootstrap samples of the rows.

    Equal rows are interchangeable, so drawing how often each distinct row comes up is the same as drawing rows, and
    its cost does not grow with their number.
    """
    rows, counts = np.unique(outcomes, axis=0, return_counts=True)
    random, size = np.random.default_rng(derive_seed("bootstrap", *salt)), len(outcomes)
    blocks = range(draws // _DRAWS_AT_ONCE)
    return np.concatenate([random.multinomial(size, counts / size, _DRAWS_AT_ONCE) @ rows for _ in blocks])


def _interval(draws: NDArray[np.float64]) -> list[float]:
    return np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()


def _swap(ours: Counts, theirs: Counts, draws: int, *salt: object) -> Counts:
    """[examples, k] each -> [draws, k]: what our totals gain when a coin swaps the two sides on each example."""
    swaps, counts = np.unique(theirs - ours, axis=0, return_counts=True)
    random = np.random.default_rng(derive_seed("permutation", *salt))
    blocks = range(draws // _DRAWS_AT_ONCE)
    return np.concatenate([random.binomial(counts, 0.5, (_DRAWS_AT_ONCE, len(counts))) @ swaps for _ in blocks])


class Paired(NamedTuple):
    """Pairs of runs that were all scored on the same examples, so that one draw of those serves them all."""

    ours: Counts  # [examples, pairs * 3]: each run's outcomes, side by side.
    theirs: Counts
    weights: Sequence[float] = (1.0,)  # Of each pair in the difference.

    def gap(self, our_totals: Counts, their_totals: Counts) -> NDArray[np.float64]:
        """[..., pairs * 3] each -> [...]"""
        shape = (*our_totals.shape[:-1], -1, 3)
        return (micro_f1(our_totals.reshape(shape)) - micro_f1(their_totals.reshape(shape))) @ np.array(self.weights)


def compare(tests: Sequence[Paired], draws: int = _DRAWS) -> dict[str, Any]:
    """The weighted sum of differences in score, with a bootstrap interval and a two-sided permutation test.

    Both take the examples of each test set as the sample, and the runs as given.
    """
    seen, resampled, swapped = 0.0, np.zeros(draws), np.zeros(draws)
    for index, test in enumerate(tests):
        salt = (index,) if index else ()  # Test sets are drawn independently.
        our_totals, their_totals = test.ours.sum(0), test.theirs.sum(0)
        seen += float(test.gap(our_totals, their_totals))
        resampled += test.gap(*np.hsplit(_resample(np.hstack([test.ours, test.theirs]), draws, *salt), 2))
        moved = _swap(test.ours, test.theirs, draws, *salt)
        swapped += test.gap(our_totals + moved, their_totals - moved)
    # The observed assignment counts as one draw, so that a sampled p-value is never 0.
    p_value = (int((abs(swapped) >= abs(seen) - _TIE).sum()) + 1) / (draws + 1)
    return {"difference": seen, "interval": _interval(resampled), "p_value": p_value}


def headline_scores(examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
    """`accuracy` and `macro_f1`, or for events `precision`, `recall` and `f1`."""
    totals = count_outcomes(examples, predictions).sum(0)
    if examples[0].events is not None:
        return rates(*totals.tolist())
    per_class = _score_classes(_count_cells(examples, predictions), ())
    return {"accuracy": float(micro_f1(totals)), "macro_f1": float(np.mean([row["f1"] for row in per_class.values()]))}


def evaluate(
    examples: Sequence[Example],
    predictions: Sequence[Prediction],
    labels: Sequence[str],
    against: Sequence[Prediction] | None = None,
) -> dict[str, Any]:
    """Score the predictions of a model that knows `labels`, and compare them with a second model's, `against`.

    `interval` and `against` concern the headline score: accuracy, or for events micro F1.
    """
    events = examples[0].events is not None
    outcomes = count_outcomes(examples, predictions)
    cells = _count_cells(examples, predictions)
    per_class = _score_classes(cells, labels)
    scores: dict[str, Any] = {"examples": len(examples), **headline_scores(examples, predictions)}
    if events:
        scores["identification"] = _score_spans(examples, predictions)
    axis = [*per_class, None] if events or any(None in cell for cell in cells) else [*per_class]
    scores["interval"] = _interval(micro_f1(_resample(outcomes)))
    scores["per_class"] = per_class
    scores["confusion"] = {"labels": axis, "matrix": [[cells[row, column] for column in axis] for row in axis]}
    if against is not None:
        theirs = count_outcomes(examples, against)
        scores["against"] = {"score": float(micro_f1(theirs.sum(0))), **compare([Paired(outcomes, theirs)])}
    return scores
