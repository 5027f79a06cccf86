"""Rows of token ids, and batches of them cut into chunks of similar length."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

NO_LABEL = -1
# What one more pass through the encoder costs beyond its tokens, counted in tokens.
_CHUNK_OVERHEAD = {"cpu": 48}
_ACCELERATOR_CHUNK_OVERHEAD = 4096


class Tokens(NamedTuple):
    ids: Sequence[int]
    types: Sequence[int] | None = None
    second: int | None = None  # Where the second text of a joined pair begins.


@dataclass(frozen=True, slots=True)
class Row:
    """What the encoder reads to score some units: a text, a pair, or a window of a sentence."""

    views: tuple[Tokens, ...]  # One sequence, or two when a pair's texts are encoded apart.
    example: int
    labels: tuple[int, ...]  # One for each unit; NO_LABEL where it is unknown.
    positions: tuple[int, ...] | None = None  # Each unit's token; None when the row is one unit.
    domain: int = 0
    cut: bool = False

    @property
    def length(self) -> int:
        return sum(len(view.ids) for view in self.views)


def unit_tags(rows: Iterable[Row]) -> Tensor:
    """[units], on the CPU."""
    return torch.tensor([tag for row in rows for tag in row.labels])


def unit_examples(rows: Iterable[Row]) -> Tensor:
    """[units], on the CPU: the example that each belongs to."""
    return torch.tensor([row.example for row in rows for _ in row.labels])


class View(NamedTuple):
    ids: Tensor  # [rows, tokens]
    mask: Tensor  # [rows, tokens]
    types: Tensor | None  # [rows, tokens]
    second: Tensor | None  # [rows]

    def halves(self) -> list["View"]:
        """A joined pair as two views that each mask out the other text."""
        if self.second is None:
            return [self]
        is_first = torch.arange(self.mask.shape[1], device=self.mask.device) < self.second.unsqueeze(1)
        return [self._replace(mask=self.mask * is_first), self._replace(mask=self.mask * ~is_first)]


@dataclass(frozen=True)
class Chunk:
    """Rows that go through the encoder together."""

    views: tuple[View, ...]
    labels: Tensor  # [units]
    unit_rows: Tensor  # [units], within the chunk
    unit_positions: Tensor | None  # [units]

    def pool(self, states: Tensor, view: View, pooling: str) -> Tensor:
        """Token states [rows, tokens, width] to unit states [units, width]."""
        if self.unit_positions is not None:
            return states[self.unit_rows, self.unit_positions]
        if pooling == "first":
            return states[:, 0]
        mask = view.mask.unsqueeze(-1).to(states.dtype)
        return (states * mask).sum(1) / mask.sum(1).clamp(min=1)


@dataclass(frozen=True)
class Batch:
    """Rows that are weighed against each other. Units run in the order of `rows`, which is by length."""

    rows: list[Row]
    order: list[int]  # Where each of `rows` stood in the list the batch was made from.
    chunks: list[Chunk]
    labels: Tensor  # [units]
    unit_rows: Tensor  # [units], index into `rows`

    @property
    def rows_are_units(self) -> bool:
        return self.rows[0].positions is None


def split_by_length(lengths: Sequence[int], overhead: int) -> list[slice]:
    """Cut ascending lengths into the runs that minimise padded tokens plus `overhead` for each run."""
    costs, starts = [0], [0]
    for end, longest in enumerate(lengths, start=1):
        cost, start = min((costs[start] + overhead + (end - start) * longest, start) for start in range(end))
        costs.append(cost)
        starts.append(start)
    runs, end = [], len(lengths)
    while end:
        runs.append(slice(starts[end], end))
        end = starts[end]
    return runs[::-1]


def _pad(sequences: Iterable[Sequence[int]], width: int, value: int, device: torch.device) -> Tensor:
    return torch.tensor([[*items, *[value] * (width - len(items))] for items in sequences], device=device)


def _view(tokens: Sequence[Tokens], pad_id: int, device: torch.device) -> View:
    width = max(len(item.ids) for item in tokens)
    return View(
        ids=_pad((item.ids for item in tokens), width, pad_id, device),
        mask=_pad(([1] * len(item.ids) for item in tokens), width, 0, device),
        types=None if tokens[0].types is None else _pad((item.types or () for item in tokens), width, 0, device),
        second=None if tokens[0].second is None else torch.tensor([item.second for item in tokens], device=device),
    )


def _unit_rows(rows: Sequence[Row], device: torch.device) -> Tensor:
    return torch.tensor([index for index, row in enumerate(rows) for _ in row.labels], device=device)


def _chunk(rows: Sequence[Row], pad_id: int, device: torch.device) -> Chunk:
    positions = [position for row in rows for position in row.positions or ()]
    return Chunk(
        views=tuple(_view(tokens, pad_id, device) for tokens in zip(*(row.views for row in rows), strict=True)),
        labels=torch.tensor([label for row in rows for label in row.labels], device=device),
        unit_rows=_unit_rows(rows, device),
        unit_positions=torch.tensor(positions, device=device) if positions else None,
    )


def collate(rows: Sequence[Row], pad_id: int, device: torch.device) -> Batch:
    """Pad rows chunk by chunk. Length decides only what shares a chunk, never what shares a batch."""
    order = sorted(range(len(rows)), key=lambda index: rows[index].length)
    ordered = [rows[index] for index in order]
    overhead = _CHUNK_OVERHEAD.get(device.type, _ACCELERATOR_CHUNK_OVERHEAD) * len(rows[0].views)
    runs = split_by_length([row.length for row in ordered], overhead)
    chunks = [_chunk(ordered[run], pad_id, device) for run in runs]
    return Batch(ordered, order, chunks, torch.cat([chunk.labels for chunk in chunks]), _unit_rows(ordered, device))
