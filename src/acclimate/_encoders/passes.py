"""Running a network over many rows without training it."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from acclimate._encoders.batch import Chunk
from acclimate._encoders.network import Network
from acclimate._runtime.rows import Row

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
def map_units(network: Network, rows: Sequence[Row], function: Callable[[Chunk], Tensor]) -> Tensor:
    """`function`'s values [units, ...] on the CPU, in the order of `rows`, with dropout off.

    Several processes divide the work, and each gets the very same numbers, so that all decide alike.
    """
    if any(row.later for row in rows):
        return _pool_windows(rows, lambda windows: map_units(network, windows, function))
    if was_training := network.training:  # Never so for a fitted model, which threads may share.
        network.eval()
    found: dict[int, Tensor] = {}
    for indices in _blocks(rows, _TOKENS_AT_ONCE[network.device.type] * network.processes.size):
        batch = network.collate([rows[index] for index in indices])
        values = batch.gather(torch.cat([function(chunk) for chunk in batch.chunks])).cpu()
        for position, units in zip(batch.order, values.split([len(row.labels) for row in batch.rows]), strict=True):
            found[indices[position]] = units
    if was_training:
        network.train()
    return torch.cat([found[index] for index in range(len(rows))])
