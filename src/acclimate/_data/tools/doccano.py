"""doccano's exports, and the file that it imports. Keys that it does not know pass through it as metadata."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.columns import chosen_label, usual_label
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, keys_of, may_hold_labels, wants_spans, with_field
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import warn
from acclimate._runtime.examples import Prediction

_GUESS = "model_guess"
_JOINT = re.compile(r"#(?=[^#\d])")  # Between two labels in CSV. C# and Tier#1 are one.


def _span_keys(fields: Fields, request: Request) -> list[str]:
    if request.label_column is not None:
        keys = [str(request.label_column)]
    else:
        extras = [key for key in ("entities", "annotations") if key in fields and may_hold_labels(key, fields, request)]
        keys = [] if "events" in fields else ["label", "labels", *extras]
    return [key for key in keys if key in fields and holds_spans(fields[key])]


def _is_table_row(fields: Fields) -> bool:
    return "Comments" in fields and (keys := list(fields))[:2] == ["id", "text"] and keys[-2:] == ["label", "Comments"]


def recognises(fields: Fields, request: Request) -> bool:
    if _GUESS in fields or "annotation_approver" in fields or _is_table_row(fields):
        return True
    if "Comments" in fields and isinstance(unpacked(fields["Comments"]), list):
        return "events" not in fields and any(key in fields for key in ("label", "cats", "entities"))
    return bool(_span_keys(fields, request))


def _with_metadata(records: Records) -> Iterator[Record]:
    """Early versions keep the metadata under `meta`."""
    for record in records():
        meta = record.fields.get("meta")
        yield record._replace(fields={**meta, **record.fields}) if isinstance(meta, Mapping) else record


def _is_guess(fields: Fields) -> bool:
    label = unpacked(fields.get("label"))
    return _GUESS in fields and unpacked(fields[_GUESS]) == ([label] if isinstance(label, str) else label)


def read(records: Records, request: Request, name: str) -> Export:
    keys = keys_of(records)
    text = "data" if "data" in keys and "text" not in keys and request.text_column is None else None
    export = Export(lambda: _with_metadata(records), text=text, utf16=True)
    if not request.labels:
        return export
    if all(_is_guess(record.fields) for record in export.rows()):
        warn(f"{name}: every label is still the model's own guess. Have them checked in doccano, and give its export.")
    spans = list(dict.fromkeys(key for record in records() for key in _span_keys(record.fields, request)))
    label = chosen_label(keys, request, name) or usual_label(keys, name) or ("cats" if "cats" in keys else None)
    if wants_spans([label] if label and label not in spans else [], spans, request, name):
        # With no span anywhere, empty lists still say that the texts have none.
        empty = label and not any(unpacked(record.fields.get(label)) for record in records())
        return export._replace(spans=next(iter(spans), label if empty else None))
    if label is None or label in spans:
        return export

    def split(record: Record) -> Any:
        cell = unpacked(record.fields.get(label))
        whole = not isinstance(cell, str) or cell in request.known_labels or cell in request.label_map
        return cell if whole or not _JOINT.search(cell) else _JOINT.split(cell)

    return export._replace(rows=with_field(export.rows, label, split), label=label)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def to_import(pick: Fields, guess: Prediction) -> dict[str, Any]:
    """doccano does not tell a guess from a checked label, so the guess also travels as metadata."""
    if "events" in guess:
        text, events = guess["text"], guess["events"]
        label: list[Any] = [[_units(text[: at["start"]]), _units(text[: at["end"]]), at["type"]] for at in events]
    else:
        label = guess["labels"] if "labels" in guess else [guess["label"]]
    return {**pick, "label": label, _GUESS: label}
