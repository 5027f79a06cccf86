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
from acclimate._data.keywords import keyword_errors
from acclimate._data.reading import Data
from acclimate._data.weights import WeightedRows
from acclimate._distributed import connect, launched_processes
from acclimate._encoders.hub import HubError, fetch_file, is_cached, refuse_unreadable_head
from acclimate._errors import InputError, TrainingError, warn
from acclimate._fitting.validation import Backbones, plan_job, require_roles
from acclimate._methods import check_method, get_method
from acclimate._storage.contents import MANIFEST, Contents
from acclimate._storage.run_folder import RunFolder, check_records_folder
from acclimate._terminal import say
from acclimate._training.stopping import Terminated, raising_on_sigterm

if TYPE_CHECKING:
    from acclimate._fitting.job import Job


def _is_model_folder(path: Path) -> bool:
    return (path / MANIFEST).is_file()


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
        options_by_role(read, start._columns),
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


def _with_reading(contents: Contents, job: "Job", inputs: Inputs) -> Contents:
    """The model remembers how its data was read, and with --from how that model's was."""
    label_map = (job.start.description.get("label_map", {}) if job.start else {}) | inputs.label_map
    reading = {"input_columns": inputs.columns, "label_map": label_map}
    return replace(contents, description=contents.description | reading)


def _fit_into(out: Path, records: Path | None, job: "Job", inputs: Inputs, *, resume: bool, began: float) -> Model:
    from acclimate._fitting.run import reopen, run
    from acclimate._storage import model_folder

    run_folder, on_main = RunFolder(out), job.processes.on_main
    with raising_on_sigterm(), ExitStack() as held:
        on_main(lambda: held.enter_context(run_folder.locked()))
        if resume and on_main(lambda: _is_model_folder(out)):
            contents = reopen(job, inputs, out, records)
        else:
            on_main(lambda: require_free(out, folder=True))
            try:
                contents = _with_reading(run(job, inputs, run_folder, resume=resume, began=began), job, inputs)
                saved = on_main(lambda: model_folder.save(contents, out, records, within=run_folder.checkpoints).run)
                contents = replace(contents, run=saved)
            except (KeyboardInterrupt, Terminated, OSError, TrainingError) as error:
                if run_folder.has_checkpoints:
                    going_on = "" if isinstance(error, TrainingError) else " To go on, run it again with --resume."
                    error.add_note(f"The last good checkpoint is in {run_folder.folder}.{going_on}")
                raise
        on_main(run_folder.clear)
    return Model(replace(contents, folder=out.resolve()))


@keyword_errors()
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
    run: str | os.PathLike[str] | None = None,
    engine: str = "auto",
) -> Model:
    """Train a model for the target domain.

    Each input is a path, a list of dicts, a DataFrame or a `datasets.Dataset`, or a list of such inputs.
    Under `torchrun` or `accelerate launch`, the processes train one model together: make the same call in each.

    Args:
        source: Labelled examples. A list of inputs has one for each domain.
        target: Target texts, whose labels are never read. A list of strings is texts, so list files as `Path` objects.
        shots: A few labelled target examples. A label that the source or `from_model` lacks is a new class.
        machine_labels: Target examples that an LLM, a rule or an older model labelled: learned from, never judged by.
        source_dev: Labelled source examples to score on. Without them, some of the source is held out.
        method: One that `acclimate methods` lists. The default, `auto`, also gives a verdict.
        out: A new or empty folder for the model. With it, the run keeps checkpoints.
        task: `classify`, `match` or `events`. By default the data tells.
        backbone: An encoder's name or folder, or a list for `auto` to choose from. By default, a built-in short list.
        architecture: For pairs: `cross-encoder`, `bi-encoder`, `siamese-lstm` or `match-pyramid`.
        preset: `paper`, for the method's model and settings as published.
        settings: Those that `acclimate methods` lists.
        read: Reading options, for all inputs or for one: `{"label_column": "stars", "target:text_column": "body"}`.
        seed: The same seed gives the same model on a CPU.
        device: As for `load`.
        progress: Whether to show progress on stderr.
        from_model: A `Model`, or whatever `load` opens, to go on from.
        target_prior: The target's class shares, if you know them.
        budget: Shorten the run to about this many minutes.
        resume: Go on from the checkpoints of a run that was stopped.
        word_vectors: A GloVe text file, for the networks that read words.
        metric: What `auto` aims at: `accuracy`, `macro-f1`, `balanced-accuracy`, `f1` or `f1:LABEL`.
        other: The class for texts that fit no other, with or without examples of it.
        run: A folder for the run's records, which quote your texts. By default `OUT.run`.
        engine: As for `load`. It runs the networks that are not being trained.

    Returns:
        The model.

    Raises:
        InputError: The data or the settings are bad. It is raised before training starts.

    Example:
        >>> model = acclimate.fit("emails.csv", target="messages.txt", shots="shots.csv", out="adapted")
        >>> model.report["verdict"]["outcome"]
        'helped'
    """
    began, method, processes = time.monotonic(), check_method(method), launched_processes()
    progress = progress and processes.is_main
    if out is None and resume:
        raise InputError("There is nothing to resume without `out`: only a run that has one keeps checkpoints.")
    if out is None and run is not None:
        raise InputError("The records go to `run` when the model goes to `out`. Give both, or give both to `save`.")
    records = None if run is None else Path(run)
    if out is not None and not (resume and _is_model_folder(Path(out))):
        require_free(Path(out), folder=True)
        check_records_folder(records, Path(out))
    start = from_model if from_model is None or isinstance(from_model, Model) else load(from_model, device=device)
    given = _by_role(source, source_dev, shots, target, machine_labels)
    if isinstance(start, OnnxModel):
        start._refuse("--from needs weights that can be trained")
    start = start and start._renamed(read, drops=False)  # The run drops labels, once it knows what its inputs have.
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
        engine=engine,
        **shape,
        **aims,
    )
    _warn_of_unused(job, inputs)
    connect(processes, job.device)
    if out is not None:
        return _fit_into(Path(out), records, job, inputs, resume=resume, began=began)

    from acclimate._fitting import run as fitting

    return Model(_with_reading(fitting.run(job, inputs, began=began), job, inputs))


def _is_published(name: str) -> bool:
    """Whether a name on the hub is a model folder, and not a transformers model."""
    if is_cached(name, MANIFEST):
        return True
    try:
        refuse_unreadable_head(name)
    except InputError as error:
        if isinstance(error, HubError) or is_cached(name, "config.json") or not fetch_file(name, "main", MANIFEST):
            raise
        return True
    return False


@keyword_errors()
def load(
    path: str | os.PathLike[str],
    *,
    device: str | None = None,
    run: str | os.PathLike[str] | None = None,
    engine: str = "auto",
) -> Model:
    """Open a model.

    Args:
        path: A model folder or a fine-tuned transformers classifier or tagger, by its path or its name on the Hugging
            Face hub. Or the folder of an ONNX export.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default CUDA, where there is one.
        run: The folder of its run's records, if that is not `PATH.run`. Only `verify` needs them.
        engine: The arithmetic of the encoder: `float32`, `bfloat16` or `int8`. `auto` takes the fastest that suits the
            hardware, but leaves a transformers model, and a folder from before 0.2.0, in float32.

    Returns:
        The model.

    Example:
        >>> acclimate.load("adapted").labels
        ['billing', 'delivery']
    """
    folder = Path(path)
    if not (folder.is_dir() or is_on_hub(folder)):
        raise InputError(
            f"There is no folder {os.fspath(path)}. Give the --out folder of a fit, or a fine-tuned transformers "
            "model: its folder, or a name that is cached or can be downloaded from the Hugging Face hub."
        )
    published = not folder.is_dir() and _is_published(folder.as_posix())
    if folder.is_dir() and not _is_model_folder(folder):
        refuse_unreadable_head(folder.as_posix())
    if (folder / "export.json").is_file() and not _is_model_folder(folder):
        if engine != "auto":
            raise InputError(f"{folder} is an ONNX export, whose arithmetic was fixed by `export`. Leave out --engine.")
        return OnnxModel(folder, device)

    from acclimate._encoders.encoder import on_engine
    from acclimate._storage import model_folder, own_model
    from acclimate._training.devices import own_randomness, pick_device

    chosen, records = pick_device(device), None if run is None else Path(run)
    is_own = not (published or _is_model_folder(folder)) and (not folder.is_dir() or (folder / "config.json").is_file())
    with own_randomness(chosen):
        if is_own:
            contents = own_model.load(folder.as_posix(), chosen)
        else:
            contents = model_folder.load(
                model_folder.download(folder.as_posix()) if published else folder, chosen, records
            )
    if published:  # Nothing is to be written to the hub's cache.
        contents = replace(contents, folder=None, run=contents.run if records else None)
    if engine == "auto" and "engine" not in contents.description:  # It predicts as it did where it was made.
        engine = "float32"
    return (OwnModel if is_own else Model)(replace(contents, predictor=on_engine(contents.predictor, engine)))
