"""MWR's text matching: every ordered pair of four corpora, at four counts of shots."""

from collections.abc import Sequence
from functools import cache
from itertools import permutations
from pathlib import Path

from acclimate._bench.setup import Setup
from acclimate._bench.suites.base import Cell, LeftOutError, Rows, Suite, balanced
from acclimate._bench.suites.pairs import CORPORA, read_pairs
from acclimate._bench.systems import ARCHITECTURES, VARIANTS, System
from acclimate._runtime.examples import count_labels

SHOTS = (10, 50, 100, 1000)  # Of each class.
ABLATION_SHOTS = 50
SYSTEMS = ("shots-only", "fine-tune", "merge", "rtl", "adc", "mwr")
CELLS = {
    f"{source}-to-{target}-{shots}": (source, target, shots)
    for shots in SHOTS
    for source, target in permutations(CORPORA, 2)
}
SMALL_SOURCE, SMALL_TEST, SMALL_LENGTH = 1600, 600, 64


class Mwr(Suite):
    def __init__(self, data: Path, setup: Setup) -> None:
        super().__init__(data, setup)
        self._pairs = cache(lambda corpus, part: read_pairs(data, corpus, part))
        self._balanced, self._pool = cache(self._balance), cache(self._gather_pool)

    def _balance(self, corpus: str, part: str, most_if_small: int) -> Rows:
        return Rows(balanced(self._pairs(corpus, part), most_if_small // 2 if self.setup.small else None, part))

    def _gather_pool(self, corpus: str) -> Rows:
        tested = {(pair.text, pair.text_pair) for pair in self._pairs(corpus, "test")}
        untested = [pair for pair in self._pairs(corpus, "train") if (pair.text, pair.text_pair) not in tested]
        return Rows(balanced(untested, None, "pool"))

    def cell_names(self) -> list[str]:
        return list(CELLS)

    def load(self, name: str) -> Cell:
        source, target, shots = CELLS[name]
        pool = self._pool(target)
        if (fewest := min(count_labels(pool.examples).get(label, 0) for label in "01")) < shots:
            raise LeftOutError(f"{CORPORA[target].title} has only {fewest:,} training pairs of a class here")
        roles = {"source": self._balanced(source, "train", SMALL_SOURCE), "shots": pool}
        tests = {"target": self._balanced(target, "test", SMALL_TEST)}
        return Cell(name, "match", ["0", "1"], roles, tests, shots_per_class=shots)

    def systems(self, cell: Cell) -> Sequence[str]:
        if cell.shots_per_class != ABLATION_SHOTS:
            return SYSTEMS
        elsewhere = [f"{method}@{architecture}" for architecture in ARCHITECTURES[1:] for method in SYSTEMS[1:]]
        return [*SYSTEMS, *elsewhere, *(name for name in VARIANTS if name.startswith("mwr:"))]

    def settings(self, cell: Cell, system: System) -> dict[str, object]:
        source, target, shots = CELLS[cell.name]
        if not self.setup.small:
            return {"max_length": 40 if CORPORA[source].answers and CORPORA[target].answers else 50}
        settings: dict[str, object] = {"max_length": SMALL_LENGTH}
        if system.method == "shots-only" and shots == SHOTS[-1]:
            settings["epochs"] = 2
        elif not (system.method == "shots-only" or system.reads_word_vectors):
            settings["epochs"] = 1
        if shots == SHOTS[-1] and system.method in ("fine-tune", "mwr", "rtl"):
            settings["shot_epochs"] = 1
        return settings
