"""Which rows a step gets. The answer depends on the seed and the step alone, so there is no state to save."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from acclimate._methods.stage import Stream
from acclimate._seeds import derive_seed
from acclimate._tasks.batch import Row
from acclimate._tasks.tags import Tag


class _Cycle:
    """Rows repeated without end, shuffled anew for each pass."""

    def __init__(self, rows: Sequence[Row], seed: int) -> None:
        self._rows = rows
        self._seed = seed
        self._epoch = -1
        self._order = np.arange(0)

    def __getitem__(self, position: int) -> Row:
        epoch, index = divmod(position, len(self._rows))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._seed, epoch]).permutation(len(self._rows))
        return self._rows[self._order[index]]


class Sampler:
    def __init__(self, rows: Sequence[Row], stream: Stream, seed: int) -> None:
        classes: dict[Tag, list[Row]] = defaultdict(list)
        for row in rows:  # A sentence holds words of many classes, so sentences are never balanced.
            classes[row.labels[0] if stream.balanced and row.positions is None else 0].append(row)
        self._cycles = [_Cycle(classes[label], derive_seed(seed, label)) for label in sorted(classes)]
        self._size = min(stream.size, len(rows))
        self._start = stream.start

    def draw(self, step: int) -> list[Row]:
        first = (self._start + step) * self._size
        turns = (divmod(position, len(self._cycles)) for position in range(first, first + self._size))
        return [self._cycles[cycle][position] for position, cycle in turns]
