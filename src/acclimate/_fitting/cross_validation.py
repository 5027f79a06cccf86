"""Choosing with shots: cross-validate each candidate, compare them and their averages, and fit the best on all."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from acclimate._encoders.encoder import NetworkPredictor
from acclimate._evaluation.folds import evidence_weights, make_folds
from acclimate._evaluation.gain import FEWEST_JUDGED, Evidence, pick
from acclimate._evaluation.groups import find_distinct, find_groups
from acclimate._fitting import wording
from acclimate._fitting.candidates import Candidate
from acclimate._fitting.choice import SOURCE, Choice, Fitted, average, average_name
from acclimate._fitting.problem import Problem
from acclimate._fitting.start import Start
from acclimate._fitting.thresholds import HeldOutPredictions, fit_thresholds, moves_thresholds, target_pool
from acclimate._fitting.verdict import choice_rule, give_verdict
from acclimate._methods.auto import auto_settings
from acclimate._methods.task_defaults import defaults_for
from acclimate._runtime.predictor import Calibration, combine
from acclimate._runtime.tasks import Array, Task

_Folds = Sequence[Sequence[int]]  # The indices of the shots that each holds out.


class _Option(NamedTuple):
    """A candidate or an average of some, which may be saved."""

    names: tuple[str, ...]
    held_out: HeldOutPredictions
    thresholds: Calibration | None = None
    suffix: str = ""

    @property
    def name(self) -> str:
        return average_name(self.names) + self.suffix


class _Models:
    """The baseline and the candidates by name. Each is fitted on all the shots when that is first needed."""

    def __init__(self, problem: Problem, start: Start, candidates: Sequence[Candidate]) -> None:
        self._problem, self._start = problem, start
        self._candidates = {candidate.name: candidate for candidate in candidates}
        self.names = [SOURCE, *self._candidates] if start.baseline else list(self._candidates)
        self.fitted = {SOURCE: Fitted(start.baseline)} if start.baseline else {}
        self._latest: dict[str, NetworkPredictor] = {}  # Fitted on some of the shots or all.

    def fit(self, name: str) -> Fitted:
        if name not in self.fitted:
            self.fitted[name] = self._candidates[name].fit(self._problem, self._start)
        return self.fitted[name]

    def final(self, name: str) -> NetworkPredictor:
        return self.fit(name).predictor

    def out_of_fold(self, name: str, judged: Sequence[int], folds: _Folds) -> Array:
        """Probabilities [units, tags] of the `judged` shots, each from a model that has not trained on it."""
        problem, shots = self._problem, self._problem.examples["shots"]
        if name == SOURCE or not self._candidates[name].reads_shots:
            return self.final(name).probabilities([shots[index] for index in judged])
        found: dict[int, Array] = {}
        for number, fold in enumerate(folds):
            self._latest[name] = self._candidates[name].fit(problem.without(set(fold), number), self._start).predictor
            examples = [shots[index] for index in fold]
            found |= zip(fold, problem.task.split(examples, self._latest[name].probabilities(examples)), strict=True)
        return np.concatenate([found[index] for index in judged])

    def decoders(self, name: str, by_fold: Sequence[Task]) -> Sequence[Task]:
        """For each judged shot: the run's task as the other folds set it, unless the model came with its own."""
        own = (self._latest.get(name) or self.final(name)).task
        return by_fold if own is self._problem.task else [own] * len(by_fold)

    @property
    def mixable(self) -> list[str]:
        """Those that may be a part of an average, which is of logits."""
        problem, baseline = self._problem, self._start.baseline
        useful = defaults_for(problem.task).averages_with_baseline and not problem.new.taught
        able = baseline and (baseline.adds_logits or len(baseline.members) == 1)
        return self.names if useful and able else list(self._candidates)

    def share_encoders(self, names: Sequence[str]) -> bool:
        """Whether their average takes no more passes through an encoder than the first alone."""
        models = [self._latest.get(name) or self.final(name) for name in names]
        return len(average(models).members) == len(models[0].members)

    def averages(self) -> Iterator[tuple[str, ...]]:
        sizes = range(2, len(self.mixable) + 1)
        return filter(self.share_encoders, (some for size in sizes for some in combinations(self.mixable, size)))


def _with_thresholds(problem: Problem, models: _Models, options: list[_Option]) -> list[_Option]:
    """Each option at the thresholds that suit the metric, after the baseline as it is."""
    given = problem.given_model and problem.given_model.calibration
    own = given._replace(factor=1.0) if given and any(given.offsets) else None
    baseline = [options[0]._replace(thresholds=own)] if SOURCE in models.names else []
    if not moves_thresholds(problem):
        return [*baseline, *options[len(baseline) :]]
    pool = target_pool(problem)
    on_pool = {name: models.final(name).probabilities(pool) for name in models.names if pool}

    def move(option: _Option) -> _Option:
        mean = _mean(problem, on_pool, option.names) if pool else None
        suffix = " with new thresholds" if option.names == (SOURCE,) else ""
        return option._replace(thresholds=fit_thresholds(problem, option.held_out, mean), suffix=suffix)

    # No threshold teaches the baseline a new class.
    return [*baseline, *map(move, options[len(baseline) if problem.new.taught else 0 :])]


def _mean(problem: Problem, probabilities: Mapping[str, Array], names: Sequence[str]) -> Array:
    return combine(problem.task, [probabilities[name] for name in names], [1.0] * len(names))


def _evidence(problem: Problem, options: Sequence[_Option]) -> tuple[Evidence, float]:
    """The evidence on each option, and the weight of all the units."""
    task, shots, weights = problem.task, options[0].held_out.examples, options[0].held_out.weights
    truths, owners = problem.tagset.truths(problem.tags(shots)).numpy(), task.owners(shots)
    outcomes, errors = [], []
    for option in options:
        outcomes.append(problem.metric.counts(shots, option.held_out.calibrated(option.thresholds, task).decode(task)))
        errors.append(np.bincount(owners, np.square(option.held_out.probabilities - truths).sum(1) / 2, len(shots)))
    weighted = np.array(outcomes) * weights[:, None], np.array(errors) * weights
    return Evidence(problem.metric, *weighted, find_groups(shots)), float(weights[owners].sum())


def _out_of_fold_rows(
    problem: Problem, judged: Sequence[int], folds: _Folds, found: Mapping[str, HeldOutPredictions]
) -> list[dict[str, Any]]:
    fold_of = {index: number for number, fold in enumerate(folds) for index in fold}
    decoded, first = {name: own.decode(problem.task) for name, own in found.items()}, next(iter(found.values()))
    return [
        {
            "row": shot.row,
            "fold": fold_of[index],
            "weight": float(first.weights[at]),
            **{key: value for key, value in shot.to_json().items() if key in ("id", problem.task.field)},
            "predictions": {name: own[at] for name, own in decoded.items()},
        }
        for at, (index, shot) in enumerate(zip(judged, first.examples, strict=True))
    ]


def _average_all(problem: Problem, models: _Models, judged: int, *, prefers_tuned: bool) -> Choice:
    """Too few shots to compare candidates on: an average of all those on one network risks least."""
    candidates = [name for name in models.mixable if name != SOURCE] or models.names
    first = max(candidates, key=lambda name: bool(models.fit(name).learner) == prefers_tuned)
    names = tuple(name for name in models.mixable if models.share_encoders([first, name])) or (first,)
    verdict = {
        "outcome": "unclear" if SOURCE in models.names else "unverified",
        "chosen": average_name(names),
        "shots": judged,
        "summary": wording.too_few(judged, FEWEST_JUDGED),
        "notes": wording.shot_notes(problem, judged),
    }
    rows: list[dict[str, Any]] = [{"name": verdict["chosen"], "chosen": True, "signals": {}}]
    return Choice(average(map(models.final, names)), verdict, rows, models.fitted, names)


def by_cross_validation(problem: Problem, start: Start, candidates: Sequence[Candidate]) -> Choice:
    every, seen, models = problem.examples["shots"], problem.seen_shots, _Models(problem, start, candidates)
    fresh = [index for index, shot in enumerate(every) if shot not in seen]
    judged = [fresh[at] for at in find_distinct([every[index] for index in fresh])]
    if len(judged) < FEWEST_JUDGED:
        return _average_all(problem, models, len(judged), prefers_tuned=start.prefers_tuned)
    shots = [every[index] for index in judged]
    folds = make_folds(every, fresh, auto_settings(problem.job.settings).folds, problem.job.seed)
    found = {name: models.out_of_fold(name, judged, folds) for name in models.names}
    weights = evidence_weights(shots, problem.task.by_label(problem.prior) if problem.prior else None)
    tasks = {index: task for fold in folds for task in [problem.task_without(set(fold))] for index in fold}
    decoders = {name: models.decoders(name, [tasks[index] for index in judged]) for name in models.names}
    plain = [
        _Option(names, HeldOutPredictions("shots", shots, _mean(problem, found, names), weights, decoders[names[0]]))
        for names in (*zip(models.names), *models.averages())
    ]
    options = _with_thresholds(problem, models, plain)
    evidence, units = _evidence(problem, options)
    scores, briers = evidence.scores(evidence.once)[0].tolist(), (evidence.errors.sum(1) / max(units, 1)).tolist()
    chosen = options[int(pick(evidence, choice_rule(problem, start)))]
    rows: list[dict[str, Any]] = [
        {"name": option.name, "chosen": option is chosen, "signals": {"cv_score": score, "brier": brier}}
        for option, score, brier in zip(options, scores, briers, strict=True)
    ]
    verdict, files = give_verdict(problem, start, options[0].held_out, evidence)
    verdict["chosen"] = chosen.name
    table = _out_of_fold_rows(problem, judged, folds, {item.name: item.held_out for item in plain[: len(found)]})
    predictor = average(map(models.final, chosen.names))
    return Choice(
        predictor, verdict, rows, models.fitted, chosen.names, table, chosen.held_out, chosen.thresholds, files
    )
