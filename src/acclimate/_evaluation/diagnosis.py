"""Where a model goes wrong on the target: scores by class, confusions, and how far its scores can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from acclimate._evaluation.gain import LEVEL
from acclimate._evaluation.metrics import Array
from acclimate._evaluation.scoring import Cell, Scoring, score_classes
from acclimate._runtime.examples import Example, Prediction

_MOST_BINS = 10
_FEWEST_IN_A_BIN = 15


def _describe_bin(scores: Array, right: Array, weights: Array) -> dict[str, Any]:
    """With the Jeffreys interval on the effective number of predictions."""
    rate, size = float(np.average(right, weights=weights)), weights.sum() ** 2 / (weights @ weights)
    low, high = betaincinv(size * rate + 0.5, size * (1 - rate) + 0.5, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return {
        "score": float(np.average(scores, weights=weights)),
        "right": rate,
        "interval": [min(low, rate), max(high, rate)],
        "count": len(scores),
    }


def _bin_by_score(rows: Sequence[tuple[float, bool, float]]) -> list[dict[str, Any]]:
    """Bins of about equal count, since most scores lie near 1. Equal scores share a bin."""
    if not rows:
        return []
    scores, right, weights = np.array(rows).T
    count = min(max(len(rows) // _FEWEST_IN_A_BIN, 1), _MOST_BINS)
    bins = np.searchsorted(np.quantile(scores, np.arange(1, count) / count), scores)
    return [_describe_bin(scores[bins == at], right[bins == at], weights[bins == at]) for at in np.unique(bins)]


def diagnose(
    scoring: Scoring,
    examples: Sequence[Example],
    predictions: Sequence[Prediction],
    weights: ArrayLike | None = None,
    *,
    measured_on: str,
    labels: Sequence[str] = (),
) -> dict[str, Any]:
    """report.json's `target`. `weights` are the inverses of the rates at which the examples were drawn.

    `measured_on` ends the sentence "Measured on ...", and `labels` are the model's. Every rate and share is weighted,
    while `support`, `predicted` and `count` are plain counts, which show how much evidence there is.
    """
    shares = np.ones(len(examples)) if weights is None else np.asarray(weights, dtype=np.float64)
    counts: Counter[Cell] = Counter()
    weighted: dict[Cell, float] = defaultdict(float)
    scored: list[tuple[float, bool, float]] = []
    for example, prediction, weight in zip(examples, predictions, shares.tolist(), strict=True):
        if weight > 0:
            for cell in scoring.cells(example, prediction):
                counts[cell] += 1
                weighted[cell] += weight
            scored += [(score, right, weight) for score, right in scoring.scored_labels(example, prediction)]
    plain, predicted = score_classes(counts, labels), Counter(cell[1] for cell in counts.elements())
    errors = {cell: weight for cell, weight in weighted.items() if cell[0] != cell[1]}
    all_errors = sum(errors.values())
    return {
        "measured_on": measured_on,
        "examples": len(examples),
        "weighted": len(set(shares.tolist())) > 1,
        "per_class": {
            label: found | {"support": plain[label]["support"], "predicted": predicted[label]}
            for label, found in score_classes(weighted, labels).items()
        },
        "confusions": [
            {"gold": cell[0], "predicted": cell[1], "count": counts[cell], "share": errors[cell] / all_errors}
            for cell in sorted(errors, key=lambda cell: (-errors[cell], str(cell)))
        ],
        "reliability": _bin_by_score(scored),
    }
