"""From checked inputs to a fitted model: build the networks, settle the plan, train, and report."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from acclimate import _folder
from acclimate._data.examples import text_hash
from acclimate._data.inputs import Inputs
from acclimate._errors import InputError
from acclimate._fitting.budget import plan_budget
from acclimate._fitting.job import Job, describe
from acclimate._fitting.plans import Auto, Plan, Recipe
from acclimate._fitting.reporting import build_report, gather_history
from acclimate._fitting.workshop import Workshop
from acclimate._methods import get_method
from acclimate._methods.settings import show
from acclimate._model import Model
from acclimate._partial import Partial, require_same_run
from acclimate._team import SOLO
from acclimate._training.devices import own_randomness
from acclimate._training.store import Store
from acclimate._version import __version__

__all__ = ["Job", "reopen", "run"]


def _say(job: Job, message: str) -> None:
    if job.progress:
        print(message, file=sys.stderr)


def _record(workshop: Workshop, plan: dict[str, Any] | None) -> dict[str, Any]:
    job = workshop.job
    planned = replace(job, settings=replace(job.settings, **plan["settings"])) if plan else job
    return describe(planned, workshop.inputs, workshop.weights_sha256) | {"plan": plan}


def _settle(workshop: Workshop, plan: Plan, partial: Partial | None, *, resume: bool, began: float) -> dict[str, Any]:
    """The record of this run: an unfinished one's if it is resumed, so that a budget is never measured twice."""
    job = workshop.job
    if partial and resume and (earlier := partial.read_record()):
        record = _record(workshop, earlier["plan"] if job.budget else None)
        require_same_run(earlier, record, partial.folder)
        _say(job, f"Going on from the checkpoints in {partial.folder}.")
        return record
    budgeted = None
    if job.budget:
        budgeted = plan_budget(job.budget, time.monotonic() - began, job.settings, plan.trunks[0], plan.work)
        flags = " ".join(f"--set {name}={show(value)}" for name, value in budgeted["settings"].items())
        _say(job, f"Planned for about {budgeted['expected_minutes']} minutes. {flags} gives the same run anywhere.")
    record = _record(workshop, budgeted)
    if partial:
        partial.begin(record)
    return record


def _seen_shots(workshop: Workshop) -> list[str]:
    job = workshop.job
    shots = workshop.examples.get("shots", ()) if get_method(job.method).trains_on("shots") else ()
    return sorted({*map(text_hash, shots), *(job.start.description.get("seen_shots", ()) if job.start else ())})


def run(job: Job, inputs: Inputs, partial: Partial | None = None, *, resume: bool = False, began: float = 0) -> Model:
    """Fit a model, with checkpoints in `partial`. A budget counts from `began`, a reading of `time.monotonic`."""
    began = began or time.monotonic()
    with own_randomness(job.device), torch.enable_grad():
        workshop = Workshop(job, inputs)
        data = workshop.summarise()
        plan: Plan = Auto(workshop) if job.method == "auto" else Recipe(workshop)
        if job.team.size > 1 and not job.team.agrees_on(_record(workshop, None)):
            raise InputError(
                f"The {job.team.size} processes train one model together, but their data, settings or seeds differ. "
                "Make the same call in each, or unset WORLD_SIZE to let each train alone."
            )
        record = job.team.from_lead(lambda: _settle(workshop, plan, partial, resume=resume, began=began))
        settings = replace(job.settings, **record["plan"]["settings"]) if record["plan"] else job.settings
        if folder := partial.checkpoints if partial else job.stage_cache:
            for trunk in plan.trunks:
                trunk.loop.store = Store(folder, shared=partial is None, only=job.shared_stages)
        fitted = plan.carry_out(settings)
        report, files = build_report(workshop, fitted, explain=settings.explain)
    for member in fitted.members:
        member.network.team = SOLO  # Each process predicts for itself.
    description = {"acclimate_version": __version__, **record, "seen_shots": _seen_shots(workshop)}
    return Model(_folder.Contents(description, fitted.members, gather_history(fitted), report | {"data": data}, files))


def reopen(job: Job, inputs: Inputs, out: Path) -> Model:
    """The model of a run that had finished before it was resumed."""
    with own_randomness(job.device):
        contents = _folder.load(out, job.device)
        earlier = contents.description
        require_same_run(earlier, _record(Workshop(job, inputs), earlier.get("plan") if job.budget else None), out)
    _say(job, f"The run in {out} had already finished.")
    return Model(contents)
