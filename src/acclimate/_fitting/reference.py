"""The statistics that `check` compares a batch with, from texts that the run has mostly encoded already."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from acclimate._encoders.states import StateCache
from acclimate._errors import InputError
from acclimate._evaluation.drift import FEWEST_TEXTS, Reference
from acclimate._evaluation.metrics import Array
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.subsets import choose_subsets, shuffled
from acclimate._runtime.examples import Example
from acclimate._storage.contents import REFERENCE
from acclimate._verify.batch import open_reference, survey

_MOST, _MOST_TO_ENCODE = 1000, 300
_ENOUGH_WITHOUT_SHOTS = 200
_FEWEST_CLASSES = 3  # Between two, a close call is no sign of strange text.


def _choose_texts(problem: Problem, result: Result, pool: int) -> dict[str, list[Example]]:
    """By role."""
    given, encoded = problem.examples, result.choice and all(item.encoder.cache for item in result.predictor.members)
    most = _MOST if encoded else _MOST_TO_ENCODE
    if "target" not in given and "shots" not in given:
        return {"source": list(result.source_read or shuffled(problem, "source"))[:most]}
    read = max(len(choose_subsets(problem).get("target", ())), pool, _ENOUGH_WITHOUT_SHOTS)
    target = shuffled(problem, "target")[: min(read, most) if encoded else most]
    known, room = {(item.text, item.text_pair) for item in target}, _MOST_TO_ENCODE - len(target)
    shots = [item for item in shuffled(problem, "shots") if (item.text, item.text_pair) not in known]
    return {"target": target, "shots": shots[:room] if len(target) < _ENOUGH_WITHOUT_SHOTS else []}


def _unadapted_head(problem: Problem, result: Result) -> Array:
    """The source's head, if it reads the same states. An adapted one is surer of the texts that it adapted to."""
    task, start, cache = problem.task, problem.job.start, result.predictor.members[0].encoder.cache
    baseline = result.baseline and result.baseline.members[0]
    if not (baseline and cache and baseline.encoder.cache is cache):
        return np.empty(0)
    if start:
        with suppress(InputError):
            return open_reference(start).head
    elif task.field == "label" and len(task.labels) >= _FEWEST_CLASSES:
        return np.column_stack(baseline.head)
    return np.empty(0)


def summarise_reference(problem: Problem, result: Result, pool: int) -> dict[str, str]:
    """The model's file, by name, if there are texts enough. The first `pool` of the target were read for verify.csv."""
    if not problem.job.verifies:
        return {}
    chosen = {role: found for role, found in _choose_texts(problem, result, pool).items() if found}
    members = [  # The embeddings and the predictions then take one pass.
        replace(item, encoder=replace(item.encoder, cache=item.encoder.cache or StateCache()))
        for item in result.predictor.members
    ]
    found = survey(replace(result.predictor, members=members), [item for own in chosen.values() for item in own])
    if not found or len(np.unique(found.embeddings.round(3), axis=0)) < FEWEST_TEXTS:  # Texts may be read alike.
        return {}
    head = np.empty(0) if "source" in chosen else _unadapted_head(problem, result)
    return {REFERENCE: Reference.fit([*chosen], found.embeddings, found.groups, found.shares, head).dumps()}
