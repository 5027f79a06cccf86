"""What a suite gives the grid: cells of data, the systems to run on each, and the settings of its scale."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar

from acclimate._bench.setup import Setup
from acclimate._bench.systems import System
from acclimate._data.files import File
from acclimate._data.hashes import fingerprint
from acclimate._data.inputs import Source
from acclimate._errors import InputError
from acclimate._evaluation.scoring import Scoring, scoring_for
from acclimate._runtime.examples import Example, are_label_sets
from acclimate._runtime.tasks import build_task
from acclimate._seeds import digest, sample


class LeftOutError(Exception):
    """A cell that this data cannot fill. The others go on."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples that are hashed once, however many cells and runs share them."""

    examples: list[Example] = field(repr=False)

    @cached_property
    def sha256(self) -> str:
        return fingerprint(self.examples)


@dataclass(frozen=True, eq=False)
class Cell:
    """One column of a table."""

    name: str
    task: str
    labels: list[str]
    roles: Mapping[str, Rows]  # The target has no labels.
    tests: Mapping[str, Rows]  # "target", and perhaps "in-domain".
    facts: Mapping[str, object] = field(default_factory=dict)  # Stored with each result, for the tables' notes.
    shots_per_class: int | None = None  # If set, the role "shots" is a pool from which each seed draws its own.
    other: str | None = field(default=None, kw_only=True)  # Among the labels.
    sources: list[Source] = field(default_factory=list, kw_only=True)  # As `fit` would see them, if there are several.

    @property
    def label_sets(self) -> bool:
        return are_label_sets(self.tests["target"].examples)

    @property
    def scoring(self) -> Scoring:
        return scoring_for(build_task(self.task, self.labels, label_sets=self.label_sets))

    @cached_property
    def sha256(self) -> str:
        """The same for every system and seed, so results that differ in it were not made from the same data."""
        hashes = [{name: rows.sha256 for name, rows in part.items()} for part in (self.roles, self.tests)]
        return digest(hashes, self.shots_per_class)


@lru_cache(maxsize=1)  # The systems of a cell are planned in turn, and a pool may be large.
def roles_for(cell: Cell, seed: int) -> Mapping[str, Rows]:
    if cell.shots_per_class is None:
        return cell.roles
    return {**cell.roles, "shots": Rows(balanced(cell.roles["shots"].examples, cell.shots_per_class, "shots", seed))}


class Suite(ABC):
    paper_seeds: ClassVar[tuple[int, ...]] = (0,)
    has_dev: ClassVar[bool] = False

    def __init__(self, data: Path, setup: Setup) -> None:
        if setup.split == "dev" and not self.has_dev:
            raise InputError(f"The suite {setup.suite} has no dev split. Leave out --split.")
        self.data, self.setup = data, setup

    @abstractmethod
    def cell_names(self) -> list[str]:
        """Found without reading the corpus."""

    @abstractmethod
    def load(self, name: str) -> Cell: ...

    @abstractmethod
    def systems(self, cell: Cell) -> Sequence[str]:
        """Those that run when none are asked for."""

    def settings(self, cell: Cell, system: System) -> dict[str, object]:
        """What the protocol, at this scale, changes from the method's defaults or its preset."""
        return {}


def balanced(examples: Sequence[Example], most: int | None, *parts: object) -> list[Example]:
    """As many of each class as the rarest has, and at most `most`. A smaller draw is part of a larger one."""
    classes: dict[str, list[Example]] = {}
    for example in sample(examples, len(examples), *parts):
        classes.setdefault(example.label or "", []).append(example)
    rounds = list(zip(*(classes[label] for label in sorted(classes)), strict=False))
    return [example for one_of_each in rounds[:most] for example in one_of_each]


def unlabelled(examples: Iterable[Example]) -> Rows:
    return Rows([example.without_labels() for example in examples])


def find_files(folder: Path, wanted: Callable[[str], object]) -> list[Path]:
    """At any depth, so that an archive can be unpacked as it is. The shallowest come first."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [name for name in sorted(folders) if os.path.realpath(Path(parent, name)) not in seen]
        found += [Path(parent, name) for name in names if wanted(name) and not name.startswith(".")]
    return sorted(found, key=lambda path: (len(path.parts), path))


def missing_corpus(title: str, folder: Path, *, wanted: str, home: str, terms: str) -> InputError:
    return InputError(
        f"Found no complete copy of {title} in {folder}.\n  Wanted: {wanted}\n  Home: {home}\n  Terms: {terms}"
    )


def read_lines(path: Path) -> Iterator[str]:
    """Split on LF only and decoded one by one: FDU-MTL has U+0085 within rows, and Windows-1252 rows among UTF-8."""
    with File(path).open() as stream:
        for line in stream:
            try:
                text = line.decode("utf-8-sig")
            except UnicodeDecodeError:
                text = line.decode("cp1252", "replace")
            if text.strip():
                yield text.rstrip("\r\n")


def unexpected(path: Path, layout: str) -> InputError:
    return InputError(f"{path} is not laid out as its name promises: expected {layout}. Copy or download it again.")
