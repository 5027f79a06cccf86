"""Which rows a step gets. The answer depends on the seed and the step alone, so there is no state to save."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate._methods.stage import Stream
from acclimate._runtime.rows import Row, Tag
from acclimate._seeds import derive_seed


class _Cycle:
    """Rows repeated without end, shuffled anew for each pass."""

    def __init__(self, rows: Sequence[Row], seed: int) -> None:
        self._rows = rows
        self._seed = seed
        self._epoch = -1
        self._order = np.arange(0)
        self._weights = np.array([row.weight for row in rows])

    def _shuffle(self, random: np.random.Generator) -> NDArray[np.intp]:
        """One pass. Systematic resampling puts each row in it as often as its weight says, to within one."""
        order = random.permutation(size := len(self._rows))
        if (self._weights == 1).all():
            return order
        ends = self._weights[order].cumsum()
        return random.permutation(order[ends.searchsorted((np.arange(size) + random.random()) / size * ends[-1])])

    def __getitem__(self, position: int) -> Row:
        epoch, index = divmod(position, len(self._rows))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = self._shuffle(np.random.default_rng([self._seed, epoch]))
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
