"""Choosing with no target labels among frozen heads, and perhaps a tuned network. Each checks the other."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._fitting.auto import signals, wording
from acclimate._fitting.auto.frozen import FrozenHeads
from acclimate._fitting.auto.selection import SOURCE, Choice, Selection, average, average_name
from acclimate._fitting.auto.unlabelled import keep_baseline
from acclimate._inference.ensemble import probabilities
from acclimate._inference.member import Member
from acclimate._methods.common.shares import offsets_toward
from acclimate._training.learner import Learner

FROZEN_SELF_TRAIN = "self-trained-probe"
_TUNED_SELF_TRAIN = "self-train"


def choose_by_agreement(
    selection: Selection, heads: FrozenHeads, tuned: Learner | None, shares: list[float], target: list[Example]
) -> Choice:
    """`shares` are those of the heads and of the tuned network in the baseline. The adapted model keeps them."""
    context, task = selection.context, selection.context.task
    if not (heads.rounds or context.target_prior or any(shares[1:])):
        return keep_baseline(selection.baseline, wording.cannot_self_train(context, selection.baseline_title))

    def predict(members: list[Member]) -> Tensor:
        return torch.cat(probabilities(members, target)[0])

    trained = {FROZEN_SELF_TRAIN: heads.train()}
    names, models = [FROZEN_SELF_TRAIN], [trained[FROZEN_SELF_TRAIN].members]
    if tuned:
        models.append([tuned.finished()])
    if tuned and shares[1]:
        trained[_TUNED_SELF_TRAIN] = selection.train(_TUNED_SELF_TRAIN)
        frozen, now, before = map(predict, (models[0], trained[_TUNED_SELF_TRAIN].members, models[1]))
        if signals.agreement(now, frozen, task) >= signals.agreement(before, frozen, task):
            names, models[1] = [*names[: bool(shares[0])], _TUNED_SELF_TRAIN], trained[_TUNED_SELF_TRAIN].members
    members, baseline = average(models, shares), predict(selection.baseline)
    if context.target_prior:
        offsets = offsets_toward(context, predict(members).log(), torch.tensor(context.target_prior))
        members = [replace(member, network=member.network.fork()) for member in members]  # The baseline may share one.
        for member in members:
            member.network.rescale(1, offsets)
    adapted, rejected = predict(members), None
    if not context.target_prior:  # Under a lopsided prior, a model may rightly stop predicting a class.
        rejected = signals.find_collapse(adapted, baseline, None, task)
        if not (heads.rounds or _TUNED_SELF_TRAIN in names):
            rejected = "self-training moved the tuned network away from the frozen heads"
    found: dict[str, dict[str, Any]] = {
        name: {"name": name, "chosen": chosen, "rejected": cause, "signals": signals.describe(own, baseline, task)}
        for name, own, chosen, cause in (
            (SOURCE, baseline, bool(rejected), None),
            (average_name(names), adapted, not rejected, rejected),
        )
    }
    chosen = SOURCE if rejected else average_name(names)
    verdict = {
        "outcome": "unverified",
        "chosen": chosen,
        "summary": wording.unverified(selection.baseline_title, kept_baseline=bool(rejected)),
        "notes": [f"Adapting was set aside: {rejected}."] if rejected else [wording.estimated_shares(context, adapted)],
        "signals": found[chosen]["signals"],
    }
    if rejected:
        return Choice(selection.baseline, verdict, list(found.values()), trained)
    return Choice(members, verdict, list(found.values()), trained, tuple(names))
