"""What the report says of the race. A better encoder is a gain of its own, and no part of the verdict's."""

from dataclasses import replace
from typing import Any

from acclimate._data.examples import Example
from acclimate._evaluation.metrics import Metric
from acclimate._fitting.auto.race import Standing
from acclimate._fitting.auto.shortlist import short_name
from acclimate._fitting.auto.thresholded import heads_for
from acclimate._fitting.builder import Builder
from acclimate._fitting.plans import Fitted
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._inference.ensemble import predict


def _score(standing: Standing, examples: list[Example], metric: Metric) -> float:
    members = heads_for(standing.leaders()).unadapted()
    return float(metric.value(metric.counts(examples, predict(members, examples)[0]).sum(0)))


def _gain(first: Standing, weights: list[float], builder: Builder) -> dict[str, Any]:
    """Over the default backbone, or else the first named, by heads that learned the same source examples."""
    names = [probe.base.member.backbone for probe in first.probes]
    reference = names.index(DEFAULT_BACKBONE) if DEFAULT_BACKBONE in names else 0
    role = "shots" if "shots" in builder.examples else "source-dev"
    if weights[reference] == 1 or not {"source", role} <= builder.examples.keys():
        return {}
    examples, alone = builder.examples[role], Standing([first.probes[reference]], [1.0])
    gain = _score(first._replace(weights=weights), examples, builder.metric) - _score(alone, examples, builder.metric)
    return {"gain": gain, "over": names[reference], "measured_on": role, "examples": len(examples)}


def _note(encoder: dict[str, Any], metric: str) -> str:
    chosen = " and ".join(map(short_name, encoder["chosen"]))
    if "gain" not in encoder:
        return f"Encoder: {chosen}. The verdict's baseline is on the same, so it measures adapting alone."
    examples = "shots" if encoder["measured_on"] == "shots" else "held-out source examples"
    return (
        f"Encoder: {chosen}. Before any adapting, that choice gave {100 * encoder['gain']:+z.1f} points of {metric} "
        f"over {short_name(encoder['over'])} on {encoder['examples']} {examples}. The verdict does not count that."
    )


def describe_race(fitted: Fitted, first: Standing, last: Standing, builder: Builder, read: int) -> Fitted:
    """`read` is how many source examples the heads learned from."""
    assert fitted.choice is not None
    final = {probe.base.member.backbone: weight for probe, weight in zip(*last, strict=True)}
    weights = [final.get(probe.base.member.backbone, 0.0) for probe in first.probes]
    raced = [
        {"backbone": probe.base.member.backbone, "weight": weight, "loss": probe.loss}
        for probe, weight in zip(first.probes, weights, strict=True)
    ]
    for probe in last.probes:
        probe.base.loop.history.append({"stage": "probe", "step": 1, "loss": probe.loss})
        probe.base.loop.stages.append({"name": "probe", "steps": 1})
    encoder = {"chosen": list(final), "raced": raced, **_gain(first, weights, builder)}
    verdict = fitted.choice.verdict
    notes = [_note(encoder, builder.metric.title), *verdict["notes"]]
    if read < (given := len(builder.examples.get("source", ()))):
        notes.append(f"The heads on frozen encoders learned from {read:,} of the {given:,} source examples.")
    return replace(fitted, choice=replace(fitted.choice, verdict=verdict | {"encoder": encoder, "notes": notes}))
