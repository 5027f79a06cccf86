"""doccano's exports, and the file that it imports. Keys that it does not know pass through it as metadata."""

from collections.abc import Iterator, Mapping
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.columns import chosen_label, usual_label
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, keys_of, may_hold_labels, wants_spans
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import warn
from acclimate._runtime.examples import Prediction

_GUESS = "model_guess"


def _span_keys(fields: Fields, request: Request) -> list[str]:
    if request.label_column is not None:
        keys = [str(request.label_column)]
    else:
        extras = [key for key in ("entities", "annotations") if key in fields and may_hold_labels(key, fields, request)]
        keys = [] if "events" in fields else ["label", "labels", *extras]
    return [key for key in keys if key in fields and holds_spans(fields[key])]


def recognises(fields: Fields, request: Request) -> bool:
    if _GUESS in fields or "annotation_approver" in fields:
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
    export = Export(lambda: _with_metadata(records), text=text)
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
    return export._replace(label=None if label in spans else label)


def to_import(pick: Fields, guess: Prediction) -> dict[str, Any]:
    """doccano does not tell a guess from a checked label, so the guess also travels as metadata."""
    if "events" in guess:
        label: list[Any] = [[event["start"], event["end"], event["type"]] for event in guess["events"]]
    else:
        label = guess["labels"] if "labels" in guess else [guess["label"]]
    return {**pick, "label": label, _GUESS: label}
