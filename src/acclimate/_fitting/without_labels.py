"""Choosing with no target labels: refuse what has collapsed or strayed, and take the surest of the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._fitting import wording
from acclimate._fitting.candidates import Candidate
from acclimate._fitting.choice import SOURCE, Choice
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._fitting.subsets import shuffled
from acclimate._heads import signals
from acclimate._heads.shares import offsets_for_prior
from acclimate._heads.source import source_head
from acclimate._methods.common.shares import offsets_from_training

_TARGET_SAMPLE = 320
_STRAYED = "tuning moved the network away from the head on frozen states"


def _keep(predictor: NetworkPredictor, why: str) -> Choice:
    verdict = {"outcome": "unverified", "chosen": SOURCE, "summary": why, "notes": [], "signals": {}}
    return Choice(predictor, verdict, [{"name": SOURCE, "chosen": True, "signals": {}}])


def _without_target(start: Start, baseline: NetworkPredictor) -> NetworkPredictor:
    """The baseline, brought by Bayes' rule to the user's prior if there is one."""
    if start.tuned and start.prefers_tuned:
        return baseline.shifted(offsets_from_training(start.tuned.context, "source"))
    return start.probed.predictor(source_head(start.probed.probe, meets_prior=True))


def without_labels(problem: Problem, start: Start, candidates: Sequence[Candidate]) -> Choice:
    assert start.baseline is not None
    if "target" not in problem.examples:
        return _keep(_without_target(start, start.baseline), wording.NOTHING_TO_ADAPT_TO)
    if not (candidates or problem.prior):
        return _keep(start.baseline, wording.cannot_self_train(problem))
    tagset, target = problem.tagset, shuffled(problem, "target")[:_TARGET_SAMPLE]

    def predict(predictor: NetworkPredictor) -> Tensor:
        return torch.from_numpy(predictor.probabilities(target))

    fitted = {candidate.name: candidate.fit(problem, start) for candidate in candidates}
    found = {SOURCE: predict(start.baseline)} | {name: predict(own.predictor) for name, own in fitted.items()}
    rejected = {name: own.set_aside for name, own in fitted.items()}
    for candidate in candidates:
        name = candidate.name
        # A class may rightly become rare: under a lopsided prior, or where it keeps a cluster of its own.
        if not (problem.prior or (fitted[name].moves_shares and problem.task.unit != "word")):
            rejected[name] = rejected[name] or signals.find_collapse(found[name], found[SOURCE], tagset)
        if fitted[name].learner and not candidate.asked:
            second_opinion = predict(start.probed.predictor(source_head(start.probed.probe)))
            now, before = (signals.agreement(found[own], second_opinion, tagset) for own in (name, SOURCE))
            rejected[name] = rejected[name] or (_STRAYED if now < before else None)
    usable = (name for name in fitted if not rejected[name])
    chosen = max(usable, key=lambda name: signals.information(found[name]), default=SOURCE)
    predictor = start.baseline if chosen == SOURCE else fitted[chosen].predictor
    if problem.prior:
        logits = found[chosen].log()
        predictor = predictor.shifted(offsets_for_prior(logits, tagset.membership, torch.tensor(problem.prior)))
    notes = [f"Adapting was set aside: {cause}." for cause in dict.fromkeys(rejected.values()) if chosen == SOURCE]
    notes += filter(None, [fitted[chosen].note] if chosen != SOURCE else [])
    if chosen != SOURCE or problem.prior:
        notes.append(wording.estimated_shares(problem, found[chosen]))
    described = {name: signals.describe(own, found[SOURCE], tagset) for name, own in found.items()}
    summary = wording.unverified(problem.baseline_title, kept_baseline=chosen == SOURCE)
    verdict = {
        "outcome": "unverified",
        "chosen": chosen,
        "summary": summary,
        "notes": notes,
        "signals": described[chosen],
    }
    rows = [
        {"name": name, "chosen": name == chosen, "rejected": rejected.get(name), "signals": described[name]}
        for name in found
    ]
    return Choice(predictor, verdict, rows, fitted, (chosen,))
