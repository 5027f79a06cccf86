"""`auto` when the shots bring new classes: a candidate that only adds them, and a verdict that they cannot inflate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acclimate._data.examples import Example, count_labels
from acclimate._errors import listed
from acclimate._evaluation.gain import FEWEST_JUDGED, Evidence, Gain, estimate_gain
from acclimate._fitting.auto import wording
from acclimate._fitting.auto.selection import Selection, Trained
from acclimate._fitting.builder import NetworkSpec
from acclimate._inference.member import Member
from acclimate._methods.common.new_classes import fit_new_outputs
from acclimate._methods.stage import Context
from acclimate._seeds import derive_seed

NEW_OUTPUTS = "new-outputs"


@dataclass(frozen=True)
class NewOutputs:
    """The baseline with outputs for the new classes. Among the old ones it chooses just as it did."""

    baseline: Sequence[Member]
    contexts: Sequence[Context]  # Of each member.
    reads_shots = True

    @property
    def networks(self) -> list[NetworkSpec]:
        return [NetworkSpec.of(member) for member in self.baseline]

    def train(self, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        members = [replace(member, network=member.network.fork()) for member in self.baseline]
        for member, context in zip(members, self.contexts, strict=True):
            shots = [row for row in context.rows["shots"] if row.example not in without]
            fit_new_outputs(replace(context, network=member.network), shots)
        return Trained(members)


def _gain_without(
    labels: Collection[str], shots: Sequence[Example], evidence: Evidence, best: int, seed: int
) -> tuple[Gain | None, int]:
    """Of the chosen candidate on the shots that have none of these labels, and how many those are."""
    kept = np.array([not count_labels([shot]).keys() & labels for shot in shots])
    if (size := int(kept.sum())) < FEWEST_JUDGED:
        return None, size
    rows = [0, best] if best else slice(None)
    some = evidence._replace(outcomes=evidence.outcomes[rows], errors=evidence.errors[rows]).take(kept)
    return estimate_gain(some, derive_seed(seed, "verdict")), size


def judge_apart(
    verdict: dict[str, Any], selection: Selection, shots: Sequence[Example], evidence: Evidence, best: int
) -> dict[str, Any]:
    """The verdict with the gain on the old classes. That decides it if the baseline could not name a new one."""
    if not (selection.new_labels and selection.baseline):
        return verdict
    gain, size = _gain_without(selection.new_labels, shots, evidence, best, selection.seed)
    title, metric, new = selection.baseline_title, evidence.metric, listed(selection.new_labels)
    verdict = verdict | {"old_classes": {"shots": size, **(gain.to_json() if gain else {})}}
    if gain:
        apart = f"On the old classes: {wording.gain(gain, metric, size, title, kept_baseline=False)}"
    else:
        apart = f"Judging the old classes takes at least {FEWEST_JUDGED} shots of them, and there are {size}."
    if selection.baseline_names_all:
        return verdict | {"notes": [*verdict["notes"], f"The baseline finds {new} by a threshold.", apart]}
    note = (
        f"On all the shots the gain is {100 * verdict['gain']:+z.1f} points of {metric.title}, but {title} "
        f"cannot name {new} at all, so the verdict leaves out the shots of the new classes."
    )
    kept = {name: value for name, value in verdict.items() if name not in ("gain", "interval", "level")}
    judged = {"outcome": gain.outcome, **gain.to_json()} if gain else {"outcome": "unclear"}
    return kept | judged | {"shots": size, "summary": apart, "notes": [*verdict["notes"], note]}
