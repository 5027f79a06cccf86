"""From the arguments of `fit` to a job, refusing all that can be refused before training."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate._data.inputs import Inputs
from acclimate._data.values import parse_label
from acclimate._distributed import ONE_PROCESS, ProcessGroup
from acclimate._encoders.architectures import ARCHITECTURES, PLAIN_ENCODERS
from acclimate._errors import InputError, listed, warn
from acclimate._fitting.lengths import choose_length
from acclimate._methods import REGISTRY, get_method
from acclimate._methods.settings import Settings, parse_settings, show

if TYPE_CHECKING:
    from acclimate._fitting.job import Job
    from acclimate._runtime.tasks import Task
    from acclimate._storage.contents import Contents

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
PAPER_BACKBONE = "google-bert/bert-base-uncased"
Backbones = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
_ROUNDING = 0.011  # Three shares of 0.33 mean thirds.
_ROLE_MEANINGS = {
    "source": "labelled text from the source domain",
    "target": "unlabelled text from the target domain",
    "shots": "a few labelled examples from the target domain",
}


def require_roles(method: str, given: Mapping[str, object], *, fitted: bool) -> None:
    def flags(roles: list[str], joiner: str) -> str:
        return joiner.join(f"--{role} ({_ROLE_MEANINGS[role]})" for role in roles)

    chosen = get_method(method)
    if given.get("machine-labels") and method != "auto":
        raise InputError(f"Only the method auto learns from --machine-labels, and {method} does not. Leave one out.")
    if missing := [role for role in chosen.needed(fitted=fitted) if not given.get(role)]:
        raise InputError(f"The method {method} needs {flags(missing, ' and ')}.")
    useless = ("target",) if not fitted else ("source",) if method == "auto" else ()
    any_of = [role for role in chosen.uses if role not in useless]
    if (
        not chosen.needs
        and not any(given.get(role) for role in any_of)
        and not (fitted and given.get("machine-labels"))
    ):
        raise InputError(f"The method {method} needs {flags(any_of, ' or ')}.")


def _check_prior(prior: Mapping[str, float], inputs: Inputs, task: "Task") -> dict[str, float]:
    if inputs.label_sets:
        raise InputError("--target-prior is for one label a text, and these texts may have several. Leave it out.")
    shares = {parse_label(label, "--target-prior") or "": share for label, share in prior.items()}
    if unknown := [label for label in shares if label not in inputs.labels]:
        raise InputError(f"--target-prior names {listed(unknown)}, but the labels are {listed(inputs.labels)}.")
    for label, share in shares.items():
        if not (isinstance(share, Real) and 0 <= share <= 1):
            raise InputError(f"The share of {label!r} in --target-prior must be from 0 to 1, not {share!r}.")
    total = sum(shares.values())
    if task.background and total >= 1:
        raise InputError(
            f"For {inputs.task}, --target-prior gives each type's share of all {task.unit}s, "
            f"but these sum to {total:g}."
        )
    if total > 1 + _ROUNDING or (len(shares) == task.group_count and total < 1 - _ROUNDING):
        raise InputError(f"The shares in --target-prior sum to {total:g}. Make them sum to 1, or leave a class out.")
    return {label: float(share) for label, share in sorted(shares.items())}


def _check_choices(inputs: Inputs, method: str, preset: str | None, budget: object, processes: ProcessGroup) -> None:
    chosen = get_method(method)
    if inputs.task not in chosen.tasks:
        raise InputError(f"The method {method} supports {listed(chosen.tasks)}, not {inputs.task!r}.")
    if inputs.label_sets and not chosen.label_sets:
        able = [name for name in REGISTRY if get_method(name).label_sets]
        raise InputError(f"The method {method} cannot learn several labels a text. Those that can are {listed(able)}.")
    if preset not in (None, "paper"):
        raise InputError(f"Unknown preset {preset!r}. The only preset is 'paper'.")
    if preset and chosen.paper is None:
        raise InputError(f"The method {method} has no paper preset. `acclimate methods` shows which methods have one.")
    if processes.size > 1 and not chosen.parallel:
        able = [name for name in REGISTRY if get_method(name).parallel]
        raise InputError(
            f"The method {method} cannot train in several processes. Run it in one, or use {listed(able)}."
        )
    if budget is not None and not (isinstance(budget, Real) and float(budget) > 0 and math.isfinite(budget)):
        raise InputError(f"--budget takes a number of minutes above 0, not {budget!r}.")


def _check_metric(name: str | None, task: "Task", method: str, start: "Contents | None") -> str | None:
    """As it is recorded: None for the task's own. A run that goes on from a model keeps that model's."""
    from acclimate._evaluation.choice import choose_metric
    from acclimate._evaluation.scoring import scoring_for

    scoring = scoring_for(task)
    inherited = start.description.get("metric") if start else None
    metric = choose_metric(inherited if name is None else name, scoring, task.labels)
    if name and method != "auto":
        warn(f"Only auto chooses by --metric. The method {method} trains as it does without.")
    return metric.name if method == "auto" and metric is not scoring.metric else None


def _pick_architecture(task: str, unit: str, method: str, asked: str | None, *, inherited: bool) -> str:
    chosen = get_method(method)
    if chosen.own_architecture:
        if asked not in (None, chosen.own_architecture):
            raise InputError(f"The method {method} builds its own network, so it cannot use the {asked}.")
        return chosen.own_architecture
    if asked is None:
        return chosen.architecture_for(unit)
    offered = [name for name, kind in ARCHITECTURES.items() if kind.offered]
    if asked not in offered and not inherited:
        raise InputError(f"Unknown architecture {asked!r}. The architectures are {listed(offered)}.")
    if unit not in ARCHITECTURES[asked].units:
        raise InputError(f"The {asked} compares two texts, but this data is for the task {task!r}.")
    if asked not in PLAIN_ENCODERS and not chosen.any_network:
        able = [name for name in REGISTRY if get_method(name).any_network]
        raise InputError(f"The method {method} does not run on the {asked}. Those that do are {listed(able)}.")
    return asked


def _check_word_vectors(path: str | os.PathLike[str], architecture: str, *, fitted: bool) -> Path:
    if fitted:
        raise InputError("The model given with --from keeps its own vectors, so leave out --word-vectors.")
    if not ARCHITECTURES[architecture].reads_words:
        raise InputError(f"--word-vectors is for the networks that read words, and the {architecture} does not.")
    if not Path(path).is_file():
        raise InputError(f"There is no file of word vectors {os.fspath(path)}.")
    return Path(path)


def _name_backbones(given: Backbones, method: str) -> tuple[str, ...]:
    several = [given] if isinstance(given, str | os.PathLike) else given or ()
    named = tuple(dict.fromkeys(os.fspath(name) for name in several if name))
    if len(named) > 1 and method != "auto":
        warn(f"Only auto chooses among backbones. The method {method} uses the last that was given, {named[-1]}.")
        return named[-1:]
    return named


def _inherit(start: "Contents", method: str, asked: Mapping[str, object]) -> dict[str, object]:
    """The backbone, the architecture and the settings that shaped a fitted model. They cannot be changed."""
    encoder = max(start.predictor.members, key=lambda item: (not item.encoder.frozen, item.weight)).encoder
    shape = encoder.network.shape
    fixed: dict[str, object] = {"backbone": encoder.backbone, "head_layers": len(shape.head)}
    fixed |= {name: getattr(shape, name) for name in ("architecture", "adapter_size", "max_length")}
    fixed["windows"] = shape.windows or 1
    # What the first run left to each encoder's makers is left to them again, for any network that this run adds.
    for name in ("pooling", "prompt"):
        if start.description["settings"].get(name) is not None or show(asked.get(name)) != "auto":
            fixed[name] = getattr(shape, name) or "none"
    if "frozen" not in (shape.tuning, get_method(method).settings().tuning):
        fixed["tuning"] = shape.tuning
    for name, value in fixed.items():
        if show(asked.get(name)) != "auto" and (show(asked[name]) or "none") != show(value):
            raise InputError(f"The model given with --from has {name} {value}, so it cannot be {asked[name]}.")
    return fixed


def _tunes_own_weights(start: "Contents", method: str) -> bool:
    """A user's own model must go back where it was, so unless they ask for adapters it gets none."""
    shapes = [member.encoder.network.shape for member in start.predictor.members]
    return method in ("auto", "fine-tune") and all(
        item.came_fine_tuned and item.tuning != "adapters" for item in shapes
    )


def plan_job(
    inputs: Inputs,
    method: str,
    *,
    backbone: Backbones = None,
    architecture: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = False,
    start: "Contents | None" = None,
    target_prior: Mapping[str, float] | None = None,
    budget: float | None = None,
    word_vectors: str | os.PathLike[str] | None = None,
    processes: ProcessGroup = ONE_PROCESS,
    metric: str | None = None,
    engine: str = "auto",
) -> "Job":
    from acclimate._encoders.engines import check_engine
    from acclimate._fitting.job import Job
    from acclimate._runtime.tasks import build_task
    from acclimate._training.devices import pick_device

    require_roles(method, inputs.examples, fitted=start is not None)
    _check_choices(inputs, method, preset, budget, processes)
    chosen, task = get_method(method), build_task(inputs.task, inputs.labels, label_sets=inputs.label_sets)
    values = {**(chosen.paper or {} if preset else {}), **(settings or {})}
    named = _name_backbones(backbone, method)
    names_architecture = architecture is not None and start is None
    backbone = named[0] if named else None
    if start:
        # A model with several encoders goes on with them all.
        own = [item.encoder.backbone for item in start.predictor.members]
        backbone = next((name for name in named if name not in own), None)
        named = ()
        if _tunes_own_weights(start, method):
            values.setdefault("tuning", "full")
        values |= _inherit(start, method, {"backbone": backbone, "architecture": architecture, **(settings or {})})
        backbone, architecture = str(values.pop("backbone")), str(values.pop("architecture"))
    if chose_length := method == "auto" and task.unit != "word" and not values.keys() & {"max_length", "windows"}:
        values["max_length"] = choose_length(inputs, Settings.max_length)
    architecture = _pick_architecture(inputs.task, task.unit, method, architecture, inherited=start is not None)
    return Job(
        method,
        parse_settings(chosen.settings, values, method),
        os.fspath(backbone or (PAPER_BACKBONE if preset else DEFAULT_BACKBONE)),
        architecture,
        int(seed),
        chosen_device := pick_device(device),
        progress,
        start,
        _check_prior(target_prior, inputs, task) if target_prior else None,
        budget and float(budget),
        _check_word_vectors(word_vectors, architecture, fitted=start is not None) if word_vectors else None,
        processes,
        backbones=named,
        engine=check_engine(engine, chosen_device),
        chose_length=chose_length,
        names_architecture=names_architecture,
        metric=_check_metric(metric, task, method, start),
    )
