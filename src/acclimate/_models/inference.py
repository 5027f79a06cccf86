"""Running a network over many rows without training it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from acclimate._models.network import Network
from acclimate._tasks import Task
from acclimate._tasks.batch import Chunk, Row

_ROWS_AT_ONCE = 64


@torch.no_grad()
def map_units(network: Network, task: Task, rows: Sequence[Row], function: Callable[[Chunk], Tensor]) -> Tensor:
    """`function`'s values [units, ...] on the CPU, in the order of `rows`, with dropout off."""
    was_training = network.training
    network.eval()
    by_length = sorted(range(len(rows)), key=lambda index: rows[index].length)
    found: dict[int, Tensor] = {}
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        indices = by_length[start : start + _ROWS_AT_ONCE]
        batch = task.collate([rows[index] for index in indices], network.device)
        values = torch.cat([function(chunk) for chunk in batch.chunks]).cpu()
        for position, units in zip(batch.order, values.split([len(row.labels) for row in batch.rows]), strict=True):
            found[indices[position]] = units
    network.train(was_training)
    return torch.cat([found[index] for index in range(len(rows))])


def predict_logits(network: Network, task: Task, rows: Sequence[Row]) -> Tensor:
    """[units, tags]"""
    return map_units(network, task, rows, network.logits) if rows else torch.empty(0, task.tag_count)
