"""Rows of token ids: what an encoder reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, TypeAlias

NO_LABEL = -1
# One output's index or, where a text may have several labels, a mark for each label: 1, 0 or NO_LABEL.
Tag: TypeAlias = int | tuple[int, ...]


class Tokens(NamedTuple):
    ids: Sequence[int]
    types: Sequence[int] | None = None
    second: int | None = None  # Where the second text of a joined pair begins.


@dataclass(frozen=True, slots=True)
class Row:
    """What the encoder reads to score some units: a text, a pair, or a window of a sentence."""

    views: tuple[Tokens, ...]  # One sequence, or two when a pair's texts are encoded apart.
    example: int
    labels: tuple[Tag, ...] = (NO_LABEL,)  # One for each unit. Only training fills them in.
    positions: tuple[int, ...] | None = None  # Each unit's first token; None when the row is one unit.
    domain: int = 0
    cut: bool = False
    later: tuple[Tokens, ...] = ()  # The other windows of a long text. Training by gradient reads only the first.
    weight: float = 1.0  # How often it is drawn beside the others.
    stops: tuple[int, ...] = ()  # Where each unit's tokens end, if it is read as their mean.

    @property
    def length(self) -> int:
        return sum(len(view.ids) for view in self.views)

    def windows(self) -> list["Row"]:
        return [replace(self, views=views, later=()) for views in (self.views, *zip(self.later))]

    def with_units(self, kept: Sequence[bool]) -> "Row":
        positions = self.positions and tuple(compress(self.positions, kept))
        labels, stops = tuple(compress(self.labels, kept)), tuple(compress(self.stops, kept))
        return replace(self, labels=labels, positions=positions, stops=stops)
