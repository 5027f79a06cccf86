"""From a suite and the filters to runs, refusing all that can be refused before the first one starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._bench.results import file_name
from acclimate._bench.setup import Setup
from acclimate._bench.suites import get_suite
from acclimate._bench.suites.base import Cell, LeftOutError, Rows, Suite
from acclimate._bench.systems import System, get_system
from acclimate._data.examples import Example
from acclimate._data.inputs import Inputs
from acclimate._errors import InputError, listed, warn
from acclimate._fitting.validation import plan_job
from acclimate._methods import get_method
from acclimate._methods.settings import key_form
from acclimate._seeds import digest
from acclimate._terminal import say
from acclimate._version import __version__

if TYPE_CHECKING:
    from acclimate._fitting.job import Job

# Explaining leaves the model as it is, and nothing is chosen on a source dev set, so both would only cost.
EVERY_RUN = {"explain": False, "dev_share": 0}
SOURCE_STAGES = ("warmup", "source", "probe-source")
_HASH_LENGTH = 16
_Protocol = Callable[[Cell, System], Mapping[str, object]]  # The settings of a suite at its scale.


@dataclass(frozen=True)
class Filters:
    """An empty one leaves the choice to the suite."""

    systems: Sequence[str] = ()
    cells: Sequence[str] = ()
    seeds: Sequence[int] = ()


@dataclass(frozen=True)
class Run:
    job: "Job"
    inputs: Inputs
    tests: Mapping[str, list[Example]] = field(repr=False)
    record: Mapping[str, Any]  # All that decides the result. It is stored with it.
    facts: Mapping[str, Any]  # Also stored, but no part of the key.
    paths: Mapping[str, str]  # What to call the paths of this machine in stored messages.

    @property
    def key(self) -> str:
        return digest(self.record)

    @property
    def name(self) -> str:
        return file_name(self.key, *(self.record[part] for part in ("suite", "cell", "system", "seed")))

    @property
    def title(self) -> str:
        return "{cell} {system} seed {seed}".format_map(self.record)

    @property
    def trunk(self) -> str:
        """Runs that differ in this cannot share a source stage."""
        return digest(self.record["data"].get("source", self.key), self.job.seed, self.job.architecture)


def _setting_names(system: System) -> set[str]:
    return {item.name for item in fields(get_method(system.method).settings)}


def _obstacle(cell: Cell, system: System) -> str | None:
    method = get_method(system.method)
    if cell.task not in method.tasks or (system.architecture and cell.task != "match"):
        return f"it does not support the task {cell.task}"
    lacking = [role for role in method.needs if role not in cell.roles]
    return f"it needs {' and '.join(lacking)}" if lacking else None


def _load_cells(suite: Suite, asked: Sequence[str]) -> Iterator[Cell]:
    known = suite.cell_names()
    if unknown := [name for name in asked if name not in known]:
        raise InputError(f"Unknown cell {listed(unknown)}. The cells are {listed(known, most=100)}.")
    for name in asked or known:
        try:
            yield suite.load(name)
        except LeftOutError as reason:
            say(f"Left out {name}: {reason}.")


def _runnable(cell: Cell, names: Sequence[str]) -> Iterator[System]:
    for system in map(get_system, names):
        if reason := _obstacle(cell, system):
            say(f"Skipped {system.name} on {cell.name}: {reason}.")
        else:
            yield system


class Planner:
    def __init__(self, setup: Setup, device: str | None, protocol: _Protocol = lambda cell, system: {}) -> None:
        self._setup, self._device, self._protocol = setup, device, protocol
        self._encoder_hash, self._vectors_hash = setup.hash_encoder(), setup.hash_vectors()

    def _job(self, cell: Cell, system: System, inputs: Inputs, seed: int) -> "Job":
        setup, names = self._setup, _setting_names(system)
        asked = {name: value for name, value in setup.settings.items() if name in names}
        job = plan_job(
            inputs,
            system.method,
            backbone=setup.encoder,
            architecture=system.architecture,
            preset=None if setup.small or get_method(system.method).paper is None else "paper",
            # The system's own come last: an ablation that --set undid would keep a false name.
            settings={**EVERY_RUN, **self._protocol(cell, system), **asked, **system.settings},
            seed=seed,
            device=self._device,
            word_vectors=setup.word_vectors if system.reads_word_vectors else None,
        )
        return replace(job, shared_stages=SOURCE_STAGES)

    def plan(self, cell: Cell, system: System, seed: int, roles: Mapping[str, Rows]) -> Run:
        setup = self._setup
        roles = {role: rows for role, rows in roles.items() if get_method(system.method).trains_on(role)}
        inputs = Inputs(cell.task, cell.labels, {role: rows.examples for role, rows in roles.items()})
        job = self._job(cell, system, inputs, seed)
        parts = {**roles, **{f"{name}-test": rows for name, rows in cell.tests.items()}}
        hashed: dict[str, Cell | Rows] = {"cell": cell, **parts}
        vectors = {"file": setup.vectors_name, "sha256": self._vectors_hash}
        record = {
            **{"suite": setup.suite, "scale": setup.scale, "split": setup.split},
            **{"cell": cell.name, "system": system.name, "seed": seed, "task": cell.task},
            **{"method": job.method, "architecture": job.architecture},
            **{"backbone": setup.encoder_name, "backbone_sha256": self._encoder_hash},
            "word_vectors": vectors if system.reads_word_vectors else None,
            "set": setup.settings_among(_setting_names(system)),
            "settings": key_form(asdict(job.settings.resolved())),
            "data": {name: part.sha256[:_HASH_LENGTH] for name, part in hashed.items()},
            "acclimate_version": __version__,
        }
        facts = {"sizes": {name: len(rows.examples) for name, rows in parts.items()}, "facts": dict(cell.facts)}
        paths = {setup.encoder: setup.encoder_name}
        if setup.word_vectors:
            paths[str(setup.word_vectors)] = setup.word_vectors.name
        return Run(job, inputs, {name: rows.examples for name, rows in cell.tests.items()}, record, facts, paths)


def plan_runs(data: Path, setup: Setup, filters: Filters, device: str | None = None) -> list[Run]:
    suite = get_suite(setup.suite)(data, setup)
    for name in filters.systems:
        get_system(name)  # A misspelt name is refused before the data is read.
    cells = list(_load_cells(suite, filters.cells))
    systems = {cell: list(_runnable(cell, filters.systems or suite.systems(cell))) for cell in cells}
    if not any(systems.values()):
        raise InputError(f"There is nothing to run: every cell or method was left out for {data}.")
    known = {name for found in systems.values() for system in found for name in _setting_names(system)}
    if unknown := [name for name in setup.settings if name not in known]:
        raise InputError(f"None of these methods has the setting {listed(unknown)}. See `acclimate methods`.")
    if setup.word_vectors and not any(system.reads_word_vectors for found in systems.values() for system in found):
        warn("None of these systems reads --word-vectors.")
    planner, runs = Planner(setup, device, suite.settings), []
    for seed in filters.seeds or ((0,) if setup.small else suite.paper_seeds):
        for cell in cells:
            roles = cell.roles_for(seed)
            runs += [planner.plan(cell, system, seed, roles) for system in systems[cell]]
    return runs
