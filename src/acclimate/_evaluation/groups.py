"""Which examples are separate evidence. A repeat, or another answer to the same question, is no fresh test."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from acclimate._runtime.examples import Example

Groups: TypeAlias = NDArray[np.intp]  # [examples]: the same number for the examples of one group.


def _plain(text: str | None) -> str:
    return " ".join((text or "").casefold().split())


def _number(keys: Iterable[Hashable]) -> Groups:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def find_groups(examples: Sequence[Example]) -> Groups:
    """By the first text, whatever its case and spacing. If all have the same, by the second. Numbered from 0."""
    groups = _number(_plain(example.text) for example in examples)
    return groups if groups.any() else _number(_plain(example.text_pair) for example in examples)


def find_distinct(examples: Sequence[Example]) -> list[int]:
    """The places of those that repeat no earlier example's texts and labels."""
    keys = ((_plain(own.text), _plain(own.text_pair), own.label, own.labels, own.events) for own in examples)
    return np.unique(_number(keys), return_index=True)[1].tolist()


def sum_by_group(rows: NDArray[Any], groups: Groups) -> NDArray[Any]:
    """[examples, ...] -> [groups, ...]"""
    found, places = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(found), *rows.shape[1:]), dtype=rows.dtype)
    np.add.at(totals, places, rows)
    return totals
