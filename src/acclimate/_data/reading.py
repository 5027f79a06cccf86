"""Examples from a file, a folder or Python objects."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

from acclimate._data.columns import stored_name
from acclimate._data.formats.detection import open_path
from acclimate._data.formats.frames import open_python
from acclimate._data.labels import (
    as_label_set,
    as_one_label,
    has_label_sets,
    read_label_field,
    relabel,
    with_marked_labels,
)
from acclimate._data.options import ColumnNames, ReadOptions, Request
from acclimate._data.parts import Entry, Part
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example, count_labels

Data: TypeAlias = str | os.PathLike[str] | Iterable[str | tuple[str, str] | Mapping[str, Any]]
_MOST_LABELS_SHOWN = 12
_NUMBERED = re.compile(r"(column )?\d+")  # The names of columns with no header.
_DROPPED = "having a class that the label map drops"
_NAME_THE_COLUMN = "Name the column with --label-column"


def describe(data: Data, role: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else f"the {role}"


def _refuse_label_sets(examples: Iterable[Example], notes: Iterable[tuple[str, str | None]]) -> None:
    for example, (place, _) in zip(examples, notes, strict=True):
        if example.labels and len(example.labels) > 1:
            raise InputError(
                f"{place}: a text has several labels, {listed(example.labels, most=5)}. This model gives each text "
                "one. Keep one, name another column with --label-column, or fit a new model on such texts."
            )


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
            parts = open_path(Path(data), self._request)
        else:
            parts = [open_python(data, self._request, self.name)]
        self.parts = [with_marked_labels(part, self._request, self._name_of(part)) for part in parts]
        self._on_disk = isinstance(data, str | os.PathLike)
        if len({part.columns.pair is None for part in self.parts if part.columns}) > 1:
            raise InputError(f"Some files in {self.name} hold pairs and some single texts. Pass --task, or part them.")
        if options.task in ("classify", "events") and "text_pair" in self.names and not self._request.choices:
            warn(f"{self.name} has 'text_pair', which was left unread: the task {options.task!r} reads one text.")
        self.labels_found: set[str] = set()  # By `examples`, before the label map.
        self.summary = ""  # One line on what `examples` read.
        self._rows = 0
        self._unread: list[str] = []  # The other columns of files that gave no label.
        self._skipped: Counter[str] = Counter()

    @property
    def names(self) -> list[str]:
        """The input's own columns or keys."""
        return list(dict.fromkeys(name for part in self.parts for name in part.names))

    @property
    def column_names(self) -> list[ColumnNames]:
        """The named columns that were read, to be given to a later input as `ReadOptions.remembered`."""
        found = {}
        for part in self.parts:
            if (columns := part.columns) and all(n in part.names and not _NUMBERED.fullmatch(n) for n in columns.texts):
                read = (*columns.texts, columns.pair, columns.label if columns.label in part.names else None)
                *texts, pair, label = (name and stored_name(name, part.names, self._request) for name in read)
                found[read] = {"text": texts, "pair": pair, "label": label}
        return list(found.values())

    def _name_of(self, part: Part) -> str:
        return part.file.name if part.file else self.name

    def _entries_of(self, part: Part, rows: Iterator[int]) -> Iterator[Entry]:
        task = self._request.task
        for entry in part.entries():
            if part.columns is None and (task == "match" or (task == "classify" and self._request.labels)):
                raise InputError(f"{entry.place}: {part.format} is for the task 'events', not {task!r}.")
            yield entry._replace(example=replace(entry.example, row=next(rows)))

    def entries(self) -> Iterator[Entry]:
        """Every row, empty ones too, with only a few in memory at a time if the format has lines."""
        rows = count()
        return (entry for part in self.parts for entry in self._entries_of(part, rows))

    def _settled(self) -> tuple[list[Example], list[tuple[str, str | None]], int]:
        """Every row with its labels settled, each row's place and reason to skip, and the discontinuous triggers."""
        examples: list[Example] = []
        notes, discontinuous, rows = [], 0, count()
        self._unread.clear()
        for part in self.parts:
            own = []
            for entry in self._entries_of(part, rows):
                own.append(entry.example)
                notes.append((entry.place, entry.skip))
                discontinuous += entry.discontinuous
            if self._request.labels and part.columns:
                if not any(example.labelled for example in own):
                    self._unread += part.columns.unread(part.names)
                own = read_label_field(own, self._request, self._name_of(part), part.columns.label)
            self.labels_found.update(count_labels(own))
            examples += own
        sets = self._request.label_sets or has_label_sets(examples)
        return list(map(as_label_set if sets else as_one_label, examples)), notes, discontinuous

    def examples(self, *, labelled: bool = False) -> list[Example]:
        """The rows that have text, and a label if `labelled`. The others are counted in a warning."""
        rows, notes, discontinuous = self._settled()
        renames = self._request.renames
        if labelled and self._request.label_sets is False:
            _refuse_label_sets(rows, notes)
        examples = []
        first_skipped: dict[str, str] = {}
        self._skipped.clear()
        for row, (place, reason) in zip(rows, notes, strict=True):
            example = relabel(row, renames)
            dropped = row.labelled and not example.labelled  # A class takes its examples with it.
            skip = reason or ("having no text" if row.empty else None)
            if skip or dropped or (labelled and not example.labelled):
                skip = skip or (_DROPPED if dropped else "having no label")
                self._skipped[skip] += 1
                first_skipped.setdefault(skip, place)
            else:
                examples.append(as_label_set(example) if example.labels else example)
        self._rows = len(rows)
        if not examples:
            raise self._nothing_found()
        self._warn_of_losses(first_skipped, discontinuous)
        self.summary = self._summarise(examples)
        return examples

    def _warn_of_losses(self, first_skipped: Mapping[str, str], discontinuous: int) -> None:
        for skip, place in first_skipped.items():
            if skip != _DROPPED:
                warn(f"Skipped {self._skipped[skip]} of {self._rows} rows for {skip}, the first at {place}.")
        if discontinuous:
            warn(f"{discontinuous} spans in {self.name} are discontinuous. Each counts as one, gaps included.")
        if self._unread:
            warn(f"Found no labels beside some or all texts in {self.name}.{self._left_unread()} {_NAME_THE_COLUMN}.")

    def _left_unread(self) -> str:
        return f" Left unread: {listed(dict.fromkeys(self._unread), most=12)}." if self._unread else ""

    def _nothing_found(self) -> InputError:
        events = self._request.task == "events"
        if "having no label" in self._skipped and "pick_weight" in self.names:
            return InputError(
                f"{self.name} holds picks from `acclimate suggest` that nobody has filled in yet. "
                f"Give each row its {'events' if events else 'label'}, or give the export of the labelling tool."
                + self._left_unread()
            )
        if "having no label" in self._skipped:
            remedy = "Give each row an 'events' list" if events else _NAME_THE_COLUMN
            return InputError(
                f"Found no labels in {self.name}, and the {self._role} must be labelled.{self._left_unread()} {remedy}."
            )
        if self._rows:
            return InputError(f"Found no examples in {self.name}: every row is empty or dropped by the label map.")
        return InputError(f"Found no examples in {self.name}: it is empty. Check the path, or export the data again.")

    def _summarise(self, examples: list[Example]) -> str:
        def distinct(values: Iterable[object]) -> str:
            return " or ".join(dict.fromkeys(str(value) for value in values if value))

        counts = [f"{label} {total:,}" for label, total in count_labels(examples).items()]
        more = f" and {len(counts) - _MOST_LABELS_SHOWN} more" if len(counts) > _MOST_LABELS_SHOWN else ""
        columns = distinct(part.columns for part in self.parts if part.names)
        reasons = ", ".join(f"{total:,} for {skip}" for skip, total in self._skipped.items())
        facts = [
            distinct(part.format for part in self.parts) + f", {len(self.parts):,} files" * (len(self.parts) > 1),
            distinct(part.file.encoding for part in self.parts if part.file),
            columns and f"columns {columns}",
            f"{self._rows:,} rows",
            f"labels {', '.join(counts[:_MOST_LABELS_SHOWN])}{more}" if counts else "",
            "several labels a text" if any(example.labels is not None for example in examples) else "",
            f"skipped {reasons}" if reasons else "0 skipped",
        ]
        named = f" {self.name}" if self._on_disk else ""
        return f"{self._role}{named}: {'; '.join(filter(None, facts))}"


def read_examples(data: Data, options: ReadOptions, *, role: str = "data", labels: bool = True) -> list[Example]:
    """Read `data` whole. With `labels=False` its label fields are not even parsed."""
    return Reader(data, options, role=role, labels=labels).examples()


def read_labelled(data: Data, options: ReadOptions, *, role: str, known_labels: Collection[str] = ()) -> list[Example]:
    """Read examples that must have labels. Unlabelled rows among them are left out with a warning."""
    return Reader(data, options, role=role, known_labels=known_labels).examples(labelled=True)
