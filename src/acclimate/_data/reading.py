"""Examples from a file, a folder or Python objects."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from acclimate._data.examples import Example, count_labels
from acclimate._data.formats.detection import open_path
from acclimate._data.formats.frames import open_python
from acclimate._data.options import ReadOptions, Request
from acclimate._data.parts import Entry
from acclimate._data.values import parse_label
from acclimate._errors import InputError, warn

Data: TypeAlias = str | os.PathLike[str] | Iterable[str | tuple[str, str] | Mapping[str, Any]]
_MOST_LABELS_SHOWN = 12
_DROPPED = "having a class that the label map drops"


def describe(data: Data, role: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else f"the {role}"


def _relabel(example: Example, label_map: Mapping[str, str]) -> Example | None:
    """Apply the label map. A dropped class takes its examples with it; a dropped event type only its triggers."""
    if not label_map:
        return example
    if example.events is not None:
        renamed = {trigger._replace(type=label_map.get(trigger.type, trigger.type)) for trigger in example.events}
        return replace(example, events=tuple(sorted(trigger for trigger in renamed if trigger.type)))
    if example.label is None:
        return example
    label = label_map.get(example.label, example.label)
    return replace(example, label=label) if label else None


class Reader:
    """One input, opened: its format and columns are known, and its rows can be gone through any number of times."""

    def __init__(
        self,
        data: Data,
        options: ReadOptions,
        *,
        role: str = "data",
        labels: bool = True,
        documents: bool = False,
        known_labels: Collection[str] = (),
    ) -> None:
        self.name = describe(data, role)
        self._role = role
        self._request = Request(**vars(options), labels=labels, documents=documents, known_labels=known_labels)
        if isinstance(data, str | os.PathLike):
            self.parts = open_path(Path(data), self._request)
        else:
            self.parts = [open_python(data, self._request, self.name)]
        if len({part.columns.pair is None for part in self.parts if part.columns}) > 1:
            raise InputError(f"Some files in {self.name} hold pairs and some single texts. Pass --task, or part them.")
        self._rows = 0
        self._skipped: Counter[str] = Counter()

    @property
    def names(self) -> list[str]:
        """The input's own columns or keys."""
        return list(dict.fromkeys(name for part in self.parts for name in part.names))

    def entries(self) -> Iterator[Entry]:
        """Every row, empty ones too, with only a few in memory at a time if the format has lines."""
        task = self._request.task
        row = 0
        for part in self.parts:
            for entry in part.entries():
                if part.columns is None and (task == "match" or (task == "classify" and self._request.labels)):
                    raise InputError(f"{entry.place}: {part.format} is for the task 'events', not {task!r}.")
                yield entry._replace(example=replace(entry.example, row=row))
                row += 1

    def examples(self, *, labelled: bool = False, keep_empty: bool = False) -> list[Example]:
        """The rows that have text, and a label if `labelled`. The others are counted in a warning."""
        label_map = {
            parse_label(old, self.name) or "": parse_label(new, self.name) or ""
            for old, new in self._request.label_map.items()
        }
        examples, discontinuous = [], 0
        first_skipped: dict[str, str] = {}
        self._skipped.clear()
        for entry in self.entries():
            example = _relabel(entry.example, label_map)
            skip = None if keep_empty else entry.skip or ("having no text" if entry.example.empty else None)
            discontinuous += entry.discontinuous
            if skip or example is None or (labelled and not example.labelled):
                skip = skip or (_DROPPED if example is None else "having no label")
                self._skipped[skip] += 1
                first_skipped.setdefault(skip, entry.place)
            else:
                examples.append(example)
        self._rows = len(examples) + self._skipped.total()
        if not examples and (self._rows or not keep_empty):
            raise self._nothing_found()
        for skip, place in first_skipped.items():
            if skip != _DROPPED:
                warn(f"Skipped {self._skipped[skip]} of {self._rows} rows for {skip}, the first at {place}.")
        if discontinuous:
            warn(f"{discontinuous} triggers in {self.name} are discontinuous. Each counts as one span, gaps included.")
        return examples

    def _nothing_found(self) -> InputError:
        if "having no label" in self._skipped:
            events = self._request.task == "events"
            remedy = "Give each row an 'events' list" if events else "Name the column with --label-column"
            return InputError(f"Found no labels in {self.name}, and the {self._role} must be labelled. {remedy}.")
        if self._rows:
            return InputError(f"Found no examples in {self.name}: every row is empty or dropped by the label map.")
        return InputError(f"Found no examples in {self.name}: it is empty. Check the path, or export the data again.")

    def summary(self, examples: list[Example]) -> str:
        """One line on what `examples()` read."""

        def distinct(values: Iterable[object]) -> str:
            return " or ".join(dict.fromkeys(str(value) for value in values if value))

        counts = [f"{label} {count:,}" for label, count in count_labels(examples).items()]
        more = f" and {len(counts) - _MOST_LABELS_SHOWN} more" if len(counts) > _MOST_LABELS_SHOWN else ""
        columns = distinct(part.columns for part in self.parts if part.names)
        reasons = ", ".join(f"{count:,} for {skip}" for skip, count in self._skipped.items())
        facts = [
            distinct(part.format for part in self.parts) + f", {len(self.parts):,} files" * (len(self.parts) > 1),
            distinct(part.file.encoding for part in self.parts if part.file),
            columns and f"columns {columns}",
            f"{self._rows:,} rows",
            f"labels {', '.join(counts[:_MOST_LABELS_SHOWN])}{more}" if counts else "",
            f"skipped {reasons}" if reasons else "0 skipped",
        ]
        named = f" {self.name}" if any(part.file for part in self.parts) else ""
        return f"{self._role}{named}: {'; '.join(filter(None, facts))}"


def read_examples(
    data: Data, options: ReadOptions, *, role: str = "data", labels: bool = True, keep_empty: bool = False
) -> list[Example]:
    """Read `data` whole. With `labels=False` its label fields are not even parsed."""
    reader = Reader(data, options, role=role, labels=labels)
    return reader.examples(keep_empty=keep_empty)


def read_labelled(data: Data, options: ReadOptions, *, role: str, known_labels: Collection[str] = ()) -> list[Example]:
    """Read examples that must have labels. Unlabelled rows among them are left out with a warning."""
    return Reader(data, options, role=role, known_labels=known_labels).examples(labelled=True)
