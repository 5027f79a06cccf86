"""The class "none of these" with no example of it: it wins where no other class stands out.

Its logit is the mean of the others plus a margin. That is one more row of a linear layer, so every export holds it.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from acclimate._data.examples import Example, count_labels
from acclimate._fitting.builder import Builder
from acclimate._inference.member import Member
from acclimate._seeds import sample
from acclimate._tasks.batch import unit_tags

_SAMPLE = 512
_GIVEN_UP = (0.05, 0.1, 0.15, 0.2, 0.25)  # Shares of the labelled texts that may fall under the margin.
_USUALLY_GIVEN_UP = 0.1


def choose_margin(labelled: Tensor, right: Tensor, target: Tensor) -> float:
    """The margin with the best expected accuracy on the `target`, from how far the best logit leads the mean there
    and on `labelled` texts, of which some are `right`.

    Target texts that lead by more than the labelled median are taken to have a class, and to be half of all that do.
    """
    if not len(target):
        return float(labelled.quantile(_USUALLY_GIVEN_UP))
    margins = labelled.quantile(torch.tensor(_GIVEN_UP))[:, None]
    in_scope = (2 * (target > labelled.median()).float().mean()).clamp(max=1)
    # Under the margin a text with no class is won, and one whose class was found is lost.
    gains = (target < margins).float().mean(1) - in_scope * ((labelled < margins) * (1.0 + right)).mean(1)
    return float(margins[gains.argmax()])


def _leads(members: Sequence[Member], examples: Sequence[Example], known: Tensor) -> tuple[Tensor, Tensor]:
    """[examples] twice: how far the best of the `known` tags leads their mean, and that tag."""
    total = sum(member.weight for member in members)
    logits = torch.stack([member.weight / total * member.logits(examples)[:, known] for member in members]).sum(0)
    best = logits.max(-1)
    return best.values - logits.mean(-1), known[best.indices]


def _find_margin(members: Sequence[Member], builder: Builder, known: Tensor) -> float:
    examples, job, task = builder.examples, builder.job, members[0].task
    unlabelled = examples.get("target") or examples.get("shots", [])
    target = _leads(members, sample(unlabelled, _SAMPLE, job.seed, "other"), known)[0]
    if len(target) and (share := (job.target_prior or {}).get(builder.new.other or "")) is not None:
        return float(target.quantile(share))
    labels = {task.labels[tag] for tag in known.tolist()}
    given = (examples.get(role, ()) for role in ("source-dev", "source", "shots"))
    by_role = ([example for example in found if example.label in labels] for found in given)
    some = sample(next(filter(None, by_role), unlabelled), _SAMPLE, job.seed, "other")
    leads, tags = _leads(members, some, known)
    return choose_margin(leads, tags == unit_tags(task.encode(some)), target)


@torch.no_grad()
def with_threshold(members: Sequence[Member], builder: Builder, *, knows_shots: bool = True) -> list[Member]:
    """Copies of the members that give the run's `other` class to the texts that they are unsure of."""
    labels, new, start = members[0].task.labels, builder.new, builder.job.start
    # An output that nothing has taught would drag the mean down.
    taught = set(start.description["labels"] if start else count_labels(builder.inputs.examples.get("source", ())))
    taught |= set(count_labels(builder.examples.get("shots", ()))) if knows_shots else set()
    known = torch.tensor([tag for tag, label in enumerate(labels) if label in taught - {new.other}])
    tag, margin = labels.index(new.other or ""), _find_margin(members, builder, known)
    copies = [replace(member, network=member.network.fork()) for member in members]
    for last in (member.network.last_layer for member in copies):
        last.weight[tag], last.bias[tag] = (
            last.weight[known.tolist()].mean(0),
            last.bias[known.tolist()].mean() + margin,
        )
    return copies
