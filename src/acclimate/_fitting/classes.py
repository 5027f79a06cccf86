"""The classes of a run that its source, or the model that it starts from, does not have."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import nn

from acclimate._data.examples import Example, count_labels
from acclimate._data.inputs import Inputs
from acclimate._errors import InputError, listed
from acclimate._fitting.job import Job
from acclimate._inference.member import Member
from acclimate._methods.stage import Context

_NEVER = 20.0  # How far the logit of a tag that nothing has taught lies below the mean of the others.


class NewClasses(NamedTuple):
    taught: list[str]  # By the shots.
    other: str | None  # The class for texts that fit no other.
    other_is_new: bool  # Neither the source nor the starting model has had an example of it.

    @property
    def by_threshold(self) -> bool:
        """Nothing shows what `other` is like, so it is the class of the texts that the model is unsure of."""
        return self.other_is_new and self.other not in self.taught

    def describe(self, owner: str) -> list[str]:
        lines = [f"New in the shots, and not in the {owner}: {listed(self.taught)}."] * bool(self.taught)
        threshold = f"There is no example of {self.other!r}, so it goes to texts for which no class stands out."
        return lines + [threshold] * self.by_threshold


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


def record_classes(new: NewClasses, job: Job) -> dict[str, object]:
    """What the manifest says of them, if there is anything to say."""
    start = job.start.description if job.start else {}
    still = start.get("other_by_threshold") and start.get("other") == new.other and new.other not in new.taught
    facts = {"new_labels": new.taught, "other_by_threshold": new.by_threshold or still}
    return {name: value for name, value in facts.items() if value}


@torch.no_grad()
def with_labels(member: Member, task_name: str, labels: list[str]) -> Member:
    """A fitted member with outputs for the later `labels` too, which it never predicts. Its network is changed."""
    if labels == member.task.labels:
        return member
    network, old = member.network, member.network.last_layer
    task = network.shape.build_task(task_name, labels, member.task.tokenizer)
    added = task.tag_count - member.task.tag_count
    network.head[-1] = last = nn.Linear(old.in_features, task.tag_count).to(old.weight)
    last.weight.copy_(torch.cat([old.weight, old.weight.mean(0).expand(added, -1)]))
    last.bias.copy_(torch.cat([old.bias, (old.bias.mean() - _NEVER).expand(added)]))
    return replace(member, task=task, logit_offset=(*member.logit_offset, *[0.0] * added))


def name_examples(new: NewClasses, context: Context) -> list[Example]:
    """Each class's name as an example of it, where a new class may gain from that."""
    if not set(new.taught) - {new.other}:
        return []
    return [example for example in context.task.name_examples() if example.label != new.other]


def with_new_tags(new: NewClasses, context: Context) -> Context:
    task = context.task
    groups = task.by_label(range(task.group_count))
    taught = {groups[label] for label in new.taught}
    names = task.encode(name_examples(new, context))
    return replace(
        context,
        rows={**context.rows, "names": names} if names else context.rows,
        new_tags=tuple(tag for tag, group in enumerate(task.tag_groups) if group in taught),
        other_tag=task.tag_groups.index(groups[new.other]) if new.other and new.other_is_new else None,
    )
