"""Paired permutation tests, and bootstrap intervals for many runs at once, over the counts of any metric."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acclimate._evaluation.metrics import Array, Counts, Metric
from acclimate._seeds import derive_seed

LEVEL = 0.95
_DRAWS = 10_000
_DRAWS_AT_ONCE = 500  # Bounds the memory when examples have thousands of different outcomes.
_TIE = 1e-12  # Equal differences can round differently.


def _resample(outcomes: Counts, draws: int = _DRAWS, *salt: object) -> Counts:
    """[examples, k] -> [draws, k]: the column totals of bootstrap samples of the rows.

    Equal rows are interchangeable, so drawing how often each distinct row comes up is the same as drawing rows, and
    its cost does not grow with their number.
    """
    rows, counts = np.unique(outcomes, axis=0, return_counts=True)
    random, size = np.random.default_rng(derive_seed("bootstrap", *salt)), len(outcomes)
    blocks = range(draws // _DRAWS_AT_ONCE)
    return np.concatenate([random.multinomial(size, counts / size, _DRAWS_AT_ONCE) @ rows for _ in blocks])


def _interval(draws: Array) -> list[float]:
    return np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()


def _swap(ours: Counts, theirs: Counts, draws: int, *salt: object) -> Counts:
    """[examples, k] each -> [draws, k]: what our totals gain when a coin swaps the two sides on each example."""
    swaps, counts = np.unique(theirs - ours, axis=0, return_counts=True)
    random = np.random.default_rng(derive_seed("permutation", *salt))
    blocks = range(draws // _DRAWS_AT_ONCE)
    return np.concatenate([random.binomial(counts, 0.5, (_DRAWS_AT_ONCE, len(counts))) @ swaps for _ in blocks])


class Paired(NamedTuple):
    """Pairs of runs that were all scored on the same examples, so that one draw of those serves them all."""

    metric: Metric
    ours: Counts  # [examples, pairs * counts]: each run's counts, side by side.
    theirs: Counts
    weights: Sequence[float] = (1.0,)  # Of each pair in the difference.

    def gap(self, our_totals: Counts, their_totals: Counts) -> Array:
        """[..., pairs * counts] each -> [...]"""
        shape, value = (*our_totals.shape[:-1], len(self.weights), -1), self.metric.value
        return (value(our_totals.reshape(shape)) - value(their_totals.reshape(shape))) @ np.array(self.weights)


def _salt(index: int) -> tuple[int, ...]:
    return (index,) if index else ()  # Test sets are drawn independently.


def paired_test(tests: Sequence[Paired], draws: int = _DRAWS) -> dict[str, float]:
    """The weighted sum of differences in score, with a two-sided permutation test."""
    seen, swapped = 0.0, np.zeros(draws)
    for index, test in enumerate(tests):
        our_totals, their_totals = test.ours.sum(0), test.theirs.sum(0)
        seen += float(test.gap(our_totals, their_totals))
        moved = _swap(test.ours, test.theirs, draws, *_salt(index))
        swapped += test.gap(our_totals + moved, their_totals - moved)
    # The observed assignment counts as one draw, so that a sampled p-value is never 0.
    return {"difference": seen, "p_value": (int((abs(swapped) >= abs(seen) - _TIE).sum()) + 1) / (draws + 1)}


def compare(tests: Sequence[Paired], draws: int = _DRAWS) -> dict[str, Any]:
    """The paired test with a bootstrap interval. Both take each test set as the sample, and the runs as given."""
    resampled = np.zeros(draws)
    for index, test in enumerate(tests):
        resampled += test.gap(*np.hsplit(_resample(np.hstack([test.ours, test.theirs]), draws, *_salt(index)), 2))
    return {**paired_test(tests, draws), "interval": _interval(resampled)}
