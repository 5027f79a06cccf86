"""Carrying out runs. Each is stored as it ends, and one that fails does not stop the others."""

import time
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from joblib import Parallel, delayed

from acclimate._api.model import Model
from acclimate._bench.grid import Run
from acclimate._bench.results import ResultStore
from acclimate._errors import AcclimateWarning, TrainingError
from acclimate._evaluation.metrics import OUTCOMES, micro_f1
from acclimate._fitting import run as fitting
from acclimate._terminal import say


def _fit_and_count(run: Run, stages: Path) -> dict[str, Any]:
    model = Model(fitting.run(replace(run.job, stage_cache=stages), run.inputs))
    counts = {}
    for name, examples in run.tests.items():
        outcomes = model._task.scoring.metric.counts(
            examples, model._predict([example.without_labels() for example in examples])
        )
        counts[name] = dict(zip(OUTCOMES, outcomes.T.tolist(), strict=True))
    chosen = {"chosen": model.report["verdict"]["chosen"]} if "verdict" in model.report else {}
    return {"stages": model.report["stages"], **chosen, "counts": counts}


def _without_paths(message: str, run: Run, store: ResultStore) -> str:
    for path, name in {str(store.stages): store.stages.name, **run.paths}.items():
        if len(path) > len(name):  # A path such as "." gives nothing away, and occurs in every sentence.
            message = message.replace(path, name)
    return message


def _carry_out(run: Run, store: ResultStore) -> bool:
    began = time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AcclimateWarning)
        try:
            outcome = _fit_and_count(run, store.stages)
        except Exception as error:  # Whatever it is, such as a GPU out of memory, the next run may be spared it.
            outcome = {"error": _without_paths(f"{type(error).__name__}: {error}", run, store)}
    seconds = round(time.monotonic() - began, 1)
    ours = [_without_paths(str(item.message), run, store) for item in caught if item.category is AcclimateWarning]
    machine = {"device": run.job.device.type, "threads": torch.get_num_threads(), "seconds": seconds}
    store.write(run.name, {"key": run.key, **run.record, **run.facts, **machine, "warnings": ours, **outcome})
    if "error" in outcome:
        say(f"{run.title}: failed. {outcome['error']}")
        return False
    score = micro_f1([sum(column) for column in outcome["counts"]["target"].values()])
    say(f"{run.title}: {100 * score:.1f} in {seconds:.0f} s")
    return True


def _run_in_turn(runs: Sequence[Run], store: ResultStore) -> int:
    """The number that failed. A run that another process has is put off, and in the end waited for."""
    failed, queue = 0, [(run, False) for run in runs]
    for run, wait in queue:
        with store.claim(run.name, wait=wait) as ours:
            if not ours:
                queue.append((run, True))
            elif not store.finished(run.name):
                failed += not _carry_out(run, store)
    return failed


def run_all(runs: Sequence[Run], store: ResultStore, jobs: int = 1) -> int:
    """Run what is not stored, and return the number that failed."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        if not store.finished(run.name):
            groups.setdefault(run.trunk, []).append(run)
    pending = sum(map(len, groups.values()))
    say(f"{len(runs)} runs: {len(runs) - pending} stored, {pending} to do.")
    parallel = Parallel(max(1, min(jobs, len(groups))), batch_size=1)
    try:
        return sum(parallel(delayed(_run_in_turn)(group, store) for group in groups.values()))
    except BrokenExecutor as error:
        raise TrainingError(
            "A job's process died, most likely for lack of memory. Finished runs are kept. Try fewer --jobs."
        ) from error
