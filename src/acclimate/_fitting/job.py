"""What a run was asked to do, and the record by which it is known again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from acclimate._data.hashes import fingerprint
from acclimate._data.inputs import Inputs
from acclimate._distributed import ONE_PROCESS, ProcessGroup
from acclimate._encoders.architectures import ARCHITECTURES
from acclimate._methods.settings import Settings
from acclimate._storage.contents import Contents


@dataclass(frozen=True)
class Job:
    method: str
    settings: Settings
    backbone: str
    architecture: str
    seed: int
    device: torch.device
    progress: bool = False
    start: Contents | None = None  # The fitted model of --from.
    target_prior: Mapping[str, float] | None = None  # As the user gave it.
    budget: float | None = None  # In minutes.
    word_vectors: Path | None = None  # A GloVe file, for an architecture that reads words.
    processes: ProcessGroup = ONE_PROCESS
    stage_cache: Path | None = None  # Where runs that begin alike share their stages.
    shared_stages: tuple[str, ...] | None = None  # The names of those worth keeping there. None keeps all.
    backbones: tuple[str, ...] = ()  # Those that the user named. `backbone` is the first, or the default.
    engine: str = "float32"  # That runs the networks which are not being trained. It may be `auto`.
    names_architecture: bool = False
    chose_length: bool = False  # The setting max_length came from the data, and not from the user.
    raced: tuple[str, ...] = ()  # The encoders that a resumed run began with.
    metric: str | None = None  # None is the task's own.
    verifies: bool = True  # It draws verify.csv. A run that is scored on a test set has no use for that.


def resuming(job: Job, record: Mapping[str, Any] | None) -> Job:
    """The job that goes on with the run of this record, if there is one."""
    if not record:
        return job
    settings, defaults = job.settings, type(job.settings)()
    # What is left to a default takes that of the release that began the run.
    old = record.get("old_defaults", {}) if record["method"] == job.method else {}
    kept = {name: value for name, value in old.items() if getattr(settings, name) == getattr(defaults, name)}
    if job.chose_length:
        kept["max_length"] = record["settings"]["max_length"]
    raced = () if job.backbones else tuple(record.get("backbones", ()))
    return replace(job, raced=raced, settings=replace(settings, **kept))


def _vector_origin(job: Job) -> dict[str, str] | None:
    if job.start:
        return job.start.description.get("word_vectors")
    if job.word_vectors:
        return {"file": job.word_vectors.name}
    return {"backbone": job.backbone} if ARCHITECTURES[job.architecture].reads_words else None


def describe(job: Job, inputs: Inputs, weights_sha256: str) -> dict[str, Any]:
    """All that decides the model. `weights_sha256` is of the backbone, or of the model that the run starts from."""
    return {
        "task": inputs.task,
        "labels": inputs.labels,
        **({} if inputs.other is None else {"other": inputs.other}),
        "method": job.method,
        "architecture": job.architecture,
        "settings": asdict(job.settings.resolved()),
        "seed": job.seed,
        "target_prior": job.target_prior and dict(job.target_prior),
        "budget": job.budget,
        "metric": job.metric,
        "word_vectors": _vector_origin(job),
        "backbone_sha256": None if job.start else weights_sha256,
        "start_sha256": weights_sha256 if job.start else None,
        "inputs": {role: {"sha256": fingerprint(found)} for role, found in inputs.examples.items()},
    }
