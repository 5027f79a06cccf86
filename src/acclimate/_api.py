"""`fit` and `load`. Everything that can be refused is refused here, before training starts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._data.inputs import Inputs, options_by_role, read_inputs, split_sources
from acclimate._data.reading import Data
from acclimate._errors import InputError, listed, warn
from acclimate._files import require_free
from acclimate._methods import check_method, get_method
from acclimate._methods.settings import parse_settings
from acclimate._model import Model

if TYPE_CHECKING:
    from acclimate._fitting import Job

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
_PAPER_BACKBONE = "google-bert/bert-base-uncased"
_ARCHITECTURES = ("cross-encoder", "bi-encoder")
_ROLE_MEANINGS = {
    "source": "labelled text from the source domain",
    "target": "unlabelled text from the target domain",
    "shots": "a few labelled examples from the target domain",
}


def _require_roles(method: str, given: Mapping[str, object]) -> None:
    needs = get_method(method).needs
    if missing := [f"--{role} ({_ROLE_MEANINGS[role]})" for role in needs if not given.get(role)]:
        raise InputError(f"The method {method} needs {' and '.join(missing)}.")


def plan_job(
    inputs: Inputs,
    method: str,
    *,
    backbone: str | os.PathLike[str] | None = None,
    architecture: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = False,
) -> "Job":
    from acclimate._fitting import Job
    from acclimate._training.devices import pick_device

    _require_roles(method, inputs.examples)
    chosen = get_method(method)
    if inputs.task not in chosen.tasks:
        raise InputError(f"The method {method} supports {listed(chosen.tasks)}, not {inputs.task!r}.")
    if preset not in (None, "paper"):
        raise InputError(f"Unknown preset {preset!r}. The only preset is 'paper'.")
    if architecture not in (None, *_ARCHITECTURES):
        raise InputError(f"Unknown architecture {architecture!r}. The architectures are {listed(_ARCHITECTURES)}.")
    if architecture == "bi-encoder" and inputs.task != "match":
        raise InputError(f"The bi-encoder compares two texts, but this data is for the task {inputs.task!r}.")
    parsed = parse_settings(chosen.settings, {**(chosen.paper if preset else {}), **(settings or {})}, method)
    name = os.fspath(backbone or (_PAPER_BACKBONE if preset else DEFAULT_BACKBONE))
    return Job(method, parsed, name, architecture or _ARCHITECTURES[0], int(seed), pick_device(device), progress)


def fit(
    source: Data | Sequence[Data] | None = None,
    *,
    target: Data | None = None,
    shots: Data | None = None,
    source_dev: Data | None = None,
    method: str | None = None,
    out: str | os.PathLike[str] | None = None,
    task: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    architecture: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    read: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
) -> Model:
    """Train a model for the target domain, and save it to `out` if that is given.

    Each input is a path or a list of dicts. `source` is labelled, and may be a list of inputs, one for each domain.
    `target` may be a list of texts; labels in it are never read. `shots` are a few labelled target examples.
    `settings` are those that `acclimate methods` lists. `read` holds reading options, each for all inputs or for
    one: `{"label_column": "stars", "target:text_column": "body"}`.

    Raises `InputError` for bad data or settings, before training starts.
    """
    method = check_method(method)
    if out is not None:
        require_free(Path(out), folder=True)
    others = {"source-dev": source_dev, "shots": shots, "target": target}
    given = {"source": split_sources(source)} | {role: [data] for role, data in others.items() if data is not None}
    if not (given["source"] or shots is not None):
        _require_roles(method, given)
    inputs = read_inputs(given, options_by_role(({"task": task} if task else {}) | dict(read or {})))
    job = plan_job(
        inputs,
        method,
        backbone=backbone,
        architecture=architecture,
        preset=preset,
        settings=settings,
        seed=seed,
        device=device,
        progress=progress,
    )
    for role in ("source", "shots"):
        if role in inputs.examples and role not in get_method(method).needs:
            warn(f"The method {method} does not train on the {role}.")

    from acclimate._fitting import run

    model = run(job, inputs)
    if out is not None:
        model.save(out)
    return model


def load(path: str | os.PathLike[str], *, device: str | None = None) -> Model:
    """Open a model folder. `device` is `cpu`, `cuda` or `cuda:N`; by default CUDA is used where there is one."""
    if not Path(path).is_dir():
        raise InputError(f"There is no folder {os.fspath(path)}. Give the --out folder of a fit.")

    from acclimate import _folder
    from acclimate._training.devices import own_randomness, pick_device

    chosen = pick_device(device)
    with own_randomness(chosen):
        return Model(_folder.load(Path(path), chosen))
