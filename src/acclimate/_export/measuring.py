"""How often a transformers folder agrees with the fitted model, when `pipeline` runs it."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._evaluation.scoring import scoring_for
from acclimate._export.quiet import quietly
from acclimate._runtime.examples import LABEL_THRESHOLD, Example, Prediction, Trigger
from acclimate._runtime.tasks import Task

_BATCH, _FEWEST = 8, 8


def affordable(encoder: NetworkEncoder, examples: Sequence[Example], work: float) -> Sequence[Example]:
    """The first few, which the encoder reads within `work`, in tokens times weights. Long texts would take hours."""
    rows, cost = encoder.preprocessor.rows(examples), encoder.network.cost
    spent = accumulate(cost * sum(window.length for window in row.windows()) for row in rows)
    within = [row.example + 1 for row, total in zip(rows, spent, strict=True) if total <= work]
    return examples[: max([_FEWEST, *within])]


def pipeline_options(task: Task, max_length: int) -> dict[str, Any]:
    """Those of the card's script. A stride reads a long text in overlapping windows."""
    own: dict[str, Any] = {"task": "text-classification", "truncation": True, "top_k": None}
    if task.unit == "word":
        own = {"task": "token-classification", "aggregation_strategy": "first", "stride": max_length // 4}
    return own | {"model_kwargs": {"use_kernels": False}}  # Otherwise, on a GPU, code is downloaded and run.


def _as_prediction(task: Task, found: list[dict[str, Any]]) -> dict[str, Any]:
    if task.unit == "word":
        return {
            "events": [{"start": span["start"], "end": span["end"], "type": span["entity_group"]} for span in found]
        }
    scores = {item["label"]: item["score"] for item in found}
    if task.exclusive:
        return {"label": max(scores, key=scores.__getitem__), "scores": scores}
    return {"labels": [label for label, score in scores.items() if score > LABEL_THRESHOLD], "scores": scores}


def run_pipeline(folder: Path, task: Task, examples: Sequence[Example], /, **options: Any) -> list[Prediction]:
    from transformers import pipeline

    ordered = sorted(examples, key=lambda example: len(example.text) + len(example.text_pair or ""))
    inputs = [
        item.text if item.text_pair is None else {"text": item.text, "text_pair": item.text_pair} for item in ordered
    ]
    with quietly(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Tokenizer does not support real words")
        predict = cast(Any, pipeline)(model=str(folder), trust_remote_code=False, **deepcopy(options))
        found = dict(zip(ordered, predict(inputs, batch_size=_BATCH), strict=True))
    return [cast(Prediction, _as_prediction(task, found[example])) for example in examples]


def as_gold(prediction: Prediction) -> Example:
    events = tuple(Trigger(event["start"], event["end"], event["type"]) for event in prediction.get("events", ()))
    return Example("", label=prediction.get("label"), labels=tuple(prediction.get("labels", ())), events=events)


def agreement_of(task: Task, expected: Sequence[Prediction], found: Sequence[Prediction]) -> float:
    """The task's own score, with one model's predictions as the truth. Two that find nothing agree."""
    metric = scoring_for(task).metric
    totals = metric.counts([as_gold(prediction) for prediction in expected], found).sum(0)
    return float(metric.value(totals)) if totals.any() else 1.0


def expected_cost(expected: Sequence[Prediction], found: Sequence[Prediction]) -> float:
    """The accuracy that is lost by giving the labels `found`, if the `expected` scores are true probabilities."""
    return fmean(
        ours["scores"][ours["label"]] - ours["scores"][theirs["label"]] if ours["label"] and theirs["label"] else 0
        for ours, theirs in zip(expected, found, strict=True)
    )
