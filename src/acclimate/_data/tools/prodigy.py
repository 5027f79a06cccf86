"""Prodigy's `db-out`. Whatever a row suggests holds only if its `answer` is accept."""

from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.columns import chosen_label, usual_label
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools import common
from acclimate._data.tools.common import Export, keys_of, may_hold_labels, objects, wants_spans, with_field
from acclimate._data.tools.spans import holds_spans
from acclimate._data.values import plain
from acclimate._errors import InputError, listed

_ANSWERS = ("accept", "reject", "ignore")


def recognises(fields: Fields, request: Request) -> bool:
    if "_task_hash" in fields:
        return True
    if "text" not in fields:
        return False
    if "answer" in fields and _answer(fields) in _ANSWERS and request.label_column != "answer":
        return any(key in fields for key in ("label", "accept", "spans"))
    return holds_spans(fields.get("spans")) and may_hold_labels("spans", fields, request)


def _answer(fields: Fields) -> str:
    return str(plain(fields.get("answer")) or "").strip().lower()


def _is_accepted(fields: Fields, place: str) -> bool:
    if (answer := _answer(fields)) and answer not in _ANSWERS:
        raise InputError(f"{place}: Prodigy's 'answer' is one of {listed(_ANSWERS)}, not {answer[:40]!r}. Correct it.")
    return answer == "accept"


def read(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(records)
    keys = keys_of(records)
    chosen = chosen_label(keys, request, name)
    wanted = [chosen] if chosen else ["accept", usual_label(keys, name)]
    classes = [key for key in wanted if key and key in keys and key != "spans"]
    spans = ["spans"] if "spans" in keys and chosen in (None, "spans") else []

    def accepted(record: Record) -> bool:
        return "answer" not in keys or chosen == "answer" or _is_accepted(record.fields, record.place)

    def marked(record: Record) -> Any:
        found = objects(record.fields.get("spans"), record.place)
        kept = [span for span in found if "answer" not in span or _is_accepted(span, record.place)]
        return kept if accepted(record) else None

    def offered(record: Record) -> Any:
        # A set of annotations may mix yes-or-no questions with choices.
        values = (unpacked(record.fields.get(key)) for key in classes)
        return next((value for value in values if value not in (None, "")), None)

    if wants_spans(classes, spans, request, name):
        rows = with_field(records, "spans", marked)
        return Export(rows, spans="spans", merge=common.union) if spans else Export(records)
    if not classes:
        return Export(records)
    asked = {str(label) for label in map(offered, records()) if label is not None}
    yes_or_no = "accept" not in classes and "answer" in keys and chosen != "answer"
    no = common.negative(min(asked), request) if yes_or_no and len(asked) == 1 else None

    def ticked(record: Record) -> Any:
        if accepted(record):
            return offered(record)
        return no if _answer(record.fields) == "reject" else None

    # Questions about different labels add up. Answers to the same question are votes.
    merge = common.union if yes_or_no and len(asked) > 1 else common.majority
    return Export(with_field(records, classes[0], ticked), label=classes[0], merge=merge)
