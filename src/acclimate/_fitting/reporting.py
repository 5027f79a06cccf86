"""What a model folder says about its run: the history, report.json and the files beside them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from acclimate._data.writing import write_jsonl
from acclimate._export.texts import keep_texts
from acclimate._fitting import influence
from acclimate._fitting.builder import Builder
from acclimate._fitting.confidence import diagnose_on_shots
from acclimate._fitting.plans import Fitted
from acclimate._fitting.sources.appraisal import Appraisal
from acclimate._fitting.sources.findings import appraise, describe_sources, list_mislabelled
from acclimate._inference.ensemble import probabilities
from acclimate._report.domains import compare_domains
from acclimate._seeds import sample
from acclimate._storage.model_folder import OUT_OF_FOLD, TEXTS, WEIGHTS_TABLE
from acclimate._training.learner import Learner

_SAMPLE = 256
_DIRECTIONS = {
    "shots": "Alignment says how far an example pulls the model the way the shots do.",
    "target": "Alignment says how far an example pulls the model the way its own predictions for the target do.",
}


def _named(learner: Learner, rows: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    name = learner.loop.branch_name
    return ({**row, "candidate": name} if name else dict(row) for row in rows)


def gather_history(fitted: Fitted) -> list[dict[str, Any]]:
    return [row for learner in fitted.learners for row in _named(learner, learner.loop.history)]


def _last_measurements(builder: Builder, fitted: Fitted) -> dict[str, float]:
    """The finished model's scores on the source and its predicted shares, named as in the history."""
    base = fitted.learners[0]
    last = base.loop.history[-1] if base.loop.history else {}
    if not fitted.changed and "predicted_share_0" in last:  # A shared stage that a branch ran was not watched.
        return last
    monitor = base.loop.monitor
    watched = [builder.examples[monitor.role][index] for index in monitor.example_indices]
    shares = base.member.task.won_shares(torch.cat(probabilities(fitted.members, watched)[0]))
    scores = {f"source_dev_{name}": value for name, value in builder.score_on_source(fitted.members).items()}
    return scores | {f"predicted_share_{group}": share for group, share in enumerate(shares.tolist())}


def _class_shares(base: Learner, last: Mapping[str, float]) -> dict[str, dict[str, float]]:
    context, task = base.context, base.context.task
    labelled = [role for role in ("source", "shots") if role in context.rows]
    columns = {role: task.group_shares(context.rows[role]).tolist() for role in labelled}
    if context.target_prior:
        columns["target_prior"] = list(context.target_prior)
    if base.loop.monitor.role in ("target", "shots"):
        columns["predicted"] = [last[f"predicted_share_{group}"] for group in range(task.group_count)]
    return {name: task.by_label(shares) for name, shares in columns.items()}


def _mean_weights(builder: Builder, fitted: Fitted) -> list[float]:
    """For each example of the source as it was given: 0 if it was held out, and 1 if no stage weighed it."""
    trained, weighed = builder.examples["source"], (learner.loop.source_weights for learner in fitted.kept)
    source_weights = next((found.tolist() for found in weighed if found is not None), [1.0] * len(trained))
    if fitted.appraisal and fitted.appraisal.weights:
        pairs = zip(fitted.appraisal.weights, source_weights, strict=False)
        source_weights = [first * then if first else 0.0 for first, then in pairs]  # One never drawn has NaN.
    by_identity = {id(example): weight for example, weight in zip(trained, source_weights, strict=False)}
    return [by_identity.get(id(example), 0.0) for example in builder.inputs.examples["source"]]


def _align(builder: Builder, fitted: Fitted, role: str) -> list[float]:
    source, seed = builder.inputs.examples["source"], builder.job.seed
    member = max(fitted.members, key=lambda member: (member.network.shape.tuning != "frozen", member.weight))
    direction = influence.target_direction(member, sample(builder.examples[role], _SAMPLE, seed, "explain"))
    return influence.align_source(member, source, sample(source, _SAMPLE, seed, "explain"), direction).tolist()


def _explain(builder: Builder, fitted: Fitted, role: str, appraisal: Appraisal | None) -> tuple[dict[str, Any], str]:
    """Parts of the report, and weights.csv."""
    source, weights, parts = builder.inputs.examples["source"], _mean_weights(builder, fitted), dict[str, Any]()
    if appraisal:
        alignments = appraisal.appraiser.alignments(appraisal.trust, source)
        parts["mislabelled"] = list_mislabelled(builder, appraisal, alignments)
    else:
        alignments = _align(builder, fitted, role)
    parts["influence"] = influence.extremes(source, weights, alignments) | {"direction": _DIRECTIONS[role]}
    return parts, influence.weights_table(source, weights, alignments)


def build_report(builder: Builder, fitted: Fitted, *, explain: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """report.json, and the other files by name."""
    examples, base, files = builder.examples, fitted.learners[0], {}
    last = _last_measurements(builder, fitted)
    base.loop.warn_of_collapse([last])
    report: dict[str, Any] = {
        "stages": [row for learner in fitted.learners for row in _named(learner, learner.loop.stages)],
        "source_dev": {name.removeprefix("source_dev_"): last[name] for name in last if name.startswith("source_dev_")},
        "warnings": base.loop.warnings,
        "shares": _class_shares(base, last),
    }
    if choice := fitted.choice:
        report = {"verdict": choice.verdict, "candidates": choice.candidates} | diagnose_on_shots(fitted) | report
        if choice.out_of_fold:
            write_jsonl(choice.out_of_fold, lines := io.StringIO())
            files[OUT_OF_FOLD] = lines.getvalue()
    appraisal = appraise(builder, fitted, explain=explain)
    if appraisal and builder.inputs.sources:
        report["sources"] = describe_sources(builder, appraisal)
    if "source" in examples and (target := [*examples.get("target", ()), *examples.get("shots", ())]):
        report["domains"] = compare_domains(examples["source"], target, builder.job.seed)
        if explain:
            role = "shots" if "shots" in examples else "target"
            parts, files[WEIGHTS_TABLE] = _explain(builder, fitted, role, appraisal)
            report |= parts
    if explain:
        files[TEXTS] = keep_texts(examples, builder.job.seed)
    return report, files
