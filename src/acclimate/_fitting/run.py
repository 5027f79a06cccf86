"""From checked inputs to a fitted model: build the networks, settle the plan, train, and report."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from acclimate._data.examples import text_hash
from acclimate._data.inputs import Inputs
from acclimate._distributed import ONE_PROCESS
from acclimate._errors import InputError, warn
from acclimate._fitting.auto.plan import Auto, plan_auto
from acclimate._fitting.auto.shortlist import warn_of_language
from acclimate._fitting.budget import plan_budget
from acclimate._fitting.builder import Builder
from acclimate._fitting.classes import record_classes
from acclimate._fitting.confidence import calibrate_model
from acclimate._fitting.job import Job, describe, resuming
from acclimate._fitting.other import with_threshold
from acclimate._fitting.plans import Fitted, Plan, Recipe
from acclimate._fitting.pool import draw_for_verify
from acclimate._fitting.reporting import build_report, gather_history
from acclimate._methods import get_method
from acclimate._methods.common.new_classes import would_forget
from acclimate._methods.settings import show
from acclimate._storage import model_folder
from acclimate._storage.model_folder import Contents
from acclimate._storage.run_folder import RunFolder, require_same_run
from acclimate._terminal import say
from acclimate._training.checkpoints import Checkpoints
from acclimate._training.devices import own_randomness, without_cudnn_attention
from acclimate._version import __version__


def _say(job: Job, message: str) -> None:
    if job.progress:
        say(message)


def make_plan(builder: Builder) -> Plan:
    return plan_auto(builder) if builder.job.method == "auto" else Recipe(builder)


def _record(builder: Builder, plan: Plan, budgeted: dict[str, Any] | None) -> dict[str, Any]:
    job = builder.job
    planned = replace(job, settings=replace(job.settings, **budgeted["settings"])) if budgeted else job
    backbones = list(dict.fromkeys(base.member.backbone for base in plan.bases))
    return describe(planned, builder.inputs, builder.hash_start(plan.bases)) | {
        "backbones": backbones,
        "plan": budgeted,
    }


def _settle(
    builder: Builder, plan: Plan, run_folder: RunFolder | None, *, resume: bool, began: float
) -> dict[str, Any]:
    """The record of this run: an unfinished one's if it is resumed, so that a budget is never measured twice."""
    job = builder.job
    if run_folder and resume and (earlier := run_folder.read_record()):
        record = _record(builder, plan, earlier["plan"] if job.budget else None)
        require_same_run(earlier, record, run_folder.folder)
        _say(job, f"Going on from the checkpoints in {run_folder.folder}.")
        return record
    budgeted = None
    if job.budget:
        budgeted = plan_budget(job.budget, time.monotonic() - began, job.settings, plan)
        flags = " ".join(f"--set {name}={show(value)}" for name, value in budgeted["settings"].items())
        _say(job, f"Planned for about {budgeted['expected_minutes']} minutes. {flags} gives the same run anywhere.")
    record = _record(builder, plan, budgeted)
    if run_folder:
        run_folder.begin(record)
    return record


def _seen_shots(builder: Builder) -> list[str]:
    job = builder.job
    shots = builder.examples.get("shots", ()) if get_method(job.method).trains_on("shots") or builder.new.taught else ()
    return sorted({*map(text_hash, shots), *(job.start.description.get("seen_shots", ()) if job.start else ())})


def _finish_classes(builder: Builder, fitted: Fitted) -> Fitted:
    if not builder.new.by_threshold:
        return fitted
    baseline = fitted.baseline and with_threshold(fitted.baseline, builder, knows_shots=False)
    choice = fitted.choice and replace(fitted.choice, judged=None)  # Its folds had no such threshold.
    members = with_threshold(fitted.members, builder)
    return replace(fitted, members=members, choice=choice, baseline=baseline, changed=True)


def run(
    job: Job, inputs: Inputs, run_folder: RunFolder | None = None, *, resume: bool = False, began: float = 0
) -> Contents:
    """Fit a model, with checkpoints in `run_folder`. A budget counts from `began`, a reading of `time.monotonic`."""
    began = began or time.monotonic()
    if run_folder and resume:
        job = resuming(job, job.processes.on_main(run_folder.read_record))
    with own_randomness(job.device), without_cudnn_attention(), torch.enable_grad():
        folder = run_folder.checkpoints if run_folder else job.stage_cache
        kept = Checkpoints(folder, shared=run_folder is None, only=job.shared_stages) if folder else None
        builder = Builder(job, inputs, kept)
        for line in builder.new.describe("model" if job.start else "source"):
            _say(job, line)
        plan = make_plan(builder)
        if would_forget(plan.bases[0].context) and job.method != "auto":
            warn("The shots lack some old classes, so they train only the new outputs. Give --source to tune more.")
        data = builder.summarise(plan.bases[0].context)
        if not isinstance(plan, Auto):  # Which warns of the encoder that wins.
            warn_of_language(builder, plan.bases[0])
        if job.processes.size > 1 and not job.processes.agrees_on(_record(builder, plan, None)):
            raise InputError(
                f"The {job.processes.size} processes train one model together, but their data, settings or seeds "
                "differ. Make the same call in each, or unset WORLD_SIZE to let each train alone."
            )
        record = job.processes.on_main(lambda: _settle(builder, plan, run_folder, resume=resume, began=began))
        settings = replace(job.settings, **record["plan"]["settings"]) if record["plan"] else job.settings
        fitted, confidence, held_out = calibrate_model(builder, _finish_classes(builder, plan.carry_out(settings)))
        report, files = build_report(builder, fitted, explain=settings.explain)
        report, files = report | {"confidence": confidence}, files | held_out
        to_verify, sheets = draw_for_verify(builder, fitted, settings)
        report, files = report | to_verify, files | sheets
    for member in (*fitted.members, *fitted.baseline):
        member.network.processes = ONE_PROCESS  # Each process predicts for itself.
        if not job.stage_cache:  # Runs that share their stages also share the states of the test set.
            member.network.states = None
    description = {"acclimate_version": __version__, **record, "seen_shots": _seen_shots(builder)}
    description |= record_classes(builder.new, job)
    return Contents(
        description, fitted.members, gather_history(fitted), report | {"data": data}, files, fitted.baseline
    )


def reopen(job: Job, inputs: Inputs, out: Path) -> Contents:
    """The model of a run that had finished before it was resumed."""
    with own_randomness(job.device):
        contents = model_folder.load(out, job.device)
        earlier = contents.description
        job = resuming(job, earlier)
        builder = Builder(job, inputs)
        require_same_run(
            earlier, _record(builder, make_plan(builder), earlier.get("plan") if job.budget else None), out
        )
    _say(job, f"The run in {out} had already finished.")
    return contents
