"""What the verdict says of the race. A better encoder is a gain of its own, and no part of the gain from adapting."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._fitting.probes import Probed, ensemble_of, predictor_of
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import Race
from acclimate._fitting.shortlist import short_name
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._heads.source import source_heads


def _gain(problem: Problem, race: Race, weighed: Sequence[Probed]) -> dict[str, Any]:
    """Over the default backbone, or else the first named, by heads that learned the same source examples."""
    reference = next((item for item in weighed if item.encoder.backbone == DEFAULT_BACKBONE), weighed[0])
    role, metric = "shots" if "shots" in problem.examples else "source-dev", problem.metric
    if reference.weight == 1 or not {"source", role} <= problem.examples.keys():
        return {}
    examples = problem.examples[role]

    def score(probed: Sequence[Probed]) -> float:
        predictor = predictor_of(problem, probed, source_heads(ensemble_of(probed, race.first_labels)))
        return float(metric.value(metric.counts(examples, predictor.predict(examples)).sum(0)))

    gain = score([item for item in weighed if item.weight]) - score([reference._replace(weight=1.0)])
    return {"gain": gain, "over": reference.encoder.backbone, "measured_on": role, "examples": len(examples)}


def describe_race(problem: Problem, race: Race, predictor: NetworkPredictor) -> dict[str, Any]:
    totals = Counter[str]()
    for member in predictor.members:
        totals[member.encoder.backbone] += member.weight  # type: ignore[assignment]
    weighed = [item._replace(weight=totals[item.encoder.backbone] / totals.total()) for item in race.entrants]
    raced = [{"backbone": item.encoder.backbone, "weight": item.weight, "loss": item.probe.loss} for item in weighed]
    return {"chosen": [name for name, _ in totals.most_common()], "raced": raced, **_gain(problem, race, weighed)}


def encoder_note(described: dict[str, Any], metric: str) -> str:
    chosen = " and ".join(map(short_name, described["chosen"]))
    if "gain" not in described:
        return f"Encoder: {chosen}. The verdict's baseline is on the same, so it measures adapting alone."
    examples = "shots" if described["measured_on"] == "shots" else "held-out source examples"
    return (
        f"Encoder: {chosen}. Before any adapting, that choice gave {100 * described['gain']:+z.1f} points of {metric} "
        f"over {short_name(described['over'])} on {described['examples']} {examples}. The verdict does not count that."
    )
