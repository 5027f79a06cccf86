"""Finishing a fitted model by its held-out predictions: calibrate it, keep them, and say what they show."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from acclimate._data.writing import write_jsonl
from acclimate._errors import listed
from acclimate._evaluation.choice import count_by_class
from acclimate._evaluation.diagnosis import diagnose
from acclimate._evaluation.metrics import MACRO_F1, ONE_CLASS, Metric
from acclimate._fitting.auto.folds import weigh
from acclimate._fitting.auto.selection import SOURCE
from acclimate._fitting.auto.thresholds import Judged, fit_factor, fit_thresholds, moves_thresholds, target_pool
from acclimate._fitting.builder import Builder
from acclimate._fitting.plans import Fitted
from acclimate._inference.calibration import Calibration
from acclimate._inference.ensemble import probabilities
from acclimate._inference.sure import HELD_OUT, ROLE_TITLES
from acclimate._tasks import Task

_MOST_JUDGED = 2000
_FEWEST_OF_A_CLASS = 3
_LEAST_RECALL = 0.1
_MOST_NAMED = 5


def _judge_on_source(builder: Builder, fitted: Fitted) -> Judged | None:
    # What this run held out of the source, the model that it started from may have trained on.
    examples = (builder.inputs if builder.job.start else builder).examples.get("source-dev")
    if not examples:
        return None
    examples, context = examples[:: 1 + len(examples) // _MOST_JUDGED], fitted.learners[0].context
    weights = weigh(examples, context.task.by_label(context.target_prior) if context.target_prior else None)
    return Judged("source-dev", examples, probabilities(fitted.members, examples)[0], weights)


def _thresholds(builder: Builder, fitted: Fitted, judged: Judged | None) -> Calibration | None:
    """With shots, they were a part of the choice."""
    task = fitted.members[0].task
    if fitted.choice and fitted.choice.judged:
        return fitted.choice.thresholds
    if not moves_thresholds(builder.metric, task):
        return None
    pool = target_pool(builder.examples.get("target", []), builder.job.seed)
    found = torch.cat(probabilities(fitted.members, pool)[0]) if pool else None
    return fit_thresholds(builder.metric, task, judged, found)


def _missed_classes(judged: Judged, task: Task, metric: Metric) -> Iterator[str]:
    counts = count_by_class(MACRO_F1, task.scoring, task.labels).counts(judged.examples, judged.predictions(task))
    correct, _, gold = counts.sum(0).reshape(3, -1)
    missed = [
        at for at in np.argsort(-gold) if gold[at] >= _FEWEST_OF_A_CLASS and correct[at] <= _LEAST_RECALL * gold[at]
    ]
    if not missed:
        return
    names, remedy = [task.labels[at] for at in missed], "label more examples of what is missed"
    if not set(names) <= set(metric.classes):
        remedy = f"fit again with --metric macro-f1 or --metric {ONE_CLASS}{names[0]}, or {remedy}"
    yield (
        f"The model all but never finds {listed(names, _MOST_NAMED)}: {correct[missed].sum()} of "
        f"{gold[missed].sum()} in the {ROLE_TITLES[judged.role]}. If that matters more than its {metric.title} "
        f"shows, {remedy}."
    )


def _threshold_notes(metric: Metric, task: Task, thresholds: Calibration | None) -> Iterator[str]:
    if thresholds and moves_thresholds(metric, task):
        yield f"The thresholds were set for {metric.title}."
    elif metric.classes:
        yield f"The thresholds were not moved for {metric.title}."


def _held_out_lines(judged: Judged, task: Task) -> str:
    scoring, predictions = task.scoring, judged.predictions(task)
    counts = scoring.metric.counts(judged.examples, predictions)
    rows = (
        {"score": score, "right": bool(own.min() == own.max()), "weight": float(weight)}
        for prediction, own, weight in zip(predictions, counts, judged.weights, strict=True)
        if (score := scoring.confidence(prediction)) is not None
    )
    write_jsonl(rows, lines := io.StringIO())
    return lines.getvalue()


def _obstacle(builder: Builder, fitted: Fitted) -> str | None:
    """Why the scores stay as they are, whatever was held out."""
    if not fitted.choice:
        return "only the method auto does that"
    if builder.job.first_release:
        return "the run began in a release that did not do that"
    if builder.job.target_prior and not fitted.choice.judged:
        return "without shots, that would take their mean away from --target-prior"
    return None


def _describe(judged: Judged | None, factor: float | None, obstacle: str | None) -> dict[str, Any]:
    if judged and factor:
        summary = f"The scores are calibrated on {len(judged.examples)} {ROLE_TITLES[judged.role]}."
        if judged.role != "shots":
            summary += " On the target they may be too sure, which shots would correct."
    else:
        summary = f"The scores are not calibrated: {obstacle or 'too few labelled examples were held out'}."
    return {
        "calibrated": factor is not None,
        "held_out": judged and judged.role,
        "examples": len(judged.examples) if judged else 0,
        "summary": summary,
    }


def diagnose_on_shots(fitted: Fitted) -> dict[str, Any]:
    """The report's `target` for a calibrated model, if shots were held out."""
    if not (judged := fitted.choice and fitted.choice.judged):
        return {}
    task, shots = fitted.members[0].task, judged.examples
    predictions = judged.calibrated(fitted.members[0].calibration, task).predictions(task)
    where = f"{len(shots)} shots, each predicted by a copy of the model that had not trained on it"
    return {"target": diagnose(task.scoring, shots, predictions, judged.weights, measured_on=where, labels=task.labels)}


def _kept_as_it_came(builder: Builder, fitted: Fitted) -> bool:
    """Whether the model is the one given with --from, and this run has nothing newer to calibrate it by."""
    job, choice = builder.job, fitted.choice
    if not (job.start and choice) or choice.judged or "source-dev" in builder.inputs.examples:
        return False
    changed = job.target_prior or builder.new.taught or builder.new.by_threshold
    return choice.chosen == (SOURCE,) and not changed and job.metric == job.start.description.get("metric")


def calibrate_model(builder: Builder, fitted: Fitted) -> tuple[Fitted, dict[str, Any], dict[str, str]]:
    """The finished model, the report's `confidence`, and the file that `predict --precision` reads.

    A named method's scores stay those that it is published with.
    """
    if (start := builder.job.start) and "confidence" in start.report and _kept_as_it_came(builder, fitted):
        members = [replace(member, calibration=start.members[0].calibration) for member in fitted.members]
        held_out = {name: text for name, text in start.files.items() if name == HELD_OUT}
        return replace(fitted, members=members), start.report["confidence"], held_out
    task, choice, obstacle = fitted.members[0].task, fitted.choice, _obstacle(builder, fitted)
    judged, factor = (choice and choice.judged) or _judge_on_source(builder, fitted), None
    if choice and not builder.job.first_release:
        calibration = thresholds = _thresholds(builder, fitted, judged)
        if judged and not obstacle and (factor := fit_factor(judged.calibrated(thresholds, task), task)):
            calibration = Calibration(factor, thresholds.offsets if thresholds else (0.0,) * task.tag_count)
        judged = judged and judged.calibrated(calibration, task)
        notes = [*choice.verdict["notes"], *_threshold_notes(builder.metric, task, thresholds)]
        notes += _missed_classes(judged, task, builder.metric) if judged else ()
        fitted = replace(
            fitted,
            members=[replace(member, calibration=calibration) for member in fitted.members],
            choice=replace(choice, verdict=choice.verdict | {"notes": notes}),
        )
    files = {HELD_OUT: lines} if judged and (lines := _held_out_lines(judged, task)) else {}
    return fitted, _describe(judged, factor, obstacle), files
