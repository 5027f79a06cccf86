"""Choosing with shots: cross-validate each candidate's last stages, compare them and their averages, and refit."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acclimate._auto import wording
from acclimate._auto.candidates import SOURCE, Bench, Choice, average, average_name, reads_shots
from acclimate._auto.folds import deal, weigh
from acclimate._auto.verdict import FEWEST_JUDGED, LEVEL, Array, Evidence, estimate_gain, pick
from acclimate._data.examples import Example, Prediction, text_hash
from acclimate._evaluation import count_outcomes
from acclimate._models.ensemble import probabilities
from acclimate._models.member import Member
from acclimate._seeds import derive_seed
from acclimate._training.trainee import Trainee

_MOST_AVERAGED = 3  # Each one more is another pass through an encoder for every prediction.

Opinions = list[Tensor]  # [units, tags] for each judged shot.


def _cross_validate(bench: Bench, name: str, folds: Sequence[Sequence[int]]) -> dict[int, Tensor]:
    shots = bench.examples["shots"]
    found: dict[int, Tensor] = {}
    for number, fold in enumerate(folds):
        member = bench.train(name, fold=number, without=set(fold)).member
        found |= dict(zip(fold, member.probabilities([shots[index] for index in fold])[0], strict=True))
    return found


def _gather(
    bench: Bench, judged: list[int], folds: Sequence[Sequence[int]]
) -> tuple[dict[str, Opinions], dict[str, Trainee]]:
    """What each candidate makes of shots that it has not trained on, and the candidates that needed no folds."""
    shots = [bench.examples["shots"][index] for index in judged]
    opinions = {SOURCE: probabilities(bench.trunks.baseline, shots)[0]} if bench.trunks.baseline else {}
    trained = {}
    for name in bench.names:
        if reads_shots(name):
            by_index = _cross_validate(bench, name, folds)
            opinions[name] = [by_index[index] for index in judged]
        else:
            trained[name] = bench.train(name)
            opinions[name] = trained[name].member.probabilities(shots)[0]
    return opinions, trained


def _list_options(bench: Bench, names: list[str]) -> list[tuple[str, ...]]:
    """Each candidate alone, the baseline first, and then their averages."""
    # Over words, hedging with a model that misses the target's triggers lowers the squared error and the F1 too.
    mixed = bench.names if bench.context.task.first_label_group else names
    averages = (some for size in range(2, _MOST_AVERAGED + 1) for some in combinations(mixed, size))
    more = len(bench.trunks.baseline) - 1  # A model given with --from may be an average already.
    return [*zip(names), *(some for some in averages if len(some) + more * (SOURCE in some) <= _MOST_AVERAGED)]


def _decode(bench: Bench, shots: Sequence[Example], opinions: Opinions) -> list[Prediction]:
    return [cast(Prediction, bench.context.task.decode(*pair)) for pair in zip(shots, opinions, strict=True)]


def _weigh_evidence(
    bench: Bench, shots: Sequence[Example], options: Sequence[Sequence[Opinions]], weights: Array
) -> tuple[Evidence, float]:
    """The evidence on each option, which is an average of some opinions, and the weight of all the units."""
    task = bench.context.task
    tags: list[list[int]] = [[] for _ in shots]
    for row in task.encode(shots):
        tags[row.example] += row.labels
    truths = [functional.one_hot(torch.tensor(own, dtype=torch.long), task.tag_count) for own in tags]
    outcomes, errors = [], []
    for parts in options:
        means = [torch.stack(views).mean(0) for views in zip(*parts, strict=True)]
        outcomes.append(count_outcomes(shots, _decode(bench, shots, means)))
        errors.append([float((mean - truth).square().sum()) / 2 for mean, truth in zip(means, truths, strict=True)])
    units = float(weights @ np.array([len(own) for own in tags]))
    return Evidence(np.array(outcomes) * weights[:, None], np.array(errors) * weights), units


def _out_of_fold_rows(
    bench: Bench, judged: list[int], folds: Sequence[Sequence[int]], opinions: Mapping[str, Opinions], weights: Array
) -> list[dict[str, Any]]:
    shots = [bench.examples["shots"][index] for index in judged]
    fold_of = {index: number for number, fold in enumerate(folds) for index in fold}
    decoded = {name: _decode(bench, shots, found) for name, found in opinions.items()}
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
    bench: Bench, names: Sequence[str], trained: Mapping[str, Trainee]
) -> tuple[list[Member], dict[str, Trainee]]:
    """The average of the named candidates, each trained on all the shots, and every branch that is kept."""
    chosen = {name: trained.get(name) or bench.train(name) for name in names if name != SOURCE}
    members = average(bench.trunks.baseline if name == SOURCE else [chosen[name].member] for name in names)
    return members, {**trained, **chosen}


def _choose_blind(bench: Bench, judged: int) -> Choice:
    """Too few shots to compare candidates on: an average of them all risks least."""
    names = _list_options(bench, [*[SOURCE] * bool(bench.trunks.baseline), *bench.names])[-1]
    members, trainees = _refit(bench, names, {})
    verdict = {
        "outcome": "unclear" if bench.trunks.baseline else "unverified",
        "chosen": average_name(names),
        "shots": judged,
        "summary": wording.too_few(judged, FEWEST_JUDGED),
        "notes": wording.shot_notes(bench, judged),
    }
    return Choice(members, verdict, [{"name": verdict["chosen"], "chosen": True, "signals": {}}], trainees, names)


def _judge(bench: Bench, evidence: Evidence, best: int, score: float) -> dict[str, Any]:
    metric, size = "f1" if bench.context.task.first_label_group else "accuracy", evidence.errors.shape[1]
    facts = {"metric": metric, "shots": size, "notes": wording.shot_notes(bench, size)}
    if not bench.trunks.baseline:
        return {"outcome": "unverified", **facts, "summary": wording.no_baseline(metric, score)}
    gain = estimate_gain(evidence, derive_seed(bench.seed, "verdict"))
    summary = wording.gain(gain, metric, size, bench.baseline_title, kept_baseline=best == 0)
    measured = {"gain": gain.estimate, "interval": [gain.low, gain.high], "level": LEVEL}
    return {"outcome": gain.outcome, **measured, **facts, "summary": summary}


def choose_with_shots(bench: Bench) -> Choice:
    every, context = bench.examples["shots"], bench.context
    judged = [index for index, shot in enumerate(every) if text_hash(shot) not in bench.seen_shots]
    if len(judged) < FEWEST_JUDGED:
        return _choose_blind(bench, len(judged))
    shots, folds = [every[index] for index in judged], deal(every, judged, bench.settings.folds, bench.seed)
    opinions, trained = _gather(bench, judged, folds)
    options = _list_options(bench, list(opinions))
    weights = weigh(shots, dict(zip(context.task.labels, context.target_prior or (), strict=False)))
    evidence, units = _weigh_evidence(bench, shots, [[opinions[name] for name in names] for names in options], weights)
    scores = evidence.scores(np.ones((1, len(shots))))[0].tolist()
    briers = (evidence.errors.sum(1) / max(units, 1)).tolist()
    best = pick(evidence) if bench.trunks.baseline else briers.index(min(briers))
    candidates = [
        {"name": average_name(names), "chosen": at == best, "signals": {"cv_score": scores[at], "brier": briers[at]}}
        for at, names in enumerate(options)
    ]
    members, trainees = _refit(bench, options[best], trained)
    verdict = _judge(bench, evidence, best, scores[best]) | {"chosen": average_name(options[best])}
    rows = _out_of_fold_rows(bench, judged, folds, opinions, weights)
    return Choice(members, verdict, candidates, trainees, options[best], rows)
