"""Choosing one of several encoders by a probe on each, and what the verdict says of that.

A better encoder is a gain of its own, and no part of the gain from adapting.
"""

from collections.abc import Sequence
from typing import Any

import torch

from acclimate._encoders.encoder import NetworkEncoder, NetworkPredictor
from acclimate._fitting.probes import Probed, probe_encoder
from acclimate._fitting.problem import Problem
from acclimate._fitting.shortlist import short_name
from acclimate._fitting.subsets import Subsets
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._heads.source import source_head

RACED_ON = {"source": 400, "target": 200, "machine-labels": 200}  # Examples. Only the winner reads more.


def race(problem: Problem, encoders: Sequence[NetworkEncoder], subsets: Subsets) -> list[Probed]:
    few = {role: found[: RACED_ON.get(role)] for role, found in subsets.items()}
    return [probe_encoder(problem, encoder, few) for encoder in encoders]


def winner_of(entrants: Sequence[Probed]) -> Probed:
    return min(entrants, key=lambda item: item.probe.loss)


def most_agreeing(entrants: Sequence[Probed]) -> Probed:
    """Of three or more, the one whose logits on the target correlate best with the others'.

    An encoder that was pretrained on the source's corpus wins there, which says little of the target.
    """
    logits = [item.probe.logits(item.probe.on_source, "target") for item in entrants]
    centred = torch.stack([(own - own.mean(0) - own.mean(1, keepdim=True) + own.mean()).flatten() for own in logits])
    return entrants[int(centred.corrcoef().nan_to_num().sum(1).argmax())]


def describe_race(
    problem: Problem, entrants: Sequence[Probed], model: NetworkPredictor, baseline: NetworkPredictor | None
) -> dict[str, Any]:
    chosen, won = (own.members[0].encoder.backbone for own in (model, baseline or model))
    return _describe(problem, entrants, won) | ({} if won == chosen else {"chosen": [chosen], "baseline": won})


def _describe(problem: Problem, entrants: Sequence[Probed], chosen: str) -> dict[str, Any]:
    """With the gain over the default backbone, or else the first named, by heads that learned the same examples."""
    by_name = {item.encoders[0].backbone: item for item in entrants}
    raced = [{"backbone": name, "weight": float(name == chosen), "loss": by_name[name].probe.loss} for name in by_name]
    over = DEFAULT_BACKBONE if DEFAULT_BACKBONE in by_name else next(iter(by_name), chosen)
    role, metric = "shots" if "shots" in problem.examples else "source-dev", problem.metric
    if over == chosen or not {"source", role} <= problem.examples.keys():
        return {"chosen": [chosen], "raced": raced}
    examples = problem.examples[role]

    def score(probed: Probed) -> float:
        predictions = probed.predictor(source_head(probed.probe)).predict(examples)
        return float(metric.value(metric.counts(examples, predictions).sum(0)))

    gain = score(by_name[chosen]) - score(by_name[over])
    return {
        "chosen": [chosen],
        "raced": raced,
        "gain": gain,
        "over": over,
        "measured_on": role,
        "examples": len(examples),
    }


def encoder_note(described: dict[str, Any], metric: str) -> str:
    chosen = short_name(described["chosen"][0])
    if other := described.get("baseline"):
        return (
            f"Encoder: {chosen}, taught by the others. The baseline is on {short_name(other)}, the best on the source."
        )
    if "gain" not in described:
        return f"Encoder: {chosen}. The verdict's baseline is on the same, so it measures adapting alone."
    examples = "shots" if described["measured_on"] == "shots" else "held-out source examples"
    return (
        f"Encoder: {chosen}. Before any adapting, that choice gave {100 * described['gain']:+z.1f} points of {metric} "
        f"over {short_name(described['over'])} on {described['examples']} {examples}. The verdict does not count that."
    )
