"""Which encoders to keep, and their weights: by how well a linear head on each does on held-out source examples."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from acclimate._data.examples import Example
from acclimate._fitting.auto.probe import Probe
from acclimate._training.learner import Learner

FIRST_ROUND = {"source": 400, "target": 200}  # Examples. An encoder that is far behind on these reads no more.
MOST_COST = 2.0  # Of predicting, as a multiple of the largest encoder's pass.
_SHARPNESS = 3
_LEAST_WEIGHT = 0.25  # A lighter member does not pay for its pass.
_LEAST_TO_GO_ON = 0.15

Examples = Mapping[str, Sequence[Example]]


class Standing(NamedTuple):
    probes: list[Probe]
    weights: list[float]  # 0 for those that are out.

    def leaders(self) -> "Standing":
        """Those that are still in: the heaviest first, and of equals the one with the least loss."""
        kept = (at for at, weight in enumerate(self.weights) if weight)
        order = sorted(kept, key=lambda at: (-self.weights[at], self.probes[at].loss))
        return Standing([self.probes[at] for at in order], [self.weights[at] for at in order])


def weigh_by_loss(losses: Sequence[float], least: float = _LEAST_WEIGHT) -> list[float]:
    weights = torch.tensor(losses).clamp(min=1e-3) ** -_SHARPNESS
    weights = weights * (weights >= min(least * weights.sum(), weights.max()))
    return (weights / weights.sum()).tolist()


def _winner_is_doubtful(probes: Sequence[Probe]) -> bool:
    """Whether, of three or more, another than the source's winner agrees best with the rest on the target.

    An encoder that was pretrained on the source's corpus wins there, and that says little of the target.
    """
    role = next((role for role in ("target", "shots") if role in probes[0].features), None)
    if len(probes) < 3 or role is None or probes[0].source_head is None:
        return False
    logits = [probe.logits(probe.source_head, role) for probe in probes]
    centred = torch.stack([(own - own.mean(0) - own.mean(1, keepdim=True) + own.mean()).flatten() for own in logits])
    return int(centred.corrcoef().nan_to_num().sum(1).argmax()) != min(
        range(len(probes)), key=lambda at: probes[at].loss
    )


def _run_round(bases: Sequence[Learner], examples: Examples, least: float) -> Standing:
    return _rank([Probe(base, examples) for base in bases], least)


def _rank(probes: list[Probe], least: float) -> Standing:
    for probe in probes:
        probe.cross_validate("source" if "source" in probe.tags else "shots")
    if _winner_is_doubtful(probes):
        return Standing(probes, [1 / len(probes)] * len(probes))
    return Standing(probes, weigh_by_loss([probe.loss for probe in probes], least))


def _affordable(standing: Standing) -> Standing:
    probes, weights = standing.leaders()
    costs = [probe.base.context.network.cost for probe in probes]
    count = max(count for count in range(1, len(costs) + 1) if sum(costs[:count]) <= MOST_COST * max(costs[:count]))
    return Standing(probes[:count], [weight / sum(weights[:count]) for weight in weights[:count]])


def _has_one_round(examples: Examples) -> bool:
    return len(examples.get("source", ())) < 2 * FIRST_ROUND["source"]


def finalists(first: Standing, examples: Examples) -> list[Learner]:
    """The encoders that have read all the examples."""
    return [probe.base for probe, weight in zip(*first, strict=True) if weight or _has_one_round(examples)]


def race_again(probes: list[Probe]) -> Standing:
    """The last round, for probes whose source has been weighed."""
    return _affordable(_rank(probes, _LEAST_WEIGHT))


def race(bases: Sequence[Learner], examples: Examples) -> tuple[Standing, Standing]:
    """The first round, in which every encoder read the same examples, and the winners on all of them."""
    if len(bases) == 1 or _has_one_round(examples):
        first = _run_round(bases, examples, _LEAST_WEIGHT)
        return first, _affordable(first)
    first = _run_round(
        bases, {role: found[: FIRST_ROUND.get(role)] for role, found in examples.items()}, _LEAST_TO_GO_ON
    )
    return first, _affordable(_run_round([probe.base for probe in first.leaders().probes], examples, _LEAST_WEIGHT))
