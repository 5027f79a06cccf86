"""The verdict from shots: the gain over the baseline, the saved model's own score, and what both rest on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate._errors import listed
from acclimate._evaluation.gain import (
    FEWEST_JUDGED,
    Evidence,
    Gain,
    Rule,
    estimate_gain,
    estimate_score,
    pick,
    pick_adapted,
    pick_least_error,
    pick_or_keep,
)
from acclimate._evaluation.metrics import Array
from acclimate._evaluation.rounds import record_round
from acclimate._evaluation.sampling import find_skew
from acclimate._fitting import wording
from acclimate._fitting.problem import Problem
from acclimate._fitting.rounds import with_earlier_rounds
from acclimate._fitting.start import Start
from acclimate._fitting.thresholds import HeldOutPredictions, target_pool
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import derive_seed

_FEWEST_IN_POOL, _MOST_IN_POOL = 100, 500  # Target texts, to tell their class shares by.


def _baseline_names_all(problem: Problem) -> bool:
    """Whether it can predict every label, if only by a margin."""
    return problem.new.taught in ([], [problem.new.other])


def choice_rule(problem: Problem, start: Start) -> Rule:
    if not _baseline_names_all(problem):
        return pick_adapted
    return pick_or_keep if start.baseline else pick_least_error


def _own_shares(problem: Problem, shots: Sequence[Example]) -> bool:
    """Whether each shot has one class, and no weight has put those in the target's shares."""
    weighted = problem.prior or len({shot.pick_weight for shot in shots}) > 1
    return not weighted and all(shot.label for shot in shots)


def _find_skew(problem: Problem, start: Start, baseline: HeldOutPredictions) -> Array | None:
    """A baseline cannot tell the share of a class that it has not seen."""
    pool = target_pool(problem)[:_MOST_IN_POOL]
    if not start.baseline or problem.new.taught or problem.new.by_threshold or len(pool) < _FEWEST_IN_POOL:
        return None
    classes = np.unique([str(shot.label) for shot in baseline.examples], return_inverse=True)[1]
    on_pool = start.baseline.probabilities(pool)
    return find_skew(baseline.probabilities.astype(np.float64), classes, on_pool.astype(np.float64))


def _sample_notes(shots: Sequence[Example], evidence: Evidence, *, own_shares: bool) -> list[str]:
    notes = []
    if (groups := evidence.views()[0].errors.shape[1]) < len(shots):
        notes.append(wording.grouped(len(shots), groups))
    counts = Counter(str(shot.label) for shot in shots)
    if evidence.skew is not None:
        factors = dict(zip((str(shot.label) for shot in shots), evidence.skew.tolist(), strict=True))
        label = max(counts, key=lambda label: counts[label] * (factors[label] - 1))
        notes.append(wording.skewed(label, counts[label] / len(shots), factors[label]))
    elif own_shares and len(counts) > 1 and len(set(counts.values())) == 1:
        notes.append(wording.BALANCED)
    return notes


def _judge_old_classes(
    problem: Problem, shots: Sequence[Example], evidence: Evidence, best: int
) -> tuple[Gain | None, int, str]:
    """The chosen candidate's gain on the shots that have no new class, how many those are, and that in words."""
    kept = np.array([not count_labels([shot]).keys() & problem.new.taught for shot in shots])
    if (size := int(kept.sum())) < FEWEST_JUDGED:
        return (
            None,
            size,
            f"Judging the old classes takes at least {FEWEST_JUDGED} shots of them, and there are {size}.",
        )
    rows = [0, best]
    some = evidence._replace(outcomes=evidence.outcomes[rows], errors=evidence.errors[rows]).take(kept)
    gain = estimate_gain(some, derive_seed(problem.job.seed, "verdict"))
    in_words = wording.gain(gain, evidence.metric, size, problem.baseline_title)
    return gain, size, f"On the old classes: {in_words}"


def _judge_gain(
    problem: Problem, shots: Sequence[Example], evidence: Evidence, best: int
) -> tuple[dict[str, Any], list[str]]:
    """The verdict's outcome, gain and summary, and notes. A class that the baseline cannot name must not inflate it."""
    metric, title, new = evidence.metric, problem.baseline_title, listed(problem.new.taught)
    gain = estimate_gain(evidence, derive_seed(problem.job.seed, "verdict"))
    if best == 0:  # The outcome still tells whether the candidates were clearly worse.
        summary = wording.kept(len(shots), title)
        return {"outcome": gain.outcome, **Gain(0.0, 0.0, 0.0).to_json(), "shots": len(shots), "summary": summary}, []
    summary = wording.gain(gain, metric, len(shots), title)
    on_all = {"outcome": gain.outcome, **gain.to_json(), "shots": len(shots), "summary": summary}
    if not problem.new.taught:
        return on_all, []
    old, size, apart = _judge_old_classes(problem, shots, evidence, best)
    on_old = {"shots": size, **(old.to_json() if old else {})}
    if _baseline_names_all(problem):
        return on_all | {"old_classes": on_old}, [f"The baseline finds {new} by a threshold.", apart]
    note = (
        f"On all the shots the gain is {100 * gain.estimate:+z.1f} points of {metric.title}, but {title} "
        f"cannot name {new} at all, so the verdict leaves out the shots of the new classes."
    )
    return {"outcome": old.outcome if old else "unclear", **on_old, "summary": apart, "old_classes": on_old}, [note]


def give_verdict(
    problem: Problem, start: Start, first: HeldOutPredictions, evidence: Evidence
) -> tuple[dict[str, Any], dict[str, str]]:
    """And files for the model. `first` is what the first candidate, the baseline if any, makes of the shots."""
    shots, metric, rule = first.examples, evidence.metric, choice_rule(problem, start)
    best = pick(evidence, rule)
    if own_shares := _own_shares(problem, shots):
        evidence = evidence._replace(skew=_find_skew(problem, start, first))
    verdict: dict[str, Any] = {"outcome": "unverified", "shots": len(shots), "summary": wording.NO_BASELINE}
    verdict, notes = _judge_gain(problem, shots, evidence, best) if start.baseline else (verdict, [])
    notes = [*wording.shot_notes(problem, len(shots)), *_sample_notes(shots, evidence, own_shares=own_shares), *notes]
    verdict |= {"metric": metric.name, "notes": notes}
    if problem.new.by_threshold:  # The saved model gets a margin for a class that no shot shows, so its score differs.
        return verdict, {}
    score = estimate_score(evidence, derive_seed(problem.job.seed, "verdict"), rule)
    verdict |= score.to_json() | {"summary": f"{verdict['summary']} {score.in_words(metric)}"}
    if not start.baseline or problem.new.taught:
        return verdict, {}
    return with_earlier_rounds(problem, verdict, record_round(evidence, best, score))
