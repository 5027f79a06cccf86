"""The class "none of these" with no example of it: it wins where no other class leads by a margin."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._fitting.problem import Problem
from acclimate._heads.new_classes import choose_margin, with_margin
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import sample

_SAMPLE = 512


def _leads(predictor: NetworkPredictor, examples: Sequence[Example], known: list[int]) -> tuple[Tensor, Tensor]:
    """[examples] twice: how far the best of the `known` tags leads their mean, and that tag."""
    total = sum(member.weight for member in predictor.members)
    parts = (item.weight / total * item.encoder.encode(examples, item.head).values for item in predictor.members)
    logits = torch.tensor(sum(parts))[:, known]
    best = logits.max(-1)
    return best.values - logits.mean(-1), torch.tensor(known)[best.indices]


def _find_margin(problem: Problem, predictor: NetworkPredictor, known: list[int]) -> float:
    examples, job = problem.examples, problem.job
    unlabelled = examples.get("target") or examples.get("shots", [])
    target = _leads(predictor, sample(unlabelled, _SAMPLE, job.seed, "other"), known)[0]
    if len(target) and (share := (job.target_prior or {}).get(problem.new.other or "")) is not None:
        return float(target.quantile(share))
    labels = {problem.task.labels[tag] for tag in known}
    given = (examples.get(role, ()) for role in ("source-dev", "source", "shots"))
    by_role = ([example for example in found if example.label in labels] for found in given)
    some = sample(next(filter(None, by_role), unlabelled), _SAMPLE, job.seed, "other")
    leads, tags = _leads(predictor, some, known)
    return choose_margin(leads, tags == problem.tags(some), target)


def with_other_by_margin(problem: Problem, predictor: NetworkPredictor, *, knows_shots: bool) -> NetworkPredictor:
    labels, other, start = problem.task.labels, problem.new.other or "", problem.job.start
    # An output that nothing has taught would drag the mean down.
    taught = set(start.description["labels"] if start else count_labels(problem.inputs.examples.get("source", ())))
    taught |= set(count_labels(problem.examples.get("shots", ()))) if knows_shots else set()
    known = [tag for tag, label in enumerate(labels) if label in taught - {other}]
    margin = _find_margin(problem, predictor, known)
    return predictor.map_heads(lambda head: with_margin(head, labels.index(other), known, margin))
