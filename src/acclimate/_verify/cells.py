"""The forms of the `label` column: a class, a set of labels, or spans. An empty cell is not yet labelled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from acclimate._data.labels import NONE, relabel
from acclimate._data.tools.verify_sheet import SPAN_ADVICE, cell_value, read_class, read_set, read_spans
from acclimate._errors import InputError, listed
from acclimate._runtime.examples import Example, count_labels

__all__ = ["FORMS", "NONE"]
_MOST_SHOWN = 12


def _with_class(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    return replace(example, label=read_class(str(value) if value and isinstance(value, list) else value, labels, place))


def _with_set(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    return replace(example, labels=tuple(read_set(value, labels, place)))


def _with_spans(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    return replace(example, events=tuple(read_spans(value, example.text, labels, place)))


class Form(NamedTuple):
    """How one kind of label is written."""

    parse: Callable[[Any, Example, Sequence[str], str], Example]
    advice: str

    def instructions(self, labels: Sequence[str]) -> str:
        return f"Write {self.advice}. The labels are {listed(labels, _MOST_SHOWN)}."

    def read(
        self,
        cell: Any,
        example: Example,
        labels: Sequence[str],
        place: str,
        renames: Mapping[str, str] = MappingProxyType({}),
    ) -> Example | None:
        """The example with the cell's labels, or None if it has none. The model's own labels are never renamed."""
        renames = {old: new for old, new in renames.items() if old not in labels}
        if (value := cell_value(cell, labels)) is None:
            return None
        example = relabel(self.parse(value, example, [*labels, *renames], place), renames)
        if example.label != NONE and (unknown := [label for label in count_labels([example]) if label not in labels]):
            raise InputError(f"{place}: the model has no label {unknown[0]!r:.80}. Its labels are {listed(labels)}.")
        return example if example.labelled else None


FORMS = {  # By a task's `field`.
    "label": Form(_with_class, "one label for each text"),
    "labels": Form(_with_set, f"each text's labels with ; between them, or {NONE} if it has no label"),
    "events": Form(_with_spans, SPAN_ADVICE),
}
