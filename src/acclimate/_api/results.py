"""The dicts that a `Model` returns. Every score is a fraction of 1."""

from typing import Any, Literal, NotRequired, TypedDict

from acclimate._runtime.examples import PredictedEvent


class Verdict(TypedDict):
    """Whether adapting helped. docs/files.md describes each key."""

    outcome: Literal["helped", "hurt", "unclear", "unverified"]
    chosen: str
    summary: str
    notes: list[str]
    metric: NotRequired[str]
    gain: NotRequired[float | None]
    interval: NotRequired[list[float] | None]
    score: NotRequired[float]
    score_interval: NotRequired[list[float]]
    level: NotRequired[float]
    shots: NotRequired[int]
    evidence: NotRequired[str]
    labelled: NotRequired[int]
    old_classes: NotRequired[dict[str, Any]]
    all_rounds: NotRequired[dict[str, Any]]
    encoder: NotRequired[dict[str, Any]]
    signals: NotRequired[dict[str, float]]


class Check(TypedDict):
    """Whether a batch is like the text that the model was made for. docs/serving.md describes each key."""

    outcome: Literal["same", "drifted"]
    unfamiliar_share: float
    summary: str
    texts: int
    signals: dict[str, dict[str, float]]
    shares: dict[str, dict[str, float]]
    histogram: list[float]
    strangest: list[dict[str, Any]]
    verdict: NotRequired[Verdict]  # In its report, once its verify.csv is labelled.


class Report(TypedDict, total=False):
    """report.json. Which parts it has depends on the run, and `influence` and `mislabelled` need its records."""

    verdict: Verdict
    fit_verdict: Verdict | None
    candidates: list[dict[str, Any]]
    target: dict[str, Any]
    source_dev: dict[str, float]
    confidence: dict[str, Any]
    verify: dict[str, Any]
    data: dict[str, dict[str, Any]]
    stages: list[dict[str, Any]]
    warnings: list[str]
    shares: dict[str, dict[str, float]]
    domains: dict[str, Any]
    sources: list[dict[str, Any]]
    influence: dict[str, Any]
    mislabelled: list[dict[str, Any]]
    check: Check


class Evaluation(TypedDict):
    """Classes have `accuracy` and `macro_f1`. Spans and label sets have micro `precision`, `recall` and `f1`."""

    examples: int
    interval: list[float]  # 95%, of the accuracy or F1.
    per_class: dict[str, dict[str, float]]
    accuracy: NotRequired[float]
    macro_f1: NotRequired[float]
    precision: NotRequired[float]
    recall: NotRequired[float]
    f1: NotRequired[float]
    identification: NotRequired[dict[str, float]]  # For spans: the same three, whatever a span's type.
    groups: NotRequired[int]
    trained_on: NotRequired[int]  # Rows whose text a model has learned. They are scored only if there are no others.
    weighted: NotRequired[bool]  # Rates count each row by its `pick_weight`.
    errors: NotRequired[list[dict[str, Any]]]  # Only if asked for.
    confusion: NotRequired[dict[str, Any]]
    against: NotRequired[dict[str, Any]]  # The other model's `score`, and the `difference`, `interval` and `p_value`.


class Suggestion(TypedDict):
    """An example to label. The model's own field, one of `label`, `labels` and `events`, is there and is None."""

    text: str
    pick_weight: float
    id: NotRequired[str | int]
    doc_id: NotRequired[str | int]
    domain: NotRequired[str]
    text_pair: NotRequired[str]
    label: NotRequired[str | None]
    labels: NotRequired[list[str] | None]
    events: NotRequired[list[PredictedEvent] | None]
