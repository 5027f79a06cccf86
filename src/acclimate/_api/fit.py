"""`fit` and `load`."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._api.exported import OnnxModel
from acclimate._api.model import Model
from acclimate._api.own_model import OwnModel, is_on_hub
from acclimate._atomic import require_free
from acclimate._data.inputs import Inputs, options_by_role, read_inputs, split_sources
from acclimate._data.reading import Data
from acclimate._data.weights import WeightedRows
from acclimate._distributed import connect, launched_processes
from acclimate._encoders.hub import refuse_unreadable_head
from acclimate._errors import InputError, TrainingError, warn
from acclimate._fitting.validation import Backbones, plan_job, require_roles
from acclimate._methods import check_method, get_method
from acclimate._storage.run_folder import RunFolder
from acclimate._terminal import say
from acclimate._training.stopping import Terminated, raising_on_sigterm

if TYPE_CHECKING:
    from acclimate._fitting.job import Job


def _is_model_folder(path: Path) -> bool:
    return (path / "acclimate.json").is_file()


def _split_target(target: Data | Sequence[Data]) -> list[Data]:
    """As for a source, except that a list of plain strings is texts."""
    if not (isinstance(target, list | tuple) and target and all(isinstance(item, str) for item in target)):
        return split_sources(target)
    if all(map(os.path.isfile, target)):
        warn("The target is a list of strings, so it is read as texts. To read the files they name, pass Path objects.")
    return [target]


def _by_role(
    source: Data | Sequence[Data] | None,
    source_dev: Data | None,
    shots: Data | Sequence[Data] | None,
    target: Data | Sequence[Data] | None,
    machine_labels: Data | Sequence[Data] | None,
) -> dict[str, list[Data]]:
    """The inputs of each role that was given."""
    given = {
        "source": split_sources(source),
        "source-dev": [] if source_dev is None else [source_dev],
        "shots": split_sources(shots),
        "machine-labels": split_sources(machine_labels),
        "target": [] if target is None else _split_target(target),
    }
    return {role: inputs for role, inputs in given.items() if inputs}


def _read(
    given: Mapping[str, list[Data]], method: str, read: Mapping[str, Any], start: Model | None, other: str | None
) -> Inputs:
    if not given.keys() & {"source", "shots"}:
        require_roles(method, given, fitted=start is not None)
    if start is None:
        return read_inputs(given, options_by_role(read), other=other)
    other = start._contents.description.get("other") if other is None else other
    return read_inputs(
        given,
        options_by_role(read),
        task=start._known_task,
        labels=start.labels,
        label_sets=start._label_sets,
        other=other,
    )


def _warn_of_unused(job: "Job", inputs: Inputs) -> None:
    from acclimate._fitting.problem import find_new_classes

    method = get_method(job.method)
    for role in ("source",) if find_new_classes(job, inputs).taught else ("source", "shots"):
        if role in inputs.examples and not method.trains_on(role):
            warn(f"The method {job.method} does not train on the {role}.")


def _fit_into(out: Path, job: "Job", inputs: Inputs, *, resume: bool, began: float) -> Model:
    from acclimate._fitting.run import reopen, run
    from acclimate._storage import model_folder

    run_folder, on_main = RunFolder(out), job.processes.on_main
    with raising_on_sigterm(), ExitStack() as held:
        on_main(lambda: held.enter_context(run_folder.locked()))
        if resume and on_main(lambda: _is_model_folder(out)):
            contents = reopen(job, inputs, out)
        else:
            on_main(lambda: require_free(out, folder=True))
            try:
                contents = run(job, inputs, run_folder, resume=resume, began=began)
                on_main(lambda: model_folder.save(contents, out, within=run_folder.checkpoints))
            except (KeyboardInterrupt, Terminated, OSError, TrainingError) as error:
                if run_folder.has_checkpoints:
                    going_on = "" if isinstance(error, TrainingError) else " To go on, run it again with --resume."
                    error.add_note(f"The last good checkpoint is in {run_folder.folder}.{going_on}")
                raise
        on_main(run_folder.clear)
    return Model(replace(contents, folder=out.resolve()))


def fit(
    source: Data | Sequence[Data] | None = None,
    *,
    target: Data | Sequence[Data] | None = None,
    shots: Data | Sequence[Data] | None = None,
    machine_labels: Data | Sequence[Data] | None = None,
    source_dev: Data | None = None,
    method: str | None = None,
    out: str | os.PathLike[str] | None = None,
    task: str | None = None,
    backbone: Backbones = None,
    architecture: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    read: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = True,
    from_model: Model | str | os.PathLike[str] | None = None,
    target_prior: Mapping[str, float] | None = None,
    budget: float | None = None,
    resume: bool = False,
    word_vectors: str | os.PathLike[str] | None = None,
    metric: str | None = None,
    other: str | None = None,
) -> Model:
    """Train a model for the target domain, and save it to `out` if that is given.

    Each input is a path, a list of dicts, a DataFrame or a `datasets.Dataset`. `source` is labelled, and may be a
    list of inputs, one for each domain. `target` may be a list of texts; labels in it are never read. `shots` are a
    few labelled target examples. Both may be a list of inputs, which are pooled; in a list for `target`, give files
    as `Path` objects, since strings are texts. The default `method`, `auto`, leaves its verdict in
    `model.report["verdict"]`. `machine_labels` are target examples that an LLM, a rule or an older model labelled:
    `auto` learns from them, and never judges by them.

    With no `backbone`, `auto` chooses encoders from a short list; with a list of them, it chooses among those.
    `settings` are those that `acclimate methods` lists. `read` holds reading options, each for all inputs or for
    one: `{"label_column": "stars", "target:text_column": "body"}`. `from_model` takes the place of the source stage:
    it is a `Model`, or whatever `load` opens, such as your own fine-tuned transformers model.
    `target_prior` gives the target's class shares, and `budget` is in minutes. With `out`, the run keeps checkpoints,
    and `resume` goes on from them. `word_vectors` is a GloVe text file, for the networks that read words.
    `metric` is what `auto` aims at: `accuracy`, `macro-f1`, `balanced-accuracy`, `f1` or `f1:LABEL`.

    A label in the shots that the source or `from_model` lacks is a new class. `other` names the class for texts that
    fit no other, with or without examples of it.

    Under `torchrun` or `accelerate launch`, the processes train one model together: make the same call in each.

    Raises `InputError` for bad data or settings, before training starts.
    """
    began, method, processes = time.monotonic(), check_method(method), launched_processes()
    progress = progress and processes.is_main
    if out is None and resume:
        raise InputError("There is nothing to resume without `out`: only a run that has one keeps checkpoints.")
    if out is not None and not (resume and _is_model_folder(Path(out))):
        require_free(Path(out), folder=True)
    start = from_model if from_model is None or isinstance(from_model, Model) else load(from_model, device=device)
    given = _by_role(source, source_dev, shots, target, machine_labels)
    if isinstance(start, OnnxModel):
        start._refuse("--from needs weights that can be trained")
    start = start and start._renamed(read)
    inputs = _read(given, method, ({"task": task} if task else {}) | dict(read or {}), start, other)
    start = start and start._for_task(inputs.task)
    inputs = source.weigh(inputs) if isinstance(source, WeightedRows) else inputs
    if progress:
        say(*inputs.summaries)
    shape: dict[str, Any] = {"backbone": backbone, "architecture": architecture, "preset": preset, "settings": settings}
    aims: dict[str, Any] = {"start": start and start._contents, "target_prior": target_prior, "budget": budget}
    job = plan_job(
        inputs,
        method,
        seed=seed,
        device=device,
        progress=progress,
        word_vectors=word_vectors,
        processes=processes,
        metric=metric,
        **shape,
        **aims,
    )
    _warn_of_unused(job, inputs)
    connect(processes, job.device)
    if out is not None:
        return _fit_into(Path(out), job, inputs, resume=resume, began=began)

    from acclimate._fitting.run import run

    return Model(run(job, inputs, began=began))


def load(path: str | os.PathLike[str], *, device: str | None = None) -> Model:
    """Open a model folder, an ONNX export, or a fine-tuned transformers classifier or tagger by folder or hub name.

    `device` is `cpu`, `cuda`, `cuda:N` or `mps`; by default CUDA where there is one.
    """
    folder = Path(path)
    if not (folder.is_dir() or is_on_hub(folder)):
        raise InputError(
            f"There is no folder {os.fspath(path)}. Give the --out folder of a fit, or a fine-tuned transformers "
            "model: its folder, or a name that is cached or can be downloaded from the Hugging Face hub."
        )
    if not _is_model_folder(folder):
        refuse_unreadable_head(folder.as_posix())
    if (folder / "export.json").is_file() and not _is_model_folder(folder):
        return OnnxModel(folder, device)

    from acclimate._storage import model_folder, own_model
    from acclimate._training.devices import own_randomness, pick_device

    chosen = pick_device(device)
    with own_randomness(chosen):
        if not folder.is_dir() or ((folder / "config.json").is_file() and not _is_model_folder(folder)):
            return OwnModel(own_model.load(folder.as_posix(), chosen))
        return Model(model_folder.load(folder, chosen))
