"""The verdict from shots: the gain over the baseline, the saved model's own score, and what both rest on."""

from collections import Counter
from typing import Any

import numpy as np
import torch

from acclimate._evaluation.gain import (
    Evidence,
    Rule,
    estimate_gain,
    estimate_score,
    pick,
    pick_adapted,
    pick_least_error,
    pick_or_keep,
)
from acclimate._evaluation.metrics import Array
from acclimate._evaluation.sampling import find_skew
from acclimate._fitting.auto import wording
from acclimate._fitting.auto.new_classes import judge_apart
from acclimate._fitting.auto.selection import Selection
from acclimate._fitting.auto.thresholds import Judged, target_pool
from acclimate._inference.ensemble import probabilities
from acclimate._seeds import derive_seed

_FEWEST_IN_POOL, _MOST_IN_POOL = 100, 500  # Target texts, to tell their class shares by.


def choice_rule(selection: Selection) -> Rule:
    if not selection.baseline_names_all:
        return pick_adapted
    return pick_or_keep if selection.baseline else pick_least_error


def _own_shares(selection: Selection, judged: Judged) -> bool:
    """Whether each shot has one class, and no weight has put those in the target's shares."""
    shots = judged.examples
    weighted = selection.context.target_prior or len({shot.pick_weight for shot in shots}) > 1
    return not weighted and all(shot.label for shot in shots)


def _find_skew(selection: Selection, baseline: Judged) -> Array | None:
    """A baseline cannot tell the share of a class that it has not seen."""
    pool = target_pool(selection.examples.get("target", []), selection.seed)[:_MOST_IN_POOL]
    if not selection.baseline or selection.new_labels or selection.context.lacks_other or len(pool) < _FEWEST_IN_POOL:
        return None
    on_shots, on_pool = baseline.probabilities, probabilities(selection.baseline, pool)[0]
    classes = np.unique([str(shot.label) for shot in baseline.examples], return_inverse=True)[1]
    return find_skew(torch.cat(on_shots).double().numpy(), classes, torch.cat(on_pool).double().numpy())


def _sample_notes(judged: Judged, evidence: Evidence, *, own_shares: bool) -> list[str]:
    notes, shots = [], judged.examples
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


def give_verdict(selection: Selection, first: Judged, evidence: Evidence) -> dict[str, Any]:
    """`first` is what the first candidate, which is the baseline if there is one, makes of the shots."""
    shots, metric, rule = first.examples, evidence.metric, choice_rule(selection)
    seed, best = derive_seed(selection.seed, "verdict"), pick(evidence, rule)
    if own_shares := _own_shares(selection, first):
        evidence = evidence._replace(skew=_find_skew(selection, first))
    notes = [*wording.shot_notes(selection, len(shots)), *_sample_notes(first, evidence, own_shares=own_shares)]
    facts = {"metric": metric.name, "shots": len(shots), "notes": notes}
    verdict: dict[str, Any] = {"outcome": "unverified", **facts, "summary": wording.NO_BASELINE}
    if selection.baseline:
        gain = estimate_gain(evidence, seed)
        summary = wording.gain(gain, metric, len(shots), selection.baseline_title, kept_baseline=best == 0)
        verdict = {"outcome": gain.outcome, **gain.to_json(), **facts, "summary": summary}
    verdict = judge_apart(verdict, selection, shots, evidence, best)
    if selection.context.lacks_other:  # The saved model gets a threshold for a class that no shot shows.
        return verdict
    score = estimate_score(evidence, seed, rule)
    return verdict | score.to_json() | {"summary": f"{verdict['summary']} {score.in_words(metric)}"}
