"""The metric that --metric names, for the labels of one task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from acclimate._data.values import parse_label
from acclimate._errors import InputError, listed
from acclimate._evaluation.metrics import ONE_CLASS, Metric, formula_of
from acclimate._evaluation.scoring import Scoring


def count_by_class(metric: Metric, scoring: Scoring, classes: Sequence[str]) -> Metric:
    return replace(metric, count=partial(scoring.count_classes, classes), classes=tuple(classes))


def choose_metric(name: object, scoring: Scoring, labels: Sequence[str]) -> Metric:
    """The task's own, if `name` is None."""
    if name in (None, scoring.metric.name):
        return scoring.metric
    if isinstance(name, str) and name.startswith(ONE_CLASS):
        if (label := parse_label(name.removeprefix(ONE_CLASS), "--metric") or "") not in labels:
            raise InputError(f"--metric {name} names no label of this data. The labels are {listed(labels)}.")
        return count_by_class(formula_of(f"{ONE_CLASS}{label}"), scoring, [label])
    if name not in (offered := scoring.metric_names):
        raise InputError(f"For this data --metric takes {listed([*offered, f'{ONE_CLASS}LABEL'])}, not {name!r}.")
    if name == "f1":  # With one label for each example, micro F1 is accuracy.
        return replace(formula_of(name), count=scoring.metric.count)
    return count_by_class(formula_of(name), scoring, labels)
