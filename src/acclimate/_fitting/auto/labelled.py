"""Choosing with shots: cross-validate each candidate's last stages, compare them and their averages, and refit."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acclimate._data.examples import Example, Prediction, text_hash
from acclimate._evaluation.gain import FEWEST_JUDGED, LEVEL, Array, Evidence, estimate_gain, pick
from acclimate._evaluation.scoring import count_outcomes
from acclimate._fitting.auto import wording
from acclimate._fitting.auto.candidates import SOURCE, Choice, Selection, average, average_name, reads_shots
from acclimate._fitting.auto.folds import deal, weigh
from acclimate._inference.ensemble import probabilities
from acclimate._inference.member import Member
from acclimate._seeds import derive_seed
from acclimate._training.learner import Learner

_MOST_AVERAGED = 3  # Each one more is another pass through an encoder for every prediction.

Opinions = list[Tensor]  # [units, tags] for each judged shot.


def _cross_validate(selection: Selection, name: str, folds: Sequence[Sequence[int]]) -> dict[int, Tensor]:
    shots = selection.examples["shots"]
    found: dict[int, Tensor] = {}
    for number, fold in enumerate(folds):
        member = selection.train(name, fold=number, without=set(fold)).member
        found |= dict(zip(fold, member.probabilities([shots[index] for index in fold])[0], strict=True))
    return found


def _gather(
    selection: Selection, judged: list[int], folds: Sequence[Sequence[int]]
) -> tuple[dict[str, Opinions], dict[str, Learner]]:
    """What each candidate makes of shots that it has not trained on, and the candidates that needed no folds."""
    shots = [selection.examples["shots"][index] for index in judged]
    opinions = {SOURCE: probabilities(selection.trunks.baseline, shots)[0]} if selection.trunks.baseline else {}
    trained = {}
    for name in selection.names:
        if reads_shots(name):
            by_index = _cross_validate(selection, name, folds)
            opinions[name] = [by_index[index] for index in judged]
        else:
            trained[name] = selection.train(name)
            opinions[name] = trained[name].member.probabilities(shots)[0]
    return opinions, trained


def _list_options(selection: Selection, names: list[str]) -> list[tuple[str, ...]]:
    """Each candidate alone, the baseline first, and then their averages."""
    # Over words, hedging with a model that misses the target's triggers lowers the squared error and the F1 too.
    mixed = selection.names if selection.context.task.first_label_group else names
    averages = (some for size in range(2, _MOST_AVERAGED + 1) for some in combinations(mixed, size))
    more = len(selection.trunks.baseline) - 1  # A model given with --from may be an average already.
    return [*zip(names), *(some for some in averages if len(some) + more * (SOURCE in some) <= _MOST_AVERAGED)]


def _decode(selection: Selection, shots: Sequence[Example], opinions: Opinions) -> list[Prediction]:
    return [cast(Prediction, selection.context.task.decode(*pair)) for pair in zip(shots, opinions, strict=True)]


def _weigh_evidence(
    selection: Selection, shots: Sequence[Example], options: Sequence[Sequence[Opinions]], weights: Array
) -> tuple[Evidence, float]:
    """The evidence on each option, which is an average of some opinions, and the weight of all the units."""
    task = selection.context.task
    tags: list[list[int]] = [[] for _ in shots]
    for row in task.encode(shots):
        tags[row.example] += row.labels
    truths = [functional.one_hot(torch.tensor(own, dtype=torch.long), task.tag_count) for own in tags]
    outcomes, errors = [], []
    for parts in options:
        means = [torch.stack(views).mean(0) for views in zip(*parts, strict=True)]
        outcomes.append(count_outcomes(shots, _decode(selection, shots, means)))
        errors.append([float((mean - truth).square().sum()) / 2 for mean, truth in zip(means, truths, strict=True)])
    units = float(weights @ np.array([len(own) for own in tags]))
    return Evidence(np.array(outcomes) * weights[:, None], np.array(errors) * weights), units


def _out_of_fold_rows(
    selection: Selection,
    judged: list[int],
    folds: Sequence[Sequence[int]],
    opinions: Mapping[str, Opinions],
    weights: Array,
) -> list[dict[str, Any]]:
    shots = [selection.examples["shots"][index] for index in judged]
    fold_of = {index: number for number, fold in enumerate(folds) for index in fold}
    decoded = {name: _decode(selection, shots, found) for name, found in opinions.items()}
    return [
        {
            "row": shot.row,
            "fold": fold_of[index],
            "weight": float(weights[at]),
            **{key: value for key, value in shot.to_json().items() if key in ("id", "label", "events")},
            "predictions": {name: found[at] for name, found in decoded.items()},
        }
        for at, (index, shot) in enumerate(zip(judged, shots, strict=True))
    ]


def _refit(
    selection: Selection, names: Sequence[str], trained: Mapping[str, Learner]
) -> tuple[list[Member], dict[str, Learner]]:
    """The average of the named candidates, each trained on all the shots, and every branch that is kept."""
    chosen = {name: trained.get(name) or selection.train(name) for name in names if name != SOURCE}
    members = average(selection.trunks.baseline if name == SOURCE else [chosen[name].member] for name in names)
    return members, {**trained, **chosen}


def _choose_blind(selection: Selection, judged: int) -> Choice:
    """Too few shots to compare candidates on: an average of them all risks least."""
    names = _list_options(selection, [*[SOURCE] * bool(selection.trunks.baseline), *selection.names])[-1]
    members, learners = _refit(selection, names, {})
    verdict = {
        "outcome": "unclear" if selection.trunks.baseline else "unverified",
        "chosen": average_name(names),
        "shots": judged,
        "summary": wording.too_few(judged, FEWEST_JUDGED),
        "notes": wording.shot_notes(selection, judged),
    }
    return Choice(members, verdict, [{"name": verdict["chosen"], "chosen": True, "signals": {}}], learners, names)


def _judge(selection: Selection, evidence: Evidence, best: int, score: float) -> dict[str, Any]:
    metric, size = "f1" if selection.context.task.first_label_group else "accuracy", evidence.errors.shape[1]
    facts = {"metric": metric, "shots": size, "notes": wording.shot_notes(selection, size)}
    if not selection.trunks.baseline:
        return {"outcome": "unverified", **facts, "summary": wording.no_baseline(metric, score)}
    gain = estimate_gain(evidence, derive_seed(selection.seed, "verdict"))
    summary = wording.gain(gain, metric, size, selection.baseline_title, kept_baseline=best == 0)
    measured = {"gain": gain.estimate, "interval": [gain.low, gain.high], "level": LEVEL}
    return {"outcome": gain.outcome, **measured, **facts, "summary": summary}


def choose_with_shots(selection: Selection) -> Choice:
    every, context = selection.examples["shots"], selection.context
    judged = [index for index, shot in enumerate(every) if text_hash(shot) not in selection.seen_shots]
    if len(judged) < FEWEST_JUDGED:
        return _choose_blind(selection, len(judged))
    shots, folds = [every[index] for index in judged], deal(every, judged, selection.settings.folds, selection.seed)
    opinions, trained = _gather(selection, judged, folds)
    options = _list_options(selection, list(opinions))
    weights = weigh(shots, dict(zip(context.task.labels, context.target_prior or (), strict=False)))
    evidence, units = _weigh_evidence(
        selection, shots, [[opinions[name] for name in names] for names in options], weights
    )
    scores = evidence.scores(np.ones((1, len(shots))))[0].tolist()
    briers = (evidence.errors.sum(1) / max(units, 1)).tolist()
    best = pick(evidence) if selection.trunks.baseline else briers.index(min(briers))
    candidates = [
        {"name": average_name(names), "chosen": at == best, "signals": {"cv_score": scores[at], "brier": briers[at]}}
        for at, names in enumerate(options)
    ]
    members, learners = _refit(selection, options[best], trained)
    verdict = _judge(selection, evidence, best, scores[best]) | {"chosen": average_name(options[best])}
    rows = _out_of_fold_rows(selection, judged, folds, opinions, weights)
    return Choice(members, verdict, candidates, learners, options[best], rows)
