"""Cutting the shots into folds, and the weight of each shot as evidence about the target."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate._evaluation.groups import find_groups
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import digest


def make_folds(shots: Sequence[Example], judged: Sequence[int], folds: int, seed: int) -> list[list[int]]:
    """Spread the `judged` indices over at most `folds` folds, class by class.

    Shots with one first text stay together: a repeat, or another answer to a question, is no fresh test.
    """
    by_number: dict[int, list[int]] = defaultdict(list)
    for index, number in zip(judged, find_groups([shots[index] for index in judged]).tolist(), strict=True):
        by_number[number].append(index)
    groups = list(by_number.values()) if len(by_number) > 1 else [[index] for index in judged]

    def order(group: list[int]) -> tuple[int, str, str]:
        first = shots[group[0]]
        return -len(group), first.label or str(bool(count_labels([first]))), digest(seed, first.text, first.text_pair)

    dealt: list[list[int]] = [[] for _ in range(min(folds, len(groups)))]
    for group in sorted(groups, key=order):
        min(dealt, key=len).extend(group)
    return dealt


def evidence_weights(shots: Sequence[Example], prior: dict[str, float] | None) -> NDArray[np.float64]:
    """[shots], with mean 1. It undoes the picks of `suggest`, and gives each class its share of a known `prior`."""
    weights = [shot.pick_weight for shot in shots]
    if prior and all(shot.label for shot in shots):  # An example with one class can stand for that class.
        totals: dict[str | None, float] = defaultdict(float)
        for shot in shots:
            totals[shot.label] += shot.pick_weight
        weights = [shot.pick_weight * prior[shot.label or ""] / totals[shot.label] for shot in shots]
    return np.array(weights) / np.mean(weights)
