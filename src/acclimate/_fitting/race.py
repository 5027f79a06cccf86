"""Which encoders to keep, and their weights: by the cross-validated loss of a probe on each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._fitting.probes import Probed, labels_of, probe_on
from acclimate._fitting.problem import Problem
from acclimate._fitting.subsets import Subsets
from acclimate._heads.labels import Labels
from acclimate._heads.probe import Probe

FIRST_ROUND = {"source": 400, "target": 200}  # Examples. An encoder that is far behind on these reads no more.
MOST_COST = 2.0  # Of predicting, as a multiple of the largest encoder's pass.
_SHARPNESS = 3
_LEAST_WEIGHT = 0.25  # A lighter member does not pay for its pass.
_LEAST_TO_GO_ON = 0.15


class Race(NamedTuple):
    entrants: list[Probed]  # All, on the examples of the first round.
    first_labels: Labels  # Of those examples.
    finalists: list[Probed]  # Those that have read all the examples.
    winners: list[Probed]


def weigh_by_loss(losses: Sequence[float], least: float = _LEAST_WEIGHT) -> list[float]:
    weights = torch.tensor(losses).clamp(min=1e-3) ** -_SHARPNESS
    weights = weights * (weights >= min(least * weights.sum(), weights.max()))
    return (weights / weights.sum()).tolist()


def _winner_is_doubtful(probes: Sequence[Probe]) -> bool:
    """Whether, of three or more, another than the source's winner agrees best with the rest on the target.

    An encoder that was pretrained on the source's corpus wins there, and that says little of the target.
    """
    role = next((role for role in ("target", "shots") if role in probes[0].features), None)
    if len(probes) < 3 or role is None or probes[0].source is None:
        return False
    logits = [probe.logits(probe.source, role) for probe in probes]
    centred = torch.stack([(own - own.mean(0) - own.mean(1, keepdim=True) + own.mean()).flatten() for own in logits])
    most_agreeing = probes[int(centred.corrcoef().nan_to_num().sum(1).argmax())]
    return most_agreeing is not min(probes, key=lambda probe: probe.loss)


def rank(entrants: Sequence[Probed], labels: Labels, least: float = _LEAST_WEIGHT) -> list[Probed]:
    """Each with its probe cross-validated, and its weight, which is 0 if it is out."""
    sample = labels.sample("source" if "source" in labels.tags else "shots")
    probes = [item.probe.cross_validated(sample) for item in entrants]
    even = [1 / len(probes)] * len(probes)
    weights = even if _winner_is_doubtful(probes) else weigh_by_loss([probe.loss for probe in probes], least)
    return list(map(Probed, (item.encoder for item in entrants), probes, weights))


def _leaders(ranked: Sequence[Probed]) -> list[Probed]:
    return sorted((item for item in ranked if item.weight), key=lambda item: (-item.weight, item.probe.loss))


def winners_of(ranked: Sequence[Probed]) -> list[Probed]:
    """The heaviest first, and as many as predicting can afford."""
    leaders = _leaders(ranked)
    costs = [item.encoder.network.cost for item in leaders]
    count = max(count for count in range(1, len(costs) + 1) if sum(costs[:count]) <= MOST_COST * max(costs[:count]))
    total = sum(item.weight for item in leaders[:count])
    return [item._replace(weight=item.weight / total) for item in leaders[:count]]


def race(problem: Problem, encoders: Sequence[NetworkEncoder], subsets: Subsets) -> Race:
    def run_round(some: Sequence[NetworkEncoder], read: Subsets, least: float) -> tuple[list[Probed], Labels]:
        labels = labels_of(problem, read)
        return rank([Probed(encoder, probe_on(problem, encoder, read)) for encoder in some], labels, least), labels

    if len(encoders) == 1 or len(subsets.get("source", ())) < 2 * FIRST_ROUND["source"]:
        first, labels = run_round(encoders, subsets, _LEAST_WEIGHT)
        return Race(first, labels, first, winners_of(first))
    few = {role: found[: FIRST_ROUND.get(role)] for role, found in subsets.items()}
    first, labels = run_round(encoders, few, _LEAST_TO_GO_ON)
    last, _ = run_round([item.encoder for item in _leaders(first)], subsets, _LEAST_WEIGHT)
    return Race(first, labels, last, winners_of(last))
