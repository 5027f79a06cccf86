"""Running a network over many rows without training it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from acclimate._encoders.network import Network
from acclimate._seeds import digest
from acclimate._tasks import Task
from acclimate._tasks.batch import Batch, Chunk, Row, to_device

# A CPU is fastest while the activations stay in its cache, and a GPU when it is kept full.
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16_384, "mps": 4096}
_MOST_ROWS = 256  # Cutting a batch into chunks takes time that grows with the square of its rows.


def _blocks(rows: Sequence[Row], most_tokens: int) -> Iterator[list[int]]:
    """The indices of the rows, in groups of similar length."""
    block: list[int] = []
    for index in sorted(range(len(rows)), key=lambda index: rows[index].length):
        if block and (len(block) == _MOST_ROWS or (len(block) + 1) * rows[index].length > most_tokens):
            yield block
            block = []
        block.append(index)
    yield block


def _pool_windows(rows: Sequence[Row], read: Callable[[list[Row]], Tensor]) -> Tensor:
    """[rows, values]: the mean over each text's windows, which count by their tokens."""
    by_row = [row.windows() for row in rows]
    values = read([window for windows in by_row for window in windows]).split(list(map(len, by_row)))
    lengths = (torch.tensor([window.length for window in windows]) for windows in by_row)
    return torch.stack([(own / own.sum()).to(found) @ found for own, found in zip(lengths, values, strict=True)])


@torch.no_grad()
def map_units(network: Network, task: Task, rows: Sequence[Row], function: Callable[[Chunk], Tensor]) -> Tensor:
    """`function`'s values [units, ...] on the CPU, in the order of `rows`, with dropout off.

    Several processes divide the work, and each gets the very same numbers, so that all decide alike.
    """
    if any(row.later for row in rows):
        return _pool_windows(rows, lambda windows: map_units(network, task, windows, function))
    if was_training := network.training:  # Never so for a fitted model, which threads may share.
        network.eval()
    found: dict[int, Tensor] = {}
    for indices in _blocks(rows, _TOKENS_AT_ONCE[network.device.type] * network.processes.size):
        batch = network.collate(task, [rows[index] for index in indices])
        values = batch.gather(torch.cat([function(chunk) for chunk in batch.chunks])).cpu()
        for position, units in zip(batch.order, values.split([len(row.labels) for row in batch.rows]), strict=True):
            found[indices[position]] = units
    if was_training:
        network.train()
    return torch.cat([found[index] for index in range(len(rows))])


def unit_features(network: Network, task: Task, rows: Sequence[Row], *, keep: bool = True) -> Tensor:
    """[units, features], as the head reads them. A frozen network's are looked up, and new ones added if `keep`."""
    if (states := network.states) is None:
        return map_units(network, task, rows, network.features)
    keys = [digest([view.ids for view in (*row.views, *row.later)], row.positions)[:24] for row in rows]
    new = {key: row for key, row in zip(keys, rows, strict=True) if key not in states}
    found = network.processes.on_main(lambda: states.read(new.keys())) if new else {}
    if unread := {key: row for key, row in new.items() if key not in found}:
        features = map_units(network, task, list(unread.values()), network.features)
        encoded = dict(zip(unread, features.split([len(row.labels) for row in unread.values()]), strict=True))
        if keep and network.processes.is_main:
            states.write(encoded)
        found |= encoded
    if keep:
        states.update(found)
    return torch.cat([found[key] if key in found else states[key] for key in keys])


def with_states(network: Network, task: Task, batch: Batch) -> Batch:
    """The batch with a frozen network's features, so that training on it encodes no row twice."""
    sizes = [len(chunk.labels) for chunk in batch.chunks]
    parts = to_device(unit_features(network, task, batch.rows)[batch.own], network.device).split(sizes)
    return replace(batch, chunks=[replace(chunk, states=part) for chunk, part in zip(batch.chunks, parts, strict=True)])


@torch.no_grad()
def predict_logits(network: Network, task: Task, rows: Sequence[Row]) -> Tensor:
    """[units, tags]"""
    if not rows:
        return torch.empty(0, task.tag_count)
    if network.states is None:
        return map_units(network, task, rows, network.logits)
    return network.head(unit_features(network, task, rows).to(network.device)).cpu()
