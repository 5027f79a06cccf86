"""spaCy's training data: `cats` and `entities`, beside the text or paired with it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, may_hold_labels, negative, wants_spans, with_field
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import InputError, warn

_SPAN_KEYS = ("entities", "ents")
_DOCCANO_KEYS = ("relations", "Comments")


def unpaired(value: Any) -> Any:
    """`[text, {"entities": ...}]` as one object. Anything else stays as it is."""
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict):
        return {"text": value[0], **value[1]}
    return value


def _holds_cats(value: Any) -> bool:
    found = unpacked(value)
    return isinstance(found, Mapping) and bool(found)


def _keys(fields: Fields, request: Request) -> list[str]:
    """Those that hold annotations in this record."""
    found = [key for key in _SPAN_KEYS if key in fields and holds_spans(fields[key])]
    found += ["cats"] if "cats" in fields and _holds_cats(fields["cats"]) else []
    return [key for key in found if may_hold_labels(key, fields, request)]


def recognises(fields: Fields, request: Request) -> bool:
    return bool(_keys(fields, request)) and not any(key in fields for key in _DOCCANO_KEYS)


def _cats(record: Record) -> Mapping[str, Any]:
    cats = unpacked(record.fields.get("cats")) or {}
    if not isinstance(cats, Mapping) or not all(isinstance(value, Real | None) for value in cats.values()):
        raise InputError(f"{record.place}: 'cats' must give each label a number, true or false, found {cats!r:.60}.")
    return cats


def _true_cats(record: Record, no: str | None) -> list[str] | None:
    known = {label: value for label, value in _cats(record).items() if value is not None}
    return ([label for label, value in known.items() if value >= 0.5] or ([no] if no else [])) if known else None


def read(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(records)
    keys = {key for record in records() for key in _keys(record.fields, request)}
    spans = [key for key in _SPAN_KEYS if key in keys]
    if wants_spans(keys & {"cats"}, spans, request, name):
        return Export(records, spans=next(iter(spans), None))
    if "cats" not in keys:
        return Export(records)
    if soft := next((row for row in records() if not set(_cats(row).values()) <= {0, 1, None}), None):
        warn(f"{soft.place}: 'cats' holds scores between 0 and 1. A label counts from 0.5.")
    asked = {str(label) for record in records() for label in _cats(record)}
    no = negative(min(asked), request) if len(asked) == 1 else None
    return Export(with_field(records, "cats", lambda record: _true_cats(record, no)), label="cats")
