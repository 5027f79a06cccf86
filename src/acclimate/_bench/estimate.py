"""What a grid would run, and about how long it would take on this machine."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

from acclimate._bench.grid import SOURCE_STAGES, Run
from acclimate._bench.results import ResultStore
from acclimate._errors import AcclimateWarning
from acclimate._fitting.budget import seconds_per_token
from acclimate._fitting.learners import labelled_rows
from acclimate._fitting.problem import Problem
from acclimate._fitting.run import make_plan
from acclimate._methods import get_method
from acclimate._methods.stage import FORWARD_COST
from acclimate._runtime.examples import Example
from acclimate._runtime.rows import Row
from acclimate._seeds import digest, sample
from acclimate._training.devices import own_randomness

_SAMPLE = 200  # Examples of each role that are tokenised. The others are taken to be like them.
_Costs = list[tuple[str | None, float]]  # Seconds, each with the key of a stage that is paid for only once.


def _network_of(run: Run) -> str:
    """Runs that agree in this have the same rate and the same rows, so one network is timed for them all."""
    settings, inputs = run.job.settings, run.inputs
    whole = run.record["data"]["cell"] if run.job.method == "auto" else None  # Its plan depends on all the data.
    return digest(run.job.architecture, settings.tuning, settings.max_length, inputs.task, inputs.labels, whole)


class _Timer:
    """Times a few steps of one network, and scales that to the runs that train it."""

    def __init__(self, run: Run) -> None:
        job, inputs, auto = run.job, run.inputs, run.job.method == "auto"
        few = {role: sample(found, _SAMPLE, "estimate") for role, found in inputs.examples.items()}
        began = time.perf_counter()
        self._problem = Problem.of(job, inputs if auto else replace(inputs, examples=few))
        plan = make_plan(self._problem)
        self.loading = time.perf_counter() - began
        self._auto_work = plan.work(self._problem) if auto else None
        self._context = plan.context
        self._rate = seconds_per_token(plan.context, job.settings.batch_size)
        self._encoded: dict[str, list[Row]] = {}

    def _rows(self, sha256: str, examples: list[Example]) -> list[Row]:
        if sha256 not in self._encoded:
            few = sample(examples, _SAMPLE, "estimate")
            rows = labelled_rows(self._problem, self._context.encoder, few)
            self._encoded[sha256] = list(islice(cycle(rows), round(len(rows) * len(examples) / len(few))))
        return self._encoded[sha256]

    def costs(self, run: Run) -> _Costs:
        hashes = run.record["data"]
        rows = {role: self._rows(hashes[role], found) for role, found in run.inputs.examples.items()}
        context, key = replace(self._context, rows=rows), digest(run.source_key, run.inputs.labels)
        work: _Costs = []
        for stage in () if run.job.method == "auto" else get_method(run.job.method).recipe(run.job.settings, context):
            if stage.steps:
                key = digest(key, stage.identity(), [hashes[role] for role in stage.roles])
                work.append((key if stage.name in SOURCE_STAGES else None, stage.work(context)))
        if self._auto_work is not None:
            work.append((None, self._auto_work))
        for name, test in run.cell.tests.items():
            tested = self._rows(hashes[f"{name}-test"], [example.without_labels() for example in test.examples])
            work.append((None, FORWARD_COST * sum(row.length for row in tested)))
        return [(key, self._rate * tokens) for key, tokens in work]


def estimate(runs: Sequence[Run], stored: set[str]) -> dict[str, float]:
    """Seconds by key, for the runs that are not stored. A shared stage is charged to the first run that needs it."""
    sources = {run.source_key for run in runs if run.key not in stored}
    networks: dict[str, list[Run]] = {}
    for run in runs:
        if run.source_key in sources:
            networks.setdefault(_network_of(run), []).append(run)
    costs: dict[str, _Costs] = {}
    loading = []
    for alike in networks.values():
        with own_randomness(alike[0].job.device), warnings.catch_warnings():
            warnings.simplefilter("ignore", AcclimateWarning)
            timer = _Timer(alike[0])
            costs |= {run.key: timer.costs(run) for run in alike}
            loading.append(timer.loading)
    paid = {stage for key in stored & costs.keys() for stage, _ in costs[key]}
    overhead = min(loading[1:], default=0)  # The first load also pays for imports, and perhaps a download.
    seconds = {}
    for key in (run.key for run in runs if run.key not in stored):
        seconds[key] = overhead + sum(cost for stage, cost in costs[key] if stage is None or stage not in paid)
        paid |= {stage for stage, _ in costs[key]}
    return seconds


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def list_runs(runs: Sequence[Run], store: ResultStore) -> Iterator[str]:
    stored = {run.key for run in runs if store.finished(run.name)}
    seconds = estimate([run for run in runs if not run.system.peer], stored)
    for run in runs:
        expected = _duration(seconds[run.key]) if run.key in seconds else "not timed"
        yield f"stored  {run.title}" if run.key in stored else f"to do   {run.title}  {expected}"
    time_taken = f", in about {_duration(sum(seconds.values()))} with one job at the present load" if seconds else ""
    pending = len(runs) - len(stored)
    time_taken += ", not counting the peers" * (0 < len(seconds) < pending)
    yield f"{len(runs)} runs: {len(stored)} stored, {pending} to do{time_taken}."
