"""Choosing with shots: cross-validate each candidate's last stages, compare them and their averages, and refit."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from acclimate._data.examples import Example, text_hash
from acclimate._evaluation.gain import FEWEST_JUDGED, Evidence, pick
from acclimate._evaluation.groups import find_distinct, find_groups
from acclimate._evaluation.metrics import Array
from acclimate._fitting.auto import wording
from acclimate._fitting.auto.folds import deal, weigh
from acclimate._fitting.auto.selection import SOURCE, Choice, Selection, Trained, average, average_name
from acclimate._fitting.auto.thresholds import Judged, fit_thresholds, moves_thresholds, target_pool
from acclimate._fitting.auto.verdict import choice_rule, give_verdict
from acclimate._inference.calibration import Calibration
from acclimate._inference.ensemble import combine, probabilities
from acclimate._inference.member import Member
from acclimate._tasks.tags import Tag

Probabilities = list[Tensor]  # [units, tags] for each judged shot.


class _Option(NamedTuple):
    """A candidate or an average of some, which may be saved."""

    names: tuple[str, ...]
    judged: Judged
    thresholds: Calibration | None = None
    suffix: str = ""

    @property
    def name(self) -> str:
        return average_name(self.names) + self.suffix


def _cross_validate(selection: Selection, name: str, folds: Sequence[Sequence[int]]) -> dict[int, Tensor]:
    shots = selection.examples["shots"]
    found: dict[int, Tensor] = {}
    for number, fold in enumerate(folds):
        members = selection.train(name, fold=number, without=set(fold)).members
        found |= dict(zip(fold, probabilities(members, [shots[index] for index in fold])[0], strict=True))
    return found


def _gather(
    selection: Selection, judged: list[int], folds: Sequence[Sequence[int]]
) -> tuple[dict[str, Probabilities], dict[str, Trained]]:
    """What each candidate makes of shots that it has not trained on, and the candidates that needed no folds."""
    shots = [selection.examples["shots"][index] for index in judged]
    found = {SOURCE: probabilities(selection.baseline, shots)[0]} if selection.baseline else {}
    trained = {}
    for name, candidate in selection.candidates.items():
        if candidate.reads_shots:
            by_index = _cross_validate(selection, name, folds)
            found[name] = [by_index[index] for index in judged]
        else:
            trained[name] = selection.train(name)
            found[name] = probabilities(trained[name].members, shots)[0]
    return found, trained


def _list_options(selection: Selection, names: list[str]) -> list[tuple[str, ...]]:
    """Each candidate alone, the baseline first, and then their averages."""
    mixed = (
        names
        if selection.context.task.averages_with_baseline and not selection.new_labels
        else list(selection.candidates)
    )
    averages = (some for size in range(2, len(mixed) + 1) for some in combinations(mixed, size))
    return [*zip(names), *(some for some in averages if selection.count_passes(some) <= selection.most_passes)]


def _mean(selection: Selection, parts: Sequence[Probabilities]) -> Probabilities:
    task, adds_logits = selection.context.task, selection.adds_logits
    return [combine(views, [1.0] * len(views), task, adds_logits=adds_logits) for views in zip(*parts, strict=True)]


def _with_thresholds(selection: Selection, options: list[_Option], trained: dict[str, Trained]) -> list[_Option]:
    """Each option at the thresholds that suit the metric, after the baseline as it is. It adds to `trained`."""
    task = selection.context.task
    baseline = [options[0]._replace(thresholds=selection.baseline_thresholds)] if selection.baseline else []
    if not moves_thresholds(selection.metric, task):
        return [*baseline, *options[len(baseline) :]]
    pool = target_pool(selection.examples.get("target", []), selection.seed)
    on_pool = {SOURCE: probabilities(selection.baseline, pool)[0]} if pool and baseline else {}
    for name in selection.candidates if pool else ():
        trained[name] = trained.get(name) or selection.train(name)
        on_pool[name] = probabilities(trained[name].members, pool)[0]

    def move(option: _Option) -> _Option:
        mean = torch.cat(_mean(selection, [on_pool[name] for name in option.names])) if pool else None
        suffix = " with new thresholds" * (option.names == (SOURCE,))
        return option._replace(thresholds=fit_thresholds(selection.metric, task, option.judged, mean), suffix=suffix)

    # No threshold teaches the baseline a new class.
    return [*baseline, *map(move, options[len(baseline) if selection.new_labels else 0 :])]


def _weigh_evidence(
    selection: Selection, shots: Sequence[Example], options: Sequence[_Option], weights: Array
) -> tuple[Evidence, float]:
    """The evidence on each option, which is an average of some candidates, and the weight of all the units."""
    task = selection.context.task
    tags: list[list[Tag]] = [[] for _ in shots]
    for row in task.encode(shots):
        tags[row.example] += row.labels
    truths = [task.truths(torch.tensor(own, dtype=torch.long)) for own in tags]
    outcomes, errors = [], []
    for option in options:
        means, decided = option.judged.probabilities, option.judged.calibrated(option.thresholds, task)
        outcomes.append(selection.metric.counts(shots, decided.predictions(task)))
        errors.append([float((mean - truth).square().sum()) / 2 for mean, truth in zip(means, truths, strict=True)])
    units = float(weights @ np.array([len(own) for own in tags]))
    weighted = np.array(outcomes) * weights[:, None], np.array(errors) * weights
    return Evidence(selection.metric, *weighted, find_groups(shots)), units


def _out_of_fold_rows(
    selection: Selection,
    judged: list[int],
    folds: Sequence[Sequence[int]],
    found: Mapping[str, Probabilities],
    weights: Array,
) -> list[dict[str, Any]]:
    shots = [selection.examples["shots"][index] for index in judged]
    fold_of = {index: number for number, fold in enumerate(folds) for index in fold}
    decoded = {
        name: Judged("shots", shots, own, weights).predictions(selection.context.task) for name, own in found.items()
    }
    return [
        {
            "row": shot.row,
            "fold": fold_of[index],
            "weight": float(weights[at]),
            **{key: value for key, value in shot.to_json().items() if key in ("id", selection.context.task.field)},
            "predictions": {name: own[at] for name, own in decoded.items()},
        }
        for at, (index, shot) in enumerate(zip(judged, shots, strict=True))
    ]


def _refit(
    selection: Selection, names: Sequence[str], trained: Mapping[str, Trained]
) -> tuple[list[Member], dict[str, Trained]]:
    """The average of the named candidates, each trained on all the shots, and every branch that is kept."""
    chosen = {name: trained.get(name) or selection.train(name) for name in names if name != SOURCE}
    members = average(selection.baseline if name == SOURCE else chosen[name].members for name in names)
    return members, {**trained, **chosen}


def _average_all(selection: Selection, judged: int) -> Choice:
    """Too few shots to compare candidates on: an average of them all risks least."""
    names = _list_options(selection, [*[SOURCE] * bool(selection.baseline), *selection.candidates])[-1]
    members, trained = _refit(selection, names, {})
    verdict = {
        "outcome": "unclear" if selection.baseline else "unverified",
        "chosen": average_name(names),
        "shots": judged,
        "summary": wording.too_few(judged, FEWEST_JUDGED),
        "notes": wording.shot_notes(selection, judged),
    }
    return Choice(members, verdict, [{"name": verdict["chosen"], "chosen": True, "signals": {}}], trained, names)


def choose_with_shots(selection: Selection) -> Choice:
    every, context = selection.examples["shots"], selection.context
    fresh = [index for index, shot in enumerate(every) if text_hash(shot) not in selection.seen_shots]
    judged = [fresh[at] for at in find_distinct([every[index] for index in fresh])]
    if len(judged) < FEWEST_JUDGED:
        return _average_all(selection, len(judged))
    shots, folds = [every[index] for index in judged], deal(every, fresh, selection.settings.folds, selection.seed)
    found, trained = _gather(selection, judged, folds)
    weights = weigh(shots, context.task.by_label(context.target_prior) if context.target_prior else None)
    options = [
        _Option(names, Judged("shots", shots, _mean(selection, [found[name] for name in names]), weights))
        for names in _list_options(selection, list(found))
    ]
    options = _with_thresholds(selection, options, trained)
    evidence, units = _weigh_evidence(selection, shots, options, weights)
    scores = evidence.scores(evidence.once)[0].tolist()
    briers = (evidence.errors.sum(1) / max(units, 1)).tolist()
    best = pick(evidence, choice_rule(selection))
    candidates = [
        {"name": option.name, "chosen": at == best, "signals": {"cv_score": scores[at], "brier": briers[at]}}
        for at, option in enumerate(options)
    ]
    chosen = options[best]
    members, trained = _refit(selection, chosen.names, trained)
    verdict = give_verdict(selection, options[0].judged, evidence) | {"chosen": chosen.name}
    rows = _out_of_fold_rows(selection, judged, folds, found, weights)
    return Choice(members, verdict, candidates, trained, chosen.names, rows, chosen.judged, chosen.thresholds)
