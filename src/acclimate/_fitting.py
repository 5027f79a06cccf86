"""From checked inputs to a fitted model: build the network, encode the data, run the recipe."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from acclimate._data.examples import Example, count_labels, fingerprint
from acclimate._data.inputs import Inputs, hold_out
from acclimate._errors import warn
from acclimate._folder import Contents
from acclimate._methods import get_method
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context
from acclimate._model import Model
from acclimate._models.backbone import find_revision, load_encoder, load_tokenizer, longest_input
from acclimate._models.ensemble import predict
from acclimate._models.layers import HIDDEN
from acclimate._models.member import Member
from acclimate._models.network import Network, Shape
from acclimate._seeds import derive_seed
from acclimate._tasks import Task, build_task
from acclimate._tasks.batch import Row
from acclimate._tasks.scoring import score
from acclimate._training.cache import StageCache
from acclimate._training.devices import own_randomness, seed_torch
from acclimate._training.loop import Loop
from acclimate._version import __version__


@dataclass(frozen=True)
class Job:
    method: str
    settings: Settings
    backbone: str
    architecture: str
    seed: int
    device: torch.device
    progress: bool = False
    stage_cache: Path | None = None


def _build_member(job: Job, inputs: Inputs) -> Member:
    settings = job.settings
    revision = find_revision(job.backbone)
    encoder, tokenizer = load_encoder(job.backbone, revision), load_tokenizer(job.backbone, revision)
    max_length = min(settings.max_length, longest_input(encoder, tokenizer))
    if max_length < settings.max_length:
        warn(f"{job.backbone} reads at most {max_length} tokens, so that is the max_length used.")
    task = build_task(inputs.task, inputs.labels, tokenizer, max_length, job.architecture)
    shape = Shape(
        architecture=job.architecture,
        tuning=settings.tuning,
        adapter_size=settings.adapter_size,
        pooling=settings.pooling,
        compares=inputs.task == "match" and (job.architecture == "bi-encoder" or settings.pooling == "mean"),
        head=HIDDEN[: settings.head_layers],
        max_length=max_length,
    )
    network = Network(encoder, shape, task.tag_count, dropout=settings.dropout).to(job.device)
    return Member(network, task, job.backbone, revision, task.logit_offset)


def _split(job: Job, inputs: Inputs) -> dict[str, list[Example]]:
    """The examples by role, with a source dev set held out if there is none and the method trains on the source."""
    examples = dict(inputs.examples)
    if "source" not in get_method(job.method).needs:
        examples.pop("source", None)
    elif "source-dev" not in examples:
        split = hold_out(examples["source"], job.settings.dev_share, derive_seed(job.seed, "hold out"))
        examples["source"], examples["source-dev"] = split
    return {role: found for role, found in examples.items() if found}


def _summarise(job: Job, task: Task, role: str, examples: list[Example], rows: list[Row]) -> dict[str, Any]:
    labels, cut, unreachable = count_labels(examples), sum(row.cut for row in rows), task.count_unreachable(examples)
    if job.progress:
        counts = ", ".join(f"{label} {count}" for label, count in labels.items())
        print(f"{role}: {len(examples)} examples" + (f" ({counts})" if counts else ""), file=sys.stderr)
    if cut:
        warn(f"{cut} of {len(examples)} {role} texts were cut at max_length, {task.max_length} tokens.")
    if unreachable:
        warn(f"{unreachable} {role} triggers overlap another or end inside a word, so they cannot be learned.")
    return {"examples": len(examples), "labels": labels, "cut_at_max_length": cut, "unreachable_triggers": unreachable}


def prepare(job: Job, inputs: Inputs) -> tuple[Member, Context, dict[str, list[Example]]]:
    """The untrained member, what its stages work on, and the examples by role."""
    seed_torch(job.device, job.seed, "network")
    member = _build_member(job, inputs)
    examples = _split(job, inputs)
    rows = {role: member.task.encode(found) for role, found in examples.items()}
    member.network.start_at_prior(member.task.count_tags(rows.get("source") or rows["shots"]))
    return member, Context(member.network, member.task, rows), examples


def _stage_cache(job: Job, member: Member, examples: dict[str, list[Example]]) -> StageCache | None:
    if job.stage_cache is None:
        return None
    data = {role: fingerprint(found) for role, found in examples.items()}
    network = (job.backbone, member.revision, asdict(member.network.shape))
    return StageCache(job.stage_cache, (__version__, job.seed, job.device.type, network, data))


def run(job: Job, inputs: Inputs) -> Model:
    with own_randomness(job.device), torch.enable_grad():
        member, context, examples = prepare(job, inputs)
        data = {role: _summarise(job, member.task, role, found, context.rows[role]) for role, found in examples.items()}
        stages = get_method(job.method).recipe(job.settings, context)

        def evaluate() -> dict[str, float]:
            dev = examples.get("source-dev")
            scores = score(dev, predict([member], dev)[0]) if dev else {}
            return {f"source_dev_{name}": value for name, value in scores.items() if name != "examples"}

        loop = Loop(context, job.seed, evaluate, _stage_cache(job, member, examples), job.progress)
        loop.run(stages)
    description = {
        "acclimate_version": __version__,
        "task": inputs.task,
        "labels": inputs.labels,
        "method": job.method,
        "settings": asdict(job.settings.resolved()),
        "seed": job.seed,
        "inputs": {role: {"sha256": fingerprint(found)} for role, found in inputs.examples.items()},
    }
    last = loop.history[-1]
    report = {
        "data": data,
        "stages": [{"name": stage.name, "steps": stage.steps} for stage in stages if stage.steps],
        "source_dev": {name.removeprefix("source_dev_"): last[name] for name in last if name.startswith("source_dev_")},
        "warnings": loop.warnings,
    }
    return Model(Contents(description, [member], loop.history, report))
