"""The record of a run: its history, report.json and the files beside them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from acclimate._data.writing import write_jsonl
from acclimate._errors import warn
from acclimate._evaluation.diagnosis import diagnose
from acclimate._evaluation.scoring import scoring_for
from acclimate._export.texts import keep_texts
from acclimate._fitting.explaining import explain_sources
from acclimate._fitting.learners import score_on_source
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.race import encoder_note
from acclimate._fitting.verify_sample import kept_baseline
from acclimate._methods.stage import Context
from acclimate._report.domains import compare_domains
from acclimate._runtime.examples import count_labels
from acclimate._storage.contents import OUT_OF_FOLD, TEXTS, WEIGHTS_TABLE
from acclimate._training.devices import seed_torch
from acclimate._training.learner import Learner
from acclimate._training.monitor import Monitor


def summarise_data(problem: Problem, context: Context) -> dict[str, Any]:
    """The data by role, with a warning for what the model cannot see of it."""
    summary = {}
    for role, examples in problem.examples.items():
        cut, unreachable = sum(row.cut for row in context.rows[role]), problem.task.count_unreachable(examples)
        if cut:
            warn(f"{cut} of {len(examples)} {role} texts were cut at {context.encoder.preprocessor.limit}.")
        if unreachable:
            warn(f"{unreachable} {role} spans overlap another or end inside a word, so they cannot be learned.")
        summary[role] = {"examples": len(examples), "labels": count_labels(examples)}
        summary[role] |= {"cut_at_max_length": cut, "unreachable_triggers": unreachable}
    return summary


def _named(learner: Learner, rows: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    name = learner.loop.branch_name
    return ({**row, "candidate": name} if name else dict(row) for row in rows)


def gather_history(result: Result) -> list[dict[str, Any]]:
    return [row for learner in result.learners for row in _named(learner, learner.loop.history)]


def _check_shares(problem: Problem, result: Result, context: Context) -> dict[str, Any]:
    """The report's `shares`, and its `warnings`, which gain one if the finished model has collapsed."""
    seed_torch(problem.job.device, problem.job.seed, "monitor")
    monitor, task, first = Monitor(context), problem.task, result.learners[0].loop if result.learners else None
    watched = [problem.examples[monitor.role][index] for index in monitor.example_indices]
    predicted = monitor.shares(torch.from_numpy(result.predictor.probabilities(watched)))
    warnings = list(first.warnings) if first else []
    if collapse := monitor.diagnose([*(first.history if first else ()), predicted]):
        remedy = "more steps, a lower learning rate or a few target labels" if first else "more labels"
        warnings.append(f"The trained model {collapse}. Check it before you rely on it; {remedy} may help.")
        warn(warnings[-1])
    labelled = [role for role in ("source", "shots") if role in context.rows]
    columns = {role: problem.tagset.group_shares(context.tags(role)).tolist() for role in labelled}
    if problem.prior:
        columns["target_prior"] = list(problem.prior)
    if monitor.role in ("target", "shots"):
        columns["predicted"] = list(predicted.values())
    return {"warnings": warnings, "shares": {name: task.by_label(shares) for name, shares in columns.items()}}


def _describe_choice(problem: Problem, result: Result) -> dict[str, Any]:
    if not (choice := result.choice):
        return {}
    verdict = {**choice.verdict, "notes": [*choice.verdict["notes"], *result.notes]}
    if kept_baseline(problem, result):
        verdict["kept"] = True
    if encoder := result.encoder_choice:
        verdict |= {"encoder": encoder, "notes": [encoder_note(encoder, problem.metric.title), *verdict["notes"]]}
    parts = {"verdict": verdict}
    if result.machine_labels:
        parts["machine_labels"] = result.machine_labels
    if held_out := choice.held_out:
        task, shots = problem.task, held_out.examples
        predictions = held_out.calibrated(result.predictor.calibration, task).decode(task)
        where = f"{len(shots)} shots, each predicted by a copy of the model that had not trained on it"
        parts["target"] = diagnose(
            scoring_for(task), shots, predictions, held_out.weights, measured_on=where, labels=task.labels
        )
    return {**parts, "candidates": choice.candidates}


def build_report(problem: Problem, result: Result, context: Context) -> tuple[dict[str, Any], dict[str, str]]:
    """report.json, and the other files by name."""
    examples, seed, files = problem.examples, problem.job.seed, {}
    report = _describe_choice(problem, result) | _check_shares(problem, result, context)
    report["stages"] = [row for learner in result.learners for row in _named(learner, learner.loop.stages)]
    report["source_dev"] = score_on_source(problem, result.predictor)
    if result.choice and result.choice.out_of_fold:
        write_jsonl(result.choice.out_of_fold, lines := io.StringIO())
        files[OUT_OF_FOLD] = lines.getvalue()
    if "source" in examples and (target := [*examples.get("target", ()), *examples.get("shots", ())]):
        report["domains"] = compare_domains(examples["source"], target, seed)
    sources, weights = explain_sources(problem, result)
    if weights:
        files[WEIGHTS_TABLE] = weights
    if problem.job.settings.explain:
        files[TEXTS] = keep_texts(examples, seed)
    return report | sources, files
