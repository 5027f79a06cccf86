"""Prodigy's `db-out`. Whatever a row suggests holds only if its `answer` is accept."""

from collections.abc import Mapping
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.columns import chosen_label
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, keys_of, may_hold_labels, objects, wants_spans, with_field
from acclimate._data.tools.spans import holds_spans

_ANSWERS = ("accept", "reject", "ignore")


def recognises(fields: Fields, request: Request) -> bool:
    if "_task_hash" in fields:
        return True
    if "text" not in fields:
        return False
    answer = fields.get("answer")
    if isinstance(answer, str) and answer in _ANSWERS and request.label_column != "answer":
        return any(key in fields for key in ("label", "accept", "spans"))
    return holds_spans(fields.get("spans")) and may_hold_labels("spans", fields, request)


def _holds(fields: Mapping[str, Any]) -> bool:
    return fields.get("answer") in (None, "accept")


def read(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(records)
    keys = keys_of(records)
    chosen = chosen_label(keys, request, name)
    classes = [key for key in ([chosen] if chosen else ["accept", "label"]) if key in keys and key != "spans"]
    spans = ["spans"] if "spans" in keys and chosen in (None, "spans") else []

    def accepted(record: Record) -> bool:
        return "answer" not in keys or chosen == "answer" or record.fields.get("answer") == "accept"

    def marked(record: Record) -> Any:
        found = objects(record.fields.get("spans"), record.place)
        return list(filter(_holds, found)) if accepted(record) else None

    def ticked(record: Record) -> Any:
        # A set of annotations may mix yes-or-no questions with choices.
        values = (unpacked(record.fields.get(key)) for key in classes)
        return next((value for value in values if value not in (None, "")), None) if accepted(record) else None

    if wants_spans(classes, spans, request, name):
        return Export(with_field(records, "spans", marked), spans="spans") if spans else Export(records)
    return Export(with_field(records, classes[0], ticked), label=classes[0]) if classes else Export(records)
