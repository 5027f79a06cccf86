"""Batches of rows, cut into chunks of similar length."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from acclimate._distributed import ONE_PROCESS, ProcessGroup
from acclimate._runtime.rows import Row, Tokens

# What one more pass through the encoder costs beyond its tokens, counted in tokens.
_CHUNK_OVERHEAD = {"cpu": 48}
_ACCELERATOR_CHUNK_OVERHEAD = 4096
_CHEAP_PADDING = 6  # Where only attention sees the padding, this many padded tokens cost as much as a real one.
POOLINGS = ("first", "mean", "last")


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
    lengths: tuple[int, ...] = ()
    real: Tensor | None = None  # Where the tokens that are not padding lie, in the flattened rows.

    def halves(self) -> list["View"]:
        """A joined pair as two views that each mask out the other text."""
        if self.second is None:
            return [self]
        is_first = torch.arange(self.mask.shape[1], device=self.mask.device) < self.second.unsqueeze(1)
        return [self._replace(mask=self.mask * is_first), self._replace(mask=self.mask * ~is_first)]


def pool_tokens(states: Tensor, mask: Tensor, pooling: str) -> Tensor:
    """[rows, tokens, width] to [rows, width]. Only a decoder that came with its classifier is read at the `last`."""
    if pooling == "first":
        return states[:, 0]
    if pooling == "last":
        mask = mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))
    mask = mask.unsqueeze(-1).to(states.dtype)
    return (states * mask).sum(1) / mask.sum(1).clamp(min=1)


@dataclass(frozen=True)
class Chunk:
    """Rows that go through the encoder together."""

    views: tuple[View, ...]
    labels: Tensor  # [units]
    unit_rows: Tensor  # [units], within the chunk
    unit_positions: Tensor | None  # [units]
    word_places: Tensor | None = None  # The words' tokens in the flattened rows, each once: words may share one.
    states: Tensor | None = None  # [units, features], where a frozen encoder's are known already.
    word_weights: Tensor | None = None  # [rows, words, tokens], where a word is the mean of its tokens.

    def pool(self, states: Tensor, view: View, pooling: str) -> Tensor:
        """Token states [rows, tokens, width] to unit states [units, width]."""
        if self.word_weights is not None:
            in_row = torch.arange(len(self.unit_rows), device=states.device)
            in_row = in_row - torch.searchsorted(self.unit_rows, self.unit_rows)
            return (self.word_weights.to(states.dtype) @ states)[self.unit_rows, in_row]
        if self.unit_positions is not None:
            return states[self.unit_rows, self.unit_positions]
        return pool_tokens(states, view.mask, pooling)


@dataclass(frozen=True)
class Batch:
    """Rows that are weighed against each other. Units run in the order of `rows`, which is by length.

    Every process of a group has the whole batch, but `chunks` hold only the units that are its `own` to compute.
    """

    rows: list[Row]
    order: list[int]  # Where each of `rows` stood in the list the batch was made from.
    chunks: list[Chunk]
    labels: Tensor  # [units]
    unit_rows: Tensor  # [units], index into `rows`
    own: slice
    processes: ProcessGroup
    idle: bool  # Its chunks only stand in, and add nothing to a sum.

    @property
    def rows_are_units(self) -> bool:
        return self.rows[0].positions is None

    def add_up(self, part: Tensor) -> Tensor:
        """The whole batch's sum, from the sum over this process's units."""
        return self.add_up_each({"part": part})["part"]

    def add_up_each(self, parts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        own = [torch.zeros_like(part) if self.idle else part for part in parts.values()]
        return dict(zip(parts, self.processes.add_up(own), strict=True))

    def gather(self, part: Tensor) -> Tensor:
        """[own units, ...] to [units, ...], with no gradient."""
        if self.processes.size == 1:
            return part.detach()
        whole = part.new_zeros(len(self.labels), *part.shape[1:])
        whole[self.own] = part.detach()
        return self.add_up(whole)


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


def to_device(values: Sequence[Any] | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work that is queued there."""
    found = torch.as_tensor(values)
    return found.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else found.to(device)


def _pad(sequences: Iterable[Sequence[int]], width: int, value: int) -> Tensor:
    return torch.tensor([[*items, *[value] * (width - len(items))] for items in sequences])


def _view(tokens: Sequence[Tokens], pad_id: int, device: torch.device) -> View:
    lengths = tuple(len(item.ids) for item in tokens)
    width, first = max(lengths), tokens[0]
    mask = torch.arange(width) < torch.tensor(lengths).unsqueeze(1)
    return View(
        ids=to_device(_pad((item.ids for item in tokens), width, pad_id), device),
        mask=to_device(mask.long(), device),
        types=None if first.types is None else to_device(_pad((item.types or () for item in tokens), width, 0), device),
        second=None if first.second is None else to_device([item.second for item in tokens], device),
        lengths=lengths,
        real=to_device(mask.flatten().nonzero().squeeze(1), device),
    )


def _unit_rows(rows: Sequence[Row], device: torch.device) -> Tensor:
    return to_device([index for index, row in enumerate(rows) for _ in row.labels], device)


def _word_weights(rows: Sequence[Row], width: int) -> Tensor:
    most, tokens = max(len(row.stops) for row in rows), torch.arange(width)
    firsts = _pad((row.positions or () for row in rows), most, 0).unsqueeze(-1)
    stops = _pad((row.stops for row in rows), most, 0).unsqueeze(-1)
    return ((firsts <= tokens) & (tokens < stops)) / (stops - firsts).clamp(min=1)


def _chunk(rows: Sequence[Row], pad_id: int, device: torch.device) -> Chunk:
    positions = [position for row in rows for position in row.positions or ()]
    width = max(len(row.views[0].ids) for row in rows)
    places = sorted({index * width + position for index, row in enumerate(rows) for position in row.positions or ()})
    weights = _word_weights(rows, width) if rows[0].stops else None
    if weights is not None:
        places = weights.any(1).flatten().nonzero().squeeze(1).tolist()
    return Chunk(
        views=tuple(_view(tokens, pad_id, device) for tokens in zip(*(row.views for row in rows), strict=True)),
        labels=to_device(unit_tags(rows), device),
        unit_rows=_unit_rows(rows, device),
        unit_positions=to_device(positions, device) if positions else None,
        word_places=to_device(places, device) if places else None,
        word_weights=None if weights is None else to_device(weights, device),
    )


def share_out(lengths: Sequence[int], processes: ProcessGroup) -> slice:
    """This process's run of rows, with about as many tokens as each other's. It is empty if there are too few."""
    ends = list(accumulate(lengths))
    owners = [(2 * end - length) * processes.size // (2 * ends[-1]) for end, length in zip(ends, lengths, strict=True)]
    return slice(bisect_left(owners, processes.rank), bisect_right(owners, processes.rank))


def collate(
    rows: Sequence[Row],
    pad_id: int,
    device: torch.device,
    processes: ProcessGroup = ONE_PROCESS,
    *,
    cheap_padding: bool = False,
) -> Batch:
    """Pad rows chunk by chunk. Length decides only what shares a chunk or a process, never what shares a batch."""
    order = sorted(range(len(rows)), key=lambda index: rows[index].length)
    ordered = [rows[index] for index in order]
    share = share_out([row.length for row in ordered], processes)
    # A process with no rows goes through the motions on one, so that no method needs a case for it.
    idle = share.start == share.stop
    before, own = ([], ordered[:1]) if idle else (ordered[: share.start], ordered[share])
    overhead = _CHUNK_OVERHEAD.get(device.type, _ACCELERATOR_CHUNK_OVERHEAD) * len(rows[0].views)
    runs = split_by_length([row.length for row in own], overhead * (_CHEAP_PADDING if cheap_padding else 1))
    first = sum(len(row.labels) for row in before)
    return Batch(
        ordered,
        order,
        [_chunk(own[run], pad_id, device) for run in runs],
        to_device(unit_tags(ordered), device),
        _unit_rows(ordered, device),
        slice(first, first + sum(len(row.labels) for row in own)),
        processes,
        idle,
    )
