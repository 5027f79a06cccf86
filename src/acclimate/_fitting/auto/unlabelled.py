"""Choosing among tuned candidates with no labels: refuse what has collapsed, take the surest, and blend in a probe."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._fitting.auto import signals, wording
from acclimate._fitting.auto.candidates import PROBE
from acclimate._fitting.auto.selection import SOURCE, Choice, Selection, average_name
from acclimate._inference.ensemble import combine
from acclimate._inference.member import Member
from acclimate._methods.common.shares import offsets_from_training, offsets_toward, shares_to_aim_at
from acclimate._seeds import sample

TARGET_SAMPLE = 320
SOURCE_SAMPLE = 128
_LEAST_WEIGHT = 0.1  # A lighter member does not pay for its pass through the encoder.


@dataclass
class _Sampled:
    """A candidate, with each of its members' logits [units, tags] on the same sample of the target."""

    names: tuple[str, ...]  # Several, for a blend.
    members: list[Member]
    logits: list[Tensor]
    rejected: str | None = None
    retention: float | None = None

    @property
    def name(self) -> str:
        return average_name(self.names)

    @property
    def probabilities(self) -> Tensor:
        first, pairs = self.members[0], zip(self.members, self.logits, strict=True)
        views = [first.task.probabilities(logits + torch.tensor(member.logit_offset)) for member, logits in pairs]
        return combine(views, [member.weight for member in self.members], first.task, adds_logits=first.adds_logits)

    def adjust(self, at: int, factor: float, offsets: Tensor) -> None:
        """Change a copy of a member, since the baseline and other candidates may share it."""
        network = self.members[at].network.fork()
        network.rescale(factor, offsets)
        self.members[at] = replace(self.members[at], network=network, own_tags=())
        self.logits[at] = factor * self.logits[at] + offsets


def _sample(selection: Selection, role: str, size: int) -> list[Example]:
    return sample(selection.examples.get(role, []), size, selection.seed, "signals")


def _run_on(name: str, members: list[Member], target: list[Example]) -> _Sampled:
    return _Sampled((name,), list(members), [member.logits(target) for member in members])


def _blend(selection: Selection, tuned: _Sampled, probe: _Sampled) -> _Sampled:
    """Weigh two architectures by the square of their retention: the share of the spread of their logits on the
    source that is left on the target. A model whose cues are absent there says much the same of every text.
    """
    source = _sample(selection, "source-dev", SOURCE_SAMPLE) or _sample(selection, "source", SOURCE_SAMPLE)
    parts = [tuned, probe]
    spreads = torch.tensor([signals.spread(part.logits[0]) for part in parts]).clamp(min=1e-6)
    before = torch.tensor([signals.spread(part.members[0].logits(source)) for part in parts]).clamp(min=1e-6)
    tuned.retention, probe.retention = (spreads / before).tolist()
    weights = (spreads / before).square()
    kept = [at for at in range(2) if weights[at] >= _LEAST_WEIGHT * weights.sum()]
    blend = _Sampled(
        tuple(parts[at].name for at in kept),
        [replace(parts[at].members[0], weight=float(weights[at] / weights[kept].sum())) for at in kept],
        [parts[at].logits[0] for at in kept],
    )
    for position, at in enumerate(kept):  # Or the surer member would decide, whatever the weights.
        if (factor := float(spreads[kept].mean() / spreads[at])) != 1:
            blend.adjust(position, factor, torch.zeros(selection.context.task.tag_count))
    return blend


def _choose_among(selection: Selection, seen: dict[str, _Sampled], expected: Tensor | None) -> _Sampled:
    baseline, task = seen[SOURCE], selection.context.task
    for candidate in seen.values():
        # A probe's shares are often far off until they are corrected, and what is corrected is checked again.
        if candidate.name != PROBE or expected is None:
            candidate.rejected = signals.find_collapse(candidate.probabilities, baseline.probabilities, expected, task)
    tuned = [candidate for candidate in seen.values() if candidate.name != PROBE and not candidate.rejected]
    best = max(tuned, key=lambda candidate: signals.information(candidate.probabilities))
    if PROBE in seen and not seen[PROBE].rejected:
        best = _blend(selection, best, seen[PROBE])
    best = replace(best, members=list(best.members), logits=list(best.logits))
    if expected is not None and (best.name != SOURCE or selection.context.target_prior):
        for at, logits in enumerate(best.logits):
            best.adjust(at, 1, offsets_toward(selection.context, logits, expected))
    if not selection.context.target_prior:  # Under a lopsided prior, a model may rightly stop predicting a class.
        best.rejected = signals.find_collapse(best.probabilities, baseline.probabilities, expected, task)
    seen[best.name] = best if best.name != SOURCE else baseline
    return baseline if best.rejected else best


def _signals(selection: Selection, candidate: _Sampled, baseline: _Sampled) -> dict[str, float]:
    found = signals.describe(candidate.probabilities, baseline.probabilities, selection.context.task)
    return found if candidate.retention is None else found | {"retention": candidate.retention}


def keep_baseline(members: list[Member], why: str = wording.NOTHING_TO_ADAPT_TO) -> Choice:
    verdict: dict[str, Any] = {"outcome": "unverified", "chosen": SOURCE, "summary": why}
    return Choice(members, verdict | {"notes": [], "signals": {}}, [{"name": SOURCE, "chosen": True, "signals": {}}])


def choose_without_labels(selection: Selection) -> Choice:
    if "target" not in selection.examples:
        for member in selection.baseline if selection.context.target_prior else ():
            member.network.rescale(1, offsets_from_training(selection.context, "source"))
        return keep_baseline(selection.baseline)
    context, target = selection.context, _sample(selection, "target", TARGET_SAMPLE)
    trained = {name: selection.train(name) for name in selection.candidates}
    seen = {SOURCE: _run_on(SOURCE, selection.baseline, target)}
    seen |= {name: _run_on(name, own.members, target) for name, own in trained.items()}
    unadapted = [context.task.won_shares(seen[name].probabilities) for name in (SOURCE, PROBE) if name in seen]
    expected = shares_to_aim_at(context, torch.stack(unadapted).mean(0))
    best = _choose_among(selection, seen, expected)
    kept_baseline, prior = best.name == SOURCE, bool(context.target_prior)
    on_shares = prior or (context.task.usual_drift > 0 and "source" in context.rows and not kept_baseline)
    verdict = {
        "outcome": "unverified",
        "chosen": best.name,
        "summary": wording.unverified(selection.baseline_title, kept_baseline=kept_baseline),
        "notes": [wording.shares_note(aimed=expected is not None, prior=prior)] * on_shares,
        "signals": _signals(selection, best, seen[SOURCE]),
    }
    candidates = [
        {
            "name": name,
            "chosen": name == best.name,
            "rejected": item.rejected,
            "signals": _signals(selection, item, seen[SOURCE]),
        }
        for name, item in seen.items()
    ]
    return Choice(best.members, verdict, candidates, trained, best.names)
