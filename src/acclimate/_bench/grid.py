"""From a suite and the filters to runs, refusing all that can be refused before the first one starts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._bench.setup import Setup
from acclimate._bench.suites import get_suite
from acclimate._bench.suites.base import Cell, LeftOutError, Suite, roles_for
from acclimate._bench.systems import System, get_system
from acclimate._data.inputs import Inputs
from acclimate._errors import InputError, listed, warn
from acclimate._evaluation.choice import choose_metric
from acclimate._fitting.validation import plan_job
from acclimate._methods import get_method
from acclimate._runtime.examples import UNITS
from acclimate._seeds import digest, hash_code
from acclimate._terminal import say
from acclimate._version import __version__

if TYPE_CHECKING:
    from acclimate._fitting.job import Job

# A run needs neither weights.csv nor a score on held-out source examples.
EVERY_RUN = {"explain": False, "dev_share": 0}
SOURCE_STAGES = ("warmup", "source", "probe-source")
_HASH_LENGTH = 16
_Names = Sequence[str]


@dataclass(frozen=True)
class Run:
    job: "Job"
    inputs: Inputs
    cell: Cell = field(repr=False)
    system: System
    setup: Setup
    record: Mapping[str, Any]  # All that decides the result. It is stored with it.

    @property
    def key(self) -> str:
        return digest(self.record)

    @property
    def name(self) -> str:
        """Of its file: readable parts, made safe for any file system, and the key."""
        parts = (str(self.record[part]) for part in ("suite", "cell", "system", "seed"))
        return ".".join([*(re.sub(r"[^A-Za-z0-9_@-]+", "_", part)[:50] for part in parts), self.key[:12], "json"])

    @property
    def title(self) -> str:
        return "{cell} {system} seed {seed}".format_map(self.record)

    @property
    def source_key(self) -> str:
        """Runs that differ in this cannot share a source stage."""
        return digest(self.record["data"].get("source", self.key), self.job.seed, self.job.architecture)


def _load_cells(suite: Suite, asked: _Names) -> Iterator[Cell]:
    known = suite.cell_names()
    if unknown := [name for name in asked if name not in known]:
        raise InputError(f"Unknown cell {listed(unknown)}. The cells are {listed(known, most=100)}.")
    for name in asked or known:
        try:
            yield suite.load(name)
        except LeftOutError as reason:
            say(f"Left out {name}: {str(reason).rstrip('.')}.")


def _runnable(cell: Cell, systems: Sequence[System]) -> Iterator[System]:
    for system in systems:
        method = system.peer or get_method(system.method)
        if cell.task not in method.tasks or (system.architecture and UNITS[cell.task] != "pair"):
            say(f"Skipped {system.name} on {cell.name}: it does not support the task {cell.task}.")
        elif cell.label_sets and not method.label_sets:
            say(f"Skipped {system.name} on {cell.name}: it cannot learn several labels a text.")
        elif lacking := [role for role in method.needs if role not in cell.roles]:
            say(f"Skipped {system.name} on {cell.name}: it needs {' and '.join(lacking)}.")
        else:
            yield system


def _plan_job(
    setup: Setup, inputs: Inputs, system: System, settings: Mapping[str, object], seed: int, device: str | None
) -> "Job":
    backbone = None if setup.chooses_backbone(system.method) else setup.encoder
    if system.peer:  # Its job only builds frozen encoders, as `auto`'s does.
        return plan_job(inputs, "auto", backbone=backbone, settings=EVERY_RUN, seed=seed, device=device)
    return plan_job(
        inputs,
        system.method,
        backbone=backbone,
        architecture=system.architecture,
        preset=None if setup.small or get_method(system.method).paper is None else "paper",
        settings={**EVERY_RUN, **settings, **system.settings},
        seed=seed,
        device=device,
        word_vectors=setup.word_vectors if system.reads_word_vectors else None,
        metric=setup.metric if system.method == "auto" else None,
    )


def plan_run(setup: Setup, cell: Cell, system: System, seed: int, device: str | None = None, **protocol: object) -> Run:
    """`protocol` holds the suite's settings. --set wins over them, but cannot undo what defines a variant."""
    roles = {role: rows for role, rows in roles_for(cell, seed).items() if system.trains_on(role)}
    inputs = Inputs(
        cell.task,
        cell.labels,
        {role: rows.examples for role, rows in roles.items()},
        label_sets=cell.label_sets,
        sources=cell.sources if "source" in roles else [],
        other=cell.other,
    )
    metric = choose_metric(setup.metric, cell.scoring, cell.labels)
    asked = {name: value for name, value in setup.settings.items() if name in system.setting_names}
    job, peer = _plan_job(setup, inputs, system, {**protocol, **asked}, seed, device), system.peer
    parts = roles | {f"{name}-test": rows for name, rows in cell.tests.items()}
    hashes = {"cell": cell.sha256} | {name: rows.sha256 for name, rows in parts.items()}
    vectors = {"file": setup.vectors_name, "sha256": setup.vectors_hash}
    record = {
        **{"suite": setup.suite, "scale": setup.scale, "split": setup.split, "altered": setup.altered},
        **{"cell": cell.name, "system": system.name, "seed": seed, "task": cell.task},
        **{"method": system.method, "architecture": job.architecture, "metric": metric.name},
        **({"asked_metric": setup.metric} if setup.metric else {}),
        **{"backbone": setup.encoder_name, "backbone_sha256": setup.encoder_hash},
        "chooses_backbone": setup.chooses_backbone(system.method),
        "word_vectors": vectors if system.reads_word_vectors else None,
        **({} if setup.other is None else {"other": setup.other}),
        "set": setup.settings_among(asked),
        "settings": asdict(job.settings.resolved()),
        "data": {name: sha256[:_HASH_LENGTH] for name, sha256 in hashes.items()},
        "sizes": {name: len(rows.examples) for name, rows in parts.items()},
        **{"acclimate_version": __version__, "code": hash_code()[:_HASH_LENGTH]},
    }
    if peer:
        record |= {"architecture": None, "settings": {}, "code": peer.hash_code()[:_HASH_LENGTH]}
        record["libraries"] = peer.versions()
    return Run(replace(job, shared_stages=SOURCE_STAGES), inputs, cell, system, setup, record)


def _protocol(suite: Suite, cell: Cell, system: System) -> dict[str, object]:
    """The suite's settings are for its backbone. A system that chooses its own runs as it does by default."""
    return {} if system.peer or suite.setup.chooses_backbone(system.method) else suite.settings(cell, system)


def plan_runs(
    data: Path,
    setup: Setup,
    methods: _Names = (),
    cells: _Names = (),
    seeds: Sequence[int] = (),
    device: str | None = None,
) -> list[Run]:
    """With no `methods`, `cells` or `seeds`, the suite chooses them."""
    suite = get_suite(setup.suite)(data, setup)
    asked = [get_system(name) for name in methods]  # A misspelt name is refused before the data is read.
    grid = [
        (cell, system)
        for cell in _load_cells(suite, cells)
        for system in _runnable(cell, asked or [get_system(name) for name in suite.systems(cell)])
    ]
    if not grid:
        raise InputError(f"There is nothing to run: every cell or method was left out for {data}.")
    if unknown := [name for name in setup.settings if not any(name in system.setting_names for _, system in grid)]:
        raise InputError(f"None of these methods has the setting {listed(unknown)}. See `acclimate methods`.")
    if setup.word_vectors and not any(system.reads_word_vectors for _, system in grid):
        warn("None of these systems reads --word-vectors.")
    return [
        plan_run(setup, cell, system, seed, device, **_protocol(suite, cell, system))
        for seed in seeds or ((0,) if setup.small else suite.paper_seeds)
        for cell, system in grid
    ]
