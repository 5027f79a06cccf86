"""Carrying out runs. Each is stored as it ends, and one that fails does not stop the others."""

import time
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import Timeout
from joblib import Parallel, delayed

from acclimate._api.model import Model
from acclimate._bench.grid import Run
from acclimate._bench.peers.scoring import score_peer
from acclimate._bench.results import ResultStore, score_of, stored_counts
from acclimate._bench.setup import Setup
from acclimate._errors import AcclimateWarning, TrainingError
from acclimate._evaluation.choice import choose_metric
from acclimate._fitting import run as fitting
from acclimate._runtime.examples import Example
from acclimate._terminal import say
from acclimate._training.stopping import Terminated


def fit(run: Run, stages: Path) -> Model:
    return Model(fitting.run(replace(run.job, stage_cache=stages, verifies=False), run.inputs))


def _count(model: Model, examples: list[Example], setup: Setup) -> dict[str, list[Any]]:
    metric = choose_metric(setup.metric, model._scoring, model.labels)
    return stored_counts(metric.counts(examples, model._predict([item.without_labels() for item in examples])))


def _fit_and_count(run: Run, stages: Path) -> dict[str, Any]:
    if peer := run.system.peer:
        return score_peer(peer, run, stages)
    model, tests = fit(run, stages), run.cell.tests
    counts = {name: _count(model, rows.examples, run.setup) for name, rows in tests.items()}
    if baseline := model._contents.baseline:
        counts["baseline"] = _count(
            Model(replace(model._contents, predictor=baseline)), tests["target"].examples, run.setup
        )
    verdict = model._contents.report.get("verdict", {})
    kept = {name: verdict[name] for name in ("chosen", "outcome", "gain", "interval") if name in verdict}
    kept |= {f"expected_{name}": verdict[name] for name in ("score", "score_interval") if name in verdict}
    return {"stages": model.report["stages"], **kept, "counts": counts}


def _without_paths(message: str, setup: Setup, store: ResultStore) -> str:
    names = {str(path): path.name for path in (store.stages, setup.word_vectors) if path}
    for path, name in (names | {setup.encoder: setup.encoder_name}).items():
        if len(path) > len(name):  # A path such as "." gives nothing away, and occurs in every sentence.
            message = message.replace(path, name)
    return message


def _carry_out(run: Run, store: ResultStore) -> bool:
    began = time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AcclimateWarning)
        try:
            outcome = _fit_and_count(run, store.stages)
        except Exception as error:  # Whatever it is, such as a GPU out of memory, it may not happen to the next run.
            outcome = {"error": _without_paths(f"{type(error).__name__}: {error}", run.setup, store)}
    seconds = round(time.monotonic() - began, 1)
    ours = [_without_paths(str(item.message), run.setup, store) for item in caught if item.category is AcclimateWarning]
    machine = {"device": run.job.device.type, "threads": torch.get_num_threads(), "seconds": seconds}
    result = {"key": run.key, **run.record, "facts": run.cell.facts, **machine, "warnings": ours, **outcome}
    store.write(run.name, result)
    if "error" in outcome:
        say(f"{run.title}: failed. {outcome['error']}")
        return False
    say(f"{run.title}: {100 * score_of(result):.1f} in {seconds:.0f} s")
    return True


def _run_in_turn(runs: Sequence[Run], store: ResultStore) -> int:
    """The number that failed. A run that another process has is put off, and in the end waited for."""
    failed, queue = 0, [(run, False) for run in runs]
    for run, wait in queue:
        try:
            with store.lock(run.name).acquire(timeout=-1 if wait else 0):
                if not store.finished(run.name):
                    failed += not _carry_out(run, store)
        except Timeout:
            queue.append((run, True))
    return failed


def run_all(runs: Sequence[Run], store: ResultStore, jobs: int = 1) -> int:
    """Run what is not stored, and return the number that failed."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        if not store.finished(run.name):
            groups.setdefault(run.source_key, []).append(run)
    pending = sum(map(len, groups.values()))
    say(f"{len(runs)} runs: {len(runs) - pending} stored, {pending} to do.")
    parallel = Parallel(max(1, min(jobs, len(groups))), batch_size=1)
    try:
        return sum(parallel(delayed(_run_in_turn)(group, store) for group in groups.values()))
    except (KeyboardInterrupt, Terminated):
        say("Stopped. The same command goes on from the runs that had ended.")
        raise
    except BrokenExecutor as error:
        raise TrainingError(
            "A job's process died, most likely for lack of memory. Finished runs are kept. Try fewer --jobs."
        ) from error
