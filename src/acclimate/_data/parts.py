"""What every format's reader returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from acclimate._data.cells import unpacked
from acclimate._data.columns import Columns
from acclimate._data.files import File
from acclimate._data.options import Request
from acclimate._data.values import parse_events, parse_id, parse_label, parse_pick_weight, parse_text
from acclimate._errors import InputError
from acclimate._runtime.examples import Example

Fields = Mapping[str, Any]


class Record(NamedTuple):
    """A row or an object, before anything is made of it."""

    fields: Fields
    place: str
    line: int | None = None
    running: bool = False


Records = Callable[[], Iterator[Record]]


class Entry(NamedTuple):
    """An example, with what it was made from."""

    example: Example
    place: str
    fields: Mapping[str, Any] = MappingProxyType({})  # Every cell or key of its row.
    skip: str | None = None  # Why this row is no example, worded to follow "skipped for".
    running: bool = False  # Plain text, which nobody has cut into sentences.
    discontinuous: int = 0  # Triggers that were widened over their gaps.


class Part(NamedTuple):
    """One file, or one document's files, opened. `entries` reads it from the start each time."""

    format: str
    entries: Callable[[], Iterator[Entry]]
    file: File | None = None
    columns: Columns | None = None  # None for a format that has none, and holds events or nothing.
    names: Sequence[str] = ()


def parse_labels(value: Any, place: str) -> tuple[str | None, tuple[str, ...] | None]:
    """One label, or a list of them."""
    found = unpacked(value)
    if not isinstance(found, list):
        return parse_label(found, place), None
    labels = tuple(filter(None, (parse_label(item, place) for item in found)))
    if labels.count("O") > 1:
        raise InputError(f"{place}: the labels are tags, one for each token. Give the tokens too, under 'tokens'.")
    return None, labels


def text_of(fields: Fields, columns: Columns, place: str) -> str:
    if isinstance(columns.text, str):
        return parse_text(fields[columns.text], place)
    pieces = (parse_text(fields.get(name), place).strip() for name in columns.texts)
    return parse_text(" ".join(filter(None, pieces)), place)


def parse_fields(fields: Fields, columns: Columns, request: Request, place: str, line: int | None) -> Example:
    for name in (columns.text, columns.pair):
        if isinstance(name, str) and name not in fields:
            raise InputError(f"{place}: has no {name!r}, though other rows do. Add it, or remove the row.")
    text = text_of(fields, columns, place)
    label, labels = parse_labels(fields.get(columns.label), place) if columns.label else (None, None)
    return Example(
        # Trigger offsets count the white space too.
        text=text if columns.events or request.task == "events" else text.strip(),
        text_pair=parse_text(fields[columns.pair], place).strip() if columns.pair else None,
        label=label,
        labels=labels,
        events=parse_events(fields.get(columns.events), text, place) if columns.events else None,
        id=parse_id(fields.get(columns.id), place) if columns.id else None,
        doc_id=parse_id(fields.get(columns.doc_id), place) if columns.doc_id else None,
        line=line,
        pick_weight=parse_pick_weight(fields.get("pick_weight"), place),
    )
