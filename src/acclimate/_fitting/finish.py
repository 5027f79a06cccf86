"""Finishing a fitted model: the class "none of these", thresholds and temperature, and what held-out data shows."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from acclimate._data.writing import write_jsonl
from acclimate._errors import listed
from acclimate._evaluation.choice import count_by_class
from acclimate._evaluation.folds import evidence_weights
from acclimate._evaluation.metrics import MACRO_F1, ONE_CLASS
from acclimate._evaluation.scoring import scoring_for
from acclimate._evaluation.sure import HELD_OUT, ROLE_TITLES
from acclimate._fitting.choice import SOURCE
from acclimate._fitting.other import with_other_by_margin
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.thresholds import (
    HeldOutPredictions,
    fit_inverse_temperature,
    fit_thresholds,
    moves_thresholds,
    target_pool,
)
from acclimate._runtime.predictor import Calibration
from acclimate._runtime.tasks import Task

_MOST_HELD_OUT = 2000
_FEWEST_OF_A_CLASS = 3
_LEAST_RECALL = 0.1
_MOST_NAMED = 5


class Finished(NamedTuple):
    result: Result
    confidence: dict[str, Any]  # A part of the report.
    files: dict[str, str]  # For the model's folder, by name.


def _with_other(problem: Problem, result: Result) -> Result:
    if not problem.new.by_threshold:
        return result
    return replace(
        result,
        predictor=with_other_by_margin(problem, result.predictor, knows_shots=True),
        baseline=result.baseline and with_other_by_margin(problem, result.baseline, knows_shots=False),
        choice=result.choice and replace(result.choice, held_out=None),  # Its folds had no such margin.
    )


def _predict_source_dev(problem: Problem, result: Result) -> HeldOutPredictions | None:
    # What this run held out of the source, the model that it started from may have trained on.
    if not (examples := (problem.inputs if problem.job.start else problem).examples.get("source-dev")):
        return None
    examples = examples[:: 1 + len(examples) // _MOST_HELD_OUT]
    weights = evidence_weights(examples, problem.task.by_label(problem.prior) if problem.prior else None)
    probabilities, decoders = result.predictor.probabilities(examples), [result.predictor.task] * len(examples)
    return HeldOutPredictions("source-dev", examples, probabilities, weights, decoders)


def _thresholds(problem: Problem, result: Result, held_out: HeldOutPredictions | None) -> Calibration | None:
    """With shots, they were a part of the choice."""
    if result.choice and result.choice.held_out:
        return result.choice.thresholds
    if not moves_thresholds(problem):
        return None
    pool = target_pool(problem)
    return fit_thresholds(problem, held_out, result.predictor.probabilities(pool) if pool else None)


def _notes(problem: Problem, thresholds: Calibration | None, held_out: HeldOutPredictions | None) -> Iterator[str]:
    task, metric = problem.task, problem.metric
    if thresholds and moves_thresholds(problem):
        yield f"The thresholds were set for {metric.title}."
    elif metric.classes:
        yield f"The thresholds were not moved for {metric.title}."
    if not held_out:
        return
    counts = count_by_class(MACRO_F1, scoring_for(task), task.labels).counts(held_out.examples, held_out.decode(task))
    correct, _, gold = counts.sum(0).reshape(3, -1)
    common = (at for at in np.argsort(-gold) if gold[at] >= _FEWEST_OF_A_CLASS)
    if missed := [at for at in common if correct[at] <= _LEAST_RECALL * gold[at]]:
        names, remedy = [task.labels[at] for at in missed], "label more examples of what is missed"
        if not set(names) <= set(metric.classes):
            remedy = f"fit again with --metric macro-f1 or --metric {ONE_CLASS}{names[0]}, or {remedy}"
        yield (
            f"The model all but never finds {listed(names, _MOST_NAMED)}: {correct[missed].sum()} of "
            f"{gold[missed].sum()} in the {ROLE_TITLES[held_out.role]}. If that matters more than its {metric.title} "
            f"shows, {remedy}."
        )


def _held_out_lines(held_out: HeldOutPredictions, task: Task) -> str:
    scoring, predictions = scoring_for(task), held_out.decode(task)
    rows = (
        {"score": score, "right": right, "weight": float(weight)}
        for example, prediction, weight in zip(held_out.examples, predictions, held_out.weights, strict=True)
        for score, right in scoring.scored_answers(example, prediction)
    )
    write_jsonl(rows, lines := io.StringIO())
    return lines.getvalue()


def _why_no_temperature(problem: Problem, result: Result) -> str | None:
    """Why temperature scaling is skipped whatever was held out, or None."""
    if not result.choice:
        return "only the method auto does that"
    if problem.prior and not result.choice.held_out:
        return "without shots, that would take their mean away from --target-prior"
    return None


def _describe(held_out: HeldOutPredictions | None, factor: float | None, skipped: str | None) -> dict[str, Any]:
    if held_out and factor:
        summary = f"The scores are calibrated on {len(held_out.examples)} {ROLE_TITLES[held_out.role]}."
        if held_out.role != "shots":
            summary += " On the target they may be too sure, which shots would correct."
    else:
        summary = f"The scores are not calibrated: {skipped or 'too few labelled examples were held out'}."
    return {
        "calibrated": factor is not None,
        "held_out": held_out and held_out.role,
        "examples": len(held_out.examples) if held_out else 0,
        "summary": summary,
    }


def _kept_as_it_came(problem: Problem, result: Result) -> bool:
    """Whether the model is the one given with --from, and this run has nothing newer to calibrate it by."""
    job, choice = problem.job, result.choice
    if not (job.start and choice) or choice.held_out or "source-dev" in problem.inputs.examples:
        return False
    changed = job.target_prior or problem.new.taught or problem.new.by_threshold
    return choice.chosen == (SOURCE,) and not changed and job.metric == job.start.description.get("metric")


def finish(problem: Problem, result: Result) -> Finished:
    """A named method's scores stay those that it is published with."""
    result, task, start = _with_other(problem, result), problem.task, problem.job.start
    if start and "confidence" in start.report and _kept_as_it_came(problem, result):
        predictor = replace(result.predictor, calibration=start.predictor.calibration)
        files = {name: text for name, text in start.files.items() if name == HELD_OUT}
        return Finished(replace(result, predictor=predictor), start.report["confidence"], files)
    held_out = (result.choice and result.choice.held_out) or _predict_source_dev(problem, result)
    skipped, factor = _why_no_temperature(problem, result), None
    if result.choice:
        calibration = thresholds = _thresholds(problem, result, held_out)
        if (
            held_out
            and not skipped
            and (factor := fit_inverse_temperature(problem, held_out.calibrated(thresholds, task)))
        ):
            calibration = Calibration(factor, thresholds.offsets if thresholds else (0.0,) * task.tag_count)
        held_out = held_out and held_out.calibrated(calibration, task)
        notes = [*result.notes, *_notes(problem, thresholds, held_out)]
        result = replace(result, predictor=replace(result.predictor, calibration=calibration), notes=notes)
    files = {HELD_OUT: lines} if held_out and (lines := _held_out_lines(held_out, task)) else {}
    files |= result.choice.files if result.choice else {}
    return Finished(result, _describe(held_out, factor, skipped), files)
