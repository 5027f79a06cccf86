"""The problem that a run solves: its task, its examples by role, and what it knows of the target."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from acclimate._data.hashes import SeenTexts, loose_spelling
from acclimate._data.inputs import Inputs, hold_out
from acclimate._encoders.dropping import drop_labels
from acclimate._encoders.encoder import NetworkPredictor
from acclimate._errors import InputError
from acclimate._evaluation.choice import choose_metric
from acclimate._evaluation.metrics import Metric
from acclimate._evaluation.scoring import scoring_for
from acclimate._fitting.encoders import for_job
from acclimate._fitting.job import Job
from acclimate._heads.new_classes import with_tag_count
from acclimate._heads.tagsets import Tagset, tagset_for
from acclimate._methods import get_method
from acclimate._runtime.examples import UNITS, Example, count_labels
from acclimate._runtime.tasks import Task, build_task
from acclimate._runtime.viterbi import estimate_split_cost
from acclimate._runtime.words import needs_fine_words
from acclimate._seeds import derive_seed
from acclimate._training.checkpoints import Checkpoints

_WORD_BREAK = re.compile(r"[_.-]+|(?<=[a-z])(?=[A-Z])")
_LEAST_SHARE = 1e-4  # A share of 0 would take an infinite offset.
_THRESHOLD_SHARE = 0.1  # Of the source, held out at least, to set the threshold of "none of these" on.


class NewClasses(NamedTuple):
    """The classes that the source, or the model given with --from, does not have."""

    taught: list[str]  # By the shots.
    other: str | None  # The class for texts that fit no other.
    other_is_new: bool  # Neither the source nor the starting model has had an example of it.

    @property
    def by_threshold(self) -> bool:
        """Nothing shows what `other` is like, so it is the class of the texts that the model is unsure of."""
        return self.other_is_new and self.other not in self.taught


def find_new_classes(job: Job, inputs: Inputs) -> NewClasses:
    found = {role: count_labels(inputs.examples.get(role, ())) for role in ("source", "shots")}
    known = set(found["source"] or found["shots"])
    if job.start:
        known = set(job.start.description["labels"])
        if job.start.description.get("other_by_threshold"):
            known.discard(job.start.description.get("other"))
    taught = [label for label in found["shots"] if label not in known]
    new = NewClasses(taught, inputs.other, inputs.other is not None and inputs.other not in known)
    if job.start and new.by_threshold and not any(found.values()):
        if new.other in job.start.description["labels"]:
            return new._replace(other_is_new=new.other in (job.target_prior or {}))  # Else its threshold stays.
        if new.other not in (job.target_prior or {}):
            raise InputError(
                f"To tell {new.other!r} from the model's classes, give labelled examples with --source or --shots, "
                "or its share of the target with --target-prior."
            )
    return new


def _without_dropped(job: Job, inputs: Inputs) -> tuple[Job, Inputs]:
    """The model of --from loses the labels that the label map drops, unless another input still has them."""
    needed = {inputs.other}.union(*map(count_labels, inputs.examples.values()))
    if not (job.start and (dropped := set(inputs.dropped) - needed)):
        return job, inputs
    predictor = drop_labels(job.start.predictor, dropped)
    start = replace(
        job.start, predictor=predictor, description=job.start.description | {"labels": predictor.task.labels}
    )
    return replace(job, start=start), replace(inputs, labels=[label for label in inputs.labels if label not in dropped])


def _without_copies_of_shots(examples: dict[str, list[Example]]) -> dict[str, list[Example]]:
    """A shot that the source held too would be judged by a model that had learned it."""
    shots, source = {loose_spelling(shot) for shot in examples["shots"]}, examples.get("source", [])
    kept = [example for example in source if loose_spelling(example) not in shots]
    if source and not kept:
        raise InputError("Every text of the source is also in the shots. Give them once, as --shots.")
    return examples | {"source": kept} if source else examples


def _split(job: Job, inputs: Inputs, new: NewClasses) -> dict[str, list[Example]]:
    """The examples by role, with a source dev set held out if there is none and the method trains on the source."""
    examples = dict(inputs.examples)
    if not get_method(job.method).trains_on("source"):
        examples.pop("source", None)
    elif job.method == "auto" and "shots" in examples:
        examples = _without_copies_of_shots(examples)
    if "source" in examples and "source-dev" not in examples:
        share = max(job.settings.dev_share, _THRESHOLD_SHARE * new.other_is_new)
        split = hold_out(examples["source"], share, derive_seed(job.seed, "hold out"))
        examples["source"], examples["source-dev"] = split
    return {role: found for role, found in examples.items() if found}


def _learned(job: Job, examples: Mapping[str, list[Example]]) -> list[Example]:
    roles = filter(get_method(job.method).trains_on, ("source", "shots"))
    return [example for role in roles for example in examples.get(role, ()) if example.labelled]


def _with_decoder(task: Task, job: Job, examples: Mapping[str, list[Example]]) -> Task:
    """Spans get a split cost from the labelled examples. Shots alone are too few to replace that of a given model."""
    if task.unit != "word" or not (learned := _learned(job, examples)):
        return task
    if job.start and job.start.predictor.members[0].encoder.network.shape.came_fine_tuned:
        return task  # A user's own tagger must go back into `pipeline`, which has no such decoder.
    if job.start and job.start.predictor.task.options["split_cost"] is not None and "source" not in examples:
        return task
    cost = estimate_split_cost(task.tags(learned), np.array(task.count_units(learned), np.int64))
    options: dict[str, Any] = {"split_cost": cost, "whole_names": True}
    return build_task(task.name, task.labels, **task.options | options)


def _choose_task(job: Job, inputs: Inputs, examples: Mapping[str, list[Example]]) -> Task:
    """The model of --from keeps its words."""
    if UNITS[inputs.task] != "word":
        return build_task(inputs.task, inputs.labels, label_sets=inputs.label_sets)
    given = job.start.predictor.task.options if job.start else None
    options = given or {"fine_words": needs_fine_words(_learned(job, examples))}
    return _with_decoder(build_task(inputs.task, inputs.labels, **options), job, examples)


@dataclass(frozen=True)
class Problem:
    job: Job
    inputs: Inputs  # As they were given.
    examples: Mapping[str, list[Example]]  # By role, with a part of the source held out.
    task: Task
    new: NewClasses
    metric: Metric
    checkpoints: Checkpoints | None = None
    fold: int | None = None

    @classmethod
    def of(cls, job: Job, inputs: Inputs, checkpoints: Checkpoints | None = None) -> Self:
        job, inputs = _without_dropped(job, inputs)
        new = find_new_classes(job, inputs)
        task = _choose_task(job, inputs, examples := _split(job, inputs, new))
        metric = choose_metric(job.metric, scoring_for(task), task.labels)
        return cls(job, inputs, examples, task, new, metric, checkpoints)

    def without(self, shots: Collection[int], fold: int) -> Self:
        """A fold of cross-validation, in which the shots at these indices have no label."""
        kept = [shot.without_labels() if at in shots else shot for at, shot in enumerate(self.examples["shots"])]
        return replace(self, examples={**self.examples, "shots": kept}, fold=fold)

    def task_without(self, shots: Collection[int]) -> Task:
        """The task with a decoder that has not seen the labels of the shots at these indices."""
        return _with_decoder(self.task, self.job, self.without(shots, 0).examples)

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, job=replace(self.job, settings=replace(self.job.settings, **changes)))

    @cached_property
    def tagset(self) -> Tagset:
        return tagset_for(self.task)

    def tags(self, examples: Sequence[Example]) -> Tensor:
        return torch.from_numpy(self.task.tags(examples))

    @cached_property
    def prior(self) -> tuple[float, ...] | None:
        """A share for each group. Those that the user left out divide the rest as they do in the labelled data."""
        if not (given := self.job.target_prior):
            return None
        task, labelled = self.task, self.labelled
        shares = torch.tensor([*[-1.0] * task.background, *(given.get(label, -1.0) for label in task.labels)])
        usual = (self.tagset.smoothed_shares(self.tags(labelled)) if labelled else 1) * (shares < 0)
        rest = usual / usual.sum().clamp(min=1e-12) * (1 - sum(given.values()))
        shares = torch.where(shares < 0, rest, shares).clamp(min=_LEAST_SHARE)
        return tuple((shares / shares.sum()).tolist())

    @property
    def labelled(self) -> list[Example]:
        """The source, or with none, the labelled shots."""
        return self.examples.get("source") or [shot for shot in self.examples.get("shots", ()) if shot.labelled]

    @property
    def new_tags(self) -> tuple[int, ...]:
        """Those of the classes that only the shots have."""
        groups = self.task.by_label(range(self.task.group_count))
        taught = {groups[label] for label in self.new.taught}
        return tuple(tag for tag, group in enumerate(self.task.tag_groups) if group in taught)

    @property
    def names(self) -> list[Example]:
        """Each class's name as an example of it, where a new class of single texts may gain from that."""
        if not (set(self.new.taught) - {self.new.other} and self.task.unit == "text" and self.task.exclusive):
            return []
        spoken = {label: _WORD_BREAK.sub(" ", label).strip() for label in self.task.labels if label != self.new.other}
        return [Example(text, label=label) for label, text in spoken.items() if any(map(str.isalpha, text))]

    @cached_property
    def given_model(self) -> NetworkPredictor | None:
        """The model of --from, on this run's device and with an output for each of its tags. It decodes as it did."""
        if not self.job.start:
            return None
        model, count = self.job.start.predictor, self.task.tag_count
        members = [
            replace(member, encoder=for_job(member.encoder, self.job), head=with_tag_count(member.head, count))
            for member in model.members
        ]
        if calibration := model.calibration:
            calibration = calibration._replace(offsets=(*calibration.offsets, *[0.0] * count)[:count])
        task = build_task(self.task.name, self.task.labels, **model.task.options)
        return replace(model, task=task, members=members, calibration=calibration)

    @property
    def seen_shots(self) -> SeenTexts:
        """The texts whose labels the model of --from has trained on."""
        return SeenTexts.of(self.job.start.description if self.job.start else {})

    @property
    def baseline_title(self) -> str:
        return "the model it started from" if self.job.start else "the source model"
