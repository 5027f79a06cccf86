"""Choosing with no target labels: refuse what has collapsed, and take the surest of each kind of candidate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._fitting import wording
from acclimate._fitting.candidates import Candidate
from acclimate._fitting.choice import SOURCE, Choice, average_name
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._fitting.subsets import shuffled
from acclimate._heads import signals
from acclimate._heads.shares import offsets_for_prior

_TARGET_SAMPLE = 320


class _Option(NamedTuple):
    """A model with its probabilities [units, tags] on a sample of the target."""

    names: tuple[str, ...]
    predictor: NetworkPredictor
    probabilities: Tensor
    rejected: str | None = None


def _keep(predictor: NetworkPredictor, why: str) -> Choice:
    verdict = {"outcome": "unverified", "chosen": SOURCE, "summary": why, "notes": [], "signals": {}}
    return Choice(predictor, verdict, [{"name": SOURCE, "chosen": True, "signals": {}}])


class _Comparison:
    def __init__(self, problem: Problem, baseline: NetworkPredictor) -> None:
        self._problem, self._target = problem, shuffled(problem, "target")[:_TARGET_SAMPLE]
        self.baseline = _Option((SOURCE,), baseline, self.predict(baseline))

    def predict(self, predictor: NetworkPredictor) -> Tensor:
        return torch.from_numpy(predictor.probabilities(self._target))

    def check(self, names: tuple[str, ...], predictor: NetworkPredictor) -> _Option:
        found, tagset = self.predict(predictor), self._problem.tagset
        if self._problem.prior:  # Under a lopsided prior, a model may rightly stop predicting a class.
            return _Option(names, predictor, found)
        return _Option(names, predictor, found, signals.find_collapse(found, self.baseline.probabilities, tagset))

    def against_heads(self, tuned: _Option, before: NetworkPredictor, heads: NetworkPredictor) -> _Option:
        """A tuned network must agree with the heads on frozen states at least as well as it did `before`."""
        reference, tagset = self.predict(heads), self._problem.tagset
        now, then = (signals.agreement(own, reference, tagset) for own in (tuned.probabilities, self.predict(before)))
        moved = "it moved the tuned network away from the heads on frozen states"
        return tuned if tuned.rejected or now >= then else tuned._replace(rejected=moved)

    def meeting_prior(self, predictor: NetworkPredictor) -> NetworkPredictor:
        if not (prior := self._problem.prior):
            return predictor
        logits, membership = self.predict(predictor).log(), self._problem.tagset.membership
        return predictor.shifted(offsets_for_prior(logits, membership, torch.tensor(prior)))

    def row(self, option: _Option, chosen: _Option) -> dict[str, Any]:
        found = signals.describe(option.probabilities, self.baseline.probabilities, self._problem.tagset)
        name = average_name(option.names)
        return {"name": name, "chosen": option is chosen, "rejected": option.rejected, "signals": found}


def _surest(options: Sequence[_Option]) -> _Option | None:
    usable = (option for option in options if not option.rejected)
    return max(usable, key=lambda option: signals.information(option.probabilities), default=None)


def without_labels(problem: Problem, start: Start, candidates: Sequence[Candidate]) -> Choice:
    """The best heads and the best tuned network take the places that the unadapted ones have in the baseline."""
    assert start.baseline is not None
    if "target" not in problem.examples:
        return _keep(start.blend(start.unadapted(problem, meets_prior=True)), wording.NOTHING_TO_ADAPT_TO)
    if not candidates:
        return _keep(start.baseline, wording.cannot_self_train(problem))
    compared, models = _Comparison(problem, start.baseline), start.unadapted(problem)
    fitted = {candidate.name: candidate.fit(problem, start) for candidate in candidates}
    frozen = [compared.check((name,), own.predictor) for name, own in fitted.items() if not own.learner]
    tuned = [compared.check((name,), own.predictor) for name, own in fitted.items() if own.learner]
    names: tuple[str, ...] = ()
    if best := _surest(frozen):
        models[0], names = best.predictor, best.names * (start.tuned_share < 1)
    if start.tuned_share < 1 or frozen:
        tuned = [compared.against_heads(option, models[1], models[0]) for option in tuned]
    if best := _surest(tuned):
        models[1], names = best.predictor, names + best.names
    options, chosen = {option.names: option for option in (compared.baseline, *frozen, *tuned)}, compared.baseline
    if names or problem.prior:
        adapted = compared.check(names or (SOURCE,), compared.meeting_prior(start.blend(models)))
        options[adapted.names], chosen = adapted, chosen if adapted.rejected else adapted
    kept_baseline = chosen is compared.baseline
    causes = (option.rejected for option in options.values() if option.rejected)
    verdict = {
        "outcome": "unverified",
        "chosen": average_name(chosen.names),
        "summary": wording.unverified(problem.baseline_title, kept_baseline=kept_baseline),
        "notes": [f"Adapting was set aside: {cause}." for cause in dict.fromkeys(causes)]
        if kept_baseline
        else [wording.estimated_shares(problem, chosen.probabilities)],
        "signals": compared.row(chosen, chosen)["signals"],
    }
    rows = [compared.row(option, chosen) for option in options.values()]
    return Choice(chosen.predictor, verdict, rows, fitted, chosen.names)
