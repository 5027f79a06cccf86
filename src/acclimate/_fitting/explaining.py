"""What the report says of each source, and of the source rows that pull toward the target or away from it."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from acclimate._data.guard import guard
from acclimate._fitting.plan import Result
from acclimate._fitting.problem import Problem
from acclimate._fitting.sources import Appraisal, Appraiser, build_appraiser
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import sample

_SAMPLE = 512
_READ_FOR_WORTH = 800  # Source examples, where no row is to be explained.
_EXTREMES_SHOWN, _SUSPECTS_SHOWN = 5, 10
_LONGEST_QUOTE = 400
_DIRECTIONS = {
    "shots": "Alignment says how far an example pulls a linear head the way the shots and the other source rows do.",
    "target": "Alignment says how far an example pulls a linear head the way the other source rows, and the model's "
    "own predictions for the target, do.",
}


def _appraise(problem: Problem, result: Result) -> Appraisal:
    """Without shots, the model's predictions stand in for them."""
    examples, member = problem.examples, max(result.predictor.members, key=lambda item: item.encoder.frozen)
    if result.source_read and member.encoder.cache:
        appraiser = Appraiser(problem, member.encoder, result.source_read)
    else:
        appraiser = build_appraiser(problem, member.encoder, None if problem.job.settings.explain else _READ_FOR_WORTH)
    role = next(role for role in ("shots", "target", "source-dev", "source") if role in examples)
    some, tags = sample(examples[role], _SAMPLE, problem.job.seed, "appraise"), None
    if role == "target":
        tags = problem.tagset.best_tags(torch.from_numpy(problem.task.to_logits(result.predictor.probabilities(some))))
    return Appraisal(appraiser, appraiser.weigh(some, tags), role)


def _describe_sources(problem: Problem, appraisal: Appraisal) -> list[dict[str, Any]]:
    inputs = problem.inputs
    sizes = Counter(map(inputs.source_of, inputs.examples["source"]))
    return [
        {
            "name": source.name,
            **finding._asdict(),
            "weight": 1.0 if appraisal.weights is None else finding.weight,
            "examples": sizes[at],
            "measured_on": appraisal.measured_on,
        }
        for at, (source, finding) in enumerate(zip(inputs.sources, appraisal.trust.findings, strict=False))
    ]


def _mean_weights(problem: Problem, result: Result) -> list[float]:
    """For each example of the source as it was given: 0 if it was held out, and 1 if nothing weighed it."""
    trained, weighed = problem.examples["source"], (learner.loop.source_weights for learner in result.kept)
    weights = next((found.tolist() for found in weighed if found is not None), [1.0] * len(trained))
    if result.appraisal and result.appraisal.weights:
        pairs = zip(result.appraisal.weights, weights, strict=False)
        weights = [first * then if first else 0.0 for first, then in pairs]  # One never drawn has NaN.
    by_identity = {id(example): weight for example, weight in zip(trained, weights, strict=False)}
    return [by_identity.get(id(example), 0.0) for example in problem.inputs.examples["source"]]


def _label(example: Example) -> str:
    return example.label or ", ".join(count_labels([example]))


def quote(example: Example) -> dict[str, Any]:
    return {
        "row": example.row,
        "text": example.text[:_LONGEST_QUOTE],
        "text_pair": example.text_pair and example.text_pair[:_LONGEST_QUOTE],
        "label": _label(example),
    }


def _weights_table(source: Sequence[Example], weights: Sequence[float], alignments: Sequence[float]) -> str:
    """weights.csv. It holds no text: its rows line up with the input's."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["domain", "row", "line", "id", "label", "weight", "alignment"])
    for example, weight, alignment in zip(source, weights, alignments, strict=True):
        name = guard(example.id) if isinstance(example.id, str) else example.id
        numbers = ["" if math.isnan(value) else f"{value:.6g}" for value in (weight, alignment)]
        writer.writerow([example.domain, example.row, example.line, name, guard(_label(example)), *numbers])
    return text.getvalue()


def _extremes(source: Sequence[Example], weights: Sequence[float], alignments: Sequence[float]) -> dict[str, Any]:
    """The examples that were trained on with the highest and the lowest alignment."""
    ranked = sorted((at for at, weight in enumerate(weights) if weight != 0), key=alignments.__getitem__)

    def show(order: Sequence[int], sign: int) -> Iterator[dict[str, Any]]:
        for at in (at for at in order[:_EXTREMES_SHOWN] if sign * alignments[at] > 0):
            weight = None if math.isnan(weights[at]) else weights[at]
            yield quote(source[at]) | {"alignment": alignments[at], "weight": weight}

    return {"helped": list(show(ranked[::-1], 1)), "hurt": list(show(ranked, -1))}


def _mislabelled(problem: Problem, appraisal: Appraisal, alignments: Sequence[float]) -> list[dict[str, Any]]:
    """The rows that pull hardest the other way. Those of an inverted source would only say that again."""
    inputs, findings = problem.inputs, appraisal.trust.findings
    suspects = [
        (alignment, example)
        for alignment, example in zip(alignments, inputs.examples["source"], strict=True)
        if alignment < 0 and not findings[inputs.source_of(example)].inverted
    ]
    return [
        {"source": inputs.source_of(example), "line": example.line, **quote(example), "alignment": alignment}
        for alignment, example in sorted(suspects, key=lambda pair: pair[0])[:_SUSPECTS_SHOWN]
    ]


def explain_sources(problem: Problem, result: Result) -> tuple[dict[str, Any], str | None]:
    """Parts of the report, and weights.csv."""
    examples, parts = problem.examples, dict[str, Any]()
    by_row = problem.job.settings.explain and bool({"shots", "target"} & examples.keys())
    by_source = bool(result.appraisal) or len(problem.inputs.sources) > 1
    if "source" not in examples or not (by_row or by_source):
        return parts, None
    appraisal = result.appraisal or _appraise(problem, result)
    if by_source and problem.inputs.sources:
        parts["sources"] = _describe_sources(problem, appraisal)
    if not by_row:
        return parts, None
    source, weights = problem.inputs.examples["source"], _mean_weights(problem, result)
    unread = (
        set()
        if result.kept or not result.source_read
        else {*map(id, examples["source"])} - {*map(id, result.source_read)}
    )
    read = [example for example in source if id(example) not in unread]
    found = dict(zip(map(id, read), appraisal.appraiser.alignments(appraisal.trust, read), strict=True))
    alignments = [found.get(id(example), math.nan) for example in source]
    weights = [0.0 if id(example) in unread else weight for example, weight in zip(source, weights, strict=True)]
    if by_source:
        parts["mislabelled"] = _mislabelled(problem, appraisal, alignments)
    parts["influence"] = _extremes(source, weights, alignments) | {"direction": _DIRECTIONS[appraisal.measured_on]}
    return parts, _weights_table(source, weights, alignments)
