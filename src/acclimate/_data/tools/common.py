"""What a tool's module gives, and the steps that several share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from acclimate._data.cells import unpacked
from acclimate._data.columns import has_usual_label
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._errors import InputError, warn


class Export(NamedTuple):
    """A tool's records as flat rows, and the keys that hold what annotators decided. Other columns are detected."""

    rows: Records
    label: str | None = None  # Holds a label or a list of them.
    spans: str | None = None  # Holds what `spans.parse_spans` reads.
    text: str | None = None


class Tool(NamedTuple):
    name: str
    recognises: Callable[[Fields, Request], bool]  # One record that does so speaks for its file.
    read: Callable[[Records, Request, str], Export]  # The last argument names the file.


def with_field(records: Records, key: str, value: Callable[[Record], Any]) -> Records:
    return lambda: (record._replace(fields={**record.fields, key: value(record)}) for record in records())


def keys_of(records: Records) -> list[str]:
    return list(dict.fromkeys(key for record in records() for key in record.fields))


def objects(value: Any, place: str) -> list[Mapping[str, Any]]:
    """A field that must be a list of objects, or absent."""
    found = unpacked(value) or []
    if not isinstance(found, list) or not all(isinstance(item, Mapping) for item in found):
        raise InputError(f"{place}: expected a list of objects, found {found!r:.60}. Export the data again.")
    return found


def may_hold_labels(key: str, fields: Fields, request: Request) -> bool:
    """A key such as `entities` may be a mere extra beside a usual label, which then wins."""
    if request.label_column is not None:
        return request.label_column == key
    return "events" not in fields if request.task == "events" else not has_usual_label(fields)


def wants_spans(classes: Iterable[str], spans: Iterable[str], request: Request, name: str) -> bool:
    """Which to read, given the keys that hold each. The task decides, and classes win without one."""
    has_classes, has_spans = list(classes), list(spans)
    if request.task is None and has_classes and has_spans:
        warn(f"{name}: read the classes in {has_classes[0]!r}. For the spans in {has_spans[0]!r}, pass --task events.")
    return request.task == "events" or (request.task is None and bool(has_spans) and not has_classes)
