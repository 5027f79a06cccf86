"""From checked inputs to a fitted model: make the plan, settle its budget, carry it out, finish and report."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from acclimate._data.hashes import SeenTexts, text_hash
from acclimate._data.inputs import Inputs
from acclimate._distributed import ONE_PROCESS
from acclimate._encoders.backbone import hash_weights
from acclimate._encoders.encoder import NetworkPredictor, on_engine
from acclimate._errors import InputError, listed
from acclimate._fitting.auto import Auto
from acclimate._fitting.budget import plan_budget
from acclimate._fitting.encoders import warn_of_backbone
from acclimate._fitting.finish import finish
from acclimate._fitting.job import Job, describe, resuming
from acclimate._fitting.plan import Plan, Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.recipe import Recipe
from acclimate._fitting.reference import summarise_reference
from acclimate._fitting.reporting import build_report, gather_history, summarise_data
from acclimate._fitting.shortlist import warn_of_language
from acclimate._fitting.verify_sample import draw_for_verify
from acclimate._methods import get_method
from acclimate._methods.settings import show
from acclimate._seeds import digest
from acclimate._storage import model_folder
from acclimate._storage.contents import Contents, Run
from acclimate._storage.run_folder import RunFolder, require_same_run
from acclimate._terminal import say
from acclimate._training.checkpoints import Checkpoints
from acclimate._training.devices import own_randomness, without_cudnn_attention
from acclimate._version import __version__


def _say(job: Job, *messages: str) -> None:
    if job.progress and messages:
        say(*messages)


def make_plan(problem: Problem) -> Plan:
    return Auto(problem) if problem.job.method == "auto" else Recipe(problem)


def _hash_start(job: Job, plan: Plan) -> str:
    """Of the weights that the run starts from."""
    if job.start:
        members = job.start.predictor.members
        return digest([(item.weight, item.encoder.with_head(item.head).network.fingerprint()) for item in members])
    hashes = [hash_weights(encoder.network.encoder) for encoder in plan.encoders]
    if job.word_vectors:  # The same numbers under other words are other vectors.
        return digest(hashes[0], plan.encoders[0].tokenizer.pretrained.get_vocab())
    return digest(hashes) if job.method == "auto" else hashes[0]


def _record(problem: Problem, plan: Plan, budgeted: dict[str, Any] | None) -> dict[str, Any]:
    job = problem.with_settings(budgeted["settings"]).job if budgeted else problem.job
    backbones = list(dict.fromkeys(encoder.backbone for encoder in plan.encoders))
    planned = {"backbones": backbones, "engine": plan.encoders[0].on_engine(job.engine).engine, "plan": budgeted}
    return describe(job, problem.inputs, _hash_start(job, plan)) | planned


def _settle(
    problem: Problem, plan: Plan, run_folder: RunFolder | None, *, resume: bool, began: float
) -> dict[str, Any]:
    """The record of this run: an unfinished one's if it is resumed, so that a budget is never measured twice."""
    job = problem.job
    if run_folder and resume and (earlier := run_folder.read_record()):
        record = _record(problem, plan, earlier["plan"] if job.budget else None)
        require_same_run(earlier, record, run_folder.folder)
        _say(job, f"Going on from the checkpoints in {run_folder.folder}.")
        return record | {name: value for name, value in earlier.items() if name == "old_defaults"}
    budgeted = None
    if job.budget:
        budgeted = plan_budget(job.budget, time.monotonic() - began, problem, plan)
        flags = " ".join(f"--set {name}={show(value)}" for name, value in budgeted["settings"].items())
        _say(job, f"Planned for about {budgeted['expected_minutes']} minutes. {flags} gives the same run anywhere.")
    record = _record(problem, plan, budgeted)
    if run_folder:
        run_folder.begin(record)
    return record


def _announce_classes(problem: Problem) -> Iterator[str]:
    if (new := problem.new).taught:
        yield f"New in the shots, and not in the {'model' if problem.job.start else 'source'}: {listed(new.taught)}."
    if new.by_threshold:
        yield f"There is no example of {new.other!r}, so it goes to texts for which no class stands out."


def _what_was_learned(problem: Problem, result: Result, run_id: str) -> dict[str, Any]:
    """What the manifest says of the texts that the model has trained on, and of its new classes."""
    job, new = problem.job, problem.new
    shots = problem.examples.get("shots", ()) if get_method(job.method).trains_on("shots") or new.taught else ()
    start = job.start.description if job.start else {}
    still = start.get("other_by_threshold") and start.get("other") == new.other and new.other not in new.taught
    classes = {"new_labels": new.taught, "other_by_threshold": new.by_threshold or still}
    seen = problem.seen_shots if problem.seen_shots.salt else SeenTexts(run_id)
    seen = seen.with_hashes(map(text_hash, (*problem.examples.get("source", ()), *shots, *result.machine_learned)))
    return {"seen_texts": seen.to_json(), **{name: value for name, value in classes.items() if value}}


def _for_use(predictor: NetworkPredictor, job: Job) -> NetworkPredictor:
    """Each process predicts for itself. Only runs that share their stages go on caching, for the test set's sake."""
    for member in predictor.members:
        member.encoder.network.processes = ONE_PROCESS
    caches = job.stage_cache and all(member.encoder.cache for member in predictor.members)
    return predictor if caches else on_engine(predictor, job.engine)


def _fit(problem: Problem, run_folder: RunFolder | None, *, resume: bool, began: float) -> Contents:
    job = problem.job
    _say(job, *_announce_classes(problem))
    plan = make_plan(problem)
    for encoder in () if job.start else plan.encoders:
        warn_of_backbone(job, encoder)
    warn_of_language(problem, plan.encoders)
    data = summarise_data(problem, plan.context)
    if job.processes.size > 1 and not job.processes.agrees_on(_record(problem, plan, None)):
        raise InputError(
            f"The {job.processes.size} processes train one model together, but their data, settings or seeds "
            "differ. Make the same call in each, or unset WORLD_SIZE to let each train alone."
        )
    record = job.processes.on_main(lambda: _settle(problem, plan, run_folder, resume=resume, began=began))
    problem = problem.with_settings(record["plan"]["settings"]) if record["plan"] else problem
    result, confidence, held_out = finish(problem, plan.carry_out(problem))
    report, files = build_report(problem, result, plan.context)
    to_verify, sheets = draw_for_verify(problem, result)
    run_id = digest(record, [member.head.bias.tolist() for member in result.predictor.members])[:16]
    return Contents(
        {"acclimate_version": __version__, "run_id": run_id, **record, **_what_was_learned(problem, result, run_id)},
        _for_use(result.predictor, job),
        gather_history(result),
        report | {"confidence": confidence, **to_verify, "data": data},
        held_out | summarise_reference(problem, result, to_verify.get("verify", {}).get("pool", 0)),
        Run(files | sheets),
        result.baseline and _for_use(result.baseline, job),
    )


def run(
    job: Job, inputs: Inputs, run_folder: RunFolder | None = None, *, resume: bool = False, began: float = 0
) -> Contents:
    """Fit a model, with checkpoints in `run_folder`. A budget counts from `began`, a reading of `time.monotonic`."""
    began = began or time.monotonic()
    if run_folder and resume:
        job = resuming(job, job.processes.on_main(run_folder.read_record))
    folder = run_folder.checkpoints if run_folder else job.stage_cache
    checkpoints = Checkpoints(folder, shared=run_folder is None, only=job.shared_stages) if folder else None
    with own_randomness(job.device), without_cudnn_attention(), torch.enable_grad():
        return _fit(Problem.of(job, inputs, checkpoints), run_folder, resume=resume, began=began)


def reopen(job: Job, inputs: Inputs, out: Path, run: Path | None) -> Contents:
    """The model of a run that had finished before it was resumed."""
    with own_randomness(job.device):
        contents = model_folder.load(out, job.device, run)
        earlier = contents.description
        problem = Problem.of(resuming(job, earlier), inputs)
        require_same_run(
            earlier, _record(problem, make_plan(problem), earlier.get("plan") if job.budget else None), out
        )
    _say(job, f"The run in {out} had already finished.")
    return contents
