"""Argilla's records, nested as `to_json` writes them or flat as in its datasets. Only submitted responses count."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, by_vote, objects

_FLAT = ".responses"


def _is_nested(fields: Fields) -> bool:
    return isinstance(fields.get("fields"), Mapping) and isinstance(fields.get("responses"), Mapping)


def recognises(fields: Fields, request: Request) -> bool:
    if "_server_id" in fields:
        return not isinstance(fields["_server_id"], list)  # A list is a whole column.
    if "status" in fields and ("annotation_agent" in fields or any(key.endswith(_FLAT) for key in fields)):
        return True
    return _is_nested(fields) or ("external_id" in fields and bool(_questions(fields)))


def _questions(fields: Fields) -> Fields:
    """Those that hold a list of objects, one for each response. Argilla 1 has a column for each."""
    if _is_nested(fields):
        return fields["responses"]
    return {key: value for key, value in fields.items() if f"{key}-suggestion" in fields}


def _listed(value: Any) -> list[Any]:
    found = unpacked(value)
    return found if isinstance(found, list) else []


def _responses(record: Record) -> Iterator[tuple[str, Any, Any]]:
    """The question, the value and the status of each, where the export has it."""
    fields = record.fields
    for question, given in _questions(fields).items():
        yield from ((question, item.get("value"), item.get("status")) for item in objects(given, record.place))
    if "annotation_agent" in fields and fields.get("status") == "Validated":  # Argilla 1's older datasets.
        yield "annotation", unpacked(fields.get("annotation")), "submitted"
    for key in (key for key in fields if key.endswith(_FLAT)):
        states = iter(_listed(fields.get(f"{key}.status")))
        yield from ((key.removesuffix(_FLAT), value, next(states, None)) for value in _listed(fields[key]))


def _answers(record: Record) -> list[Fields]:
    # A record is completed once enough responses to it are submitted.
    assumed = "submitted" if record.fields.get("status", "completed") == "completed" else None
    given = (item for item in _responses(record) if (item[2] or assumed) == "submitted")
    return [{question: value} for question, value, _ in given if value is not None]


def _flat(record: Record) -> Record:
    fields = record.fields
    if _is_nested(fields):
        metadata = fields["metadata"] if isinstance(fields.get("metadata"), Mapping) else {}
        fields = {**metadata, "id": fields.get("id"), **fields["fields"]}
    return record._replace(fields=fields)


def read(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(lambda: map(_flat, records()))
    if isinstance(request.label_column, str):
        request = replace(request, label_column=request.label_column.removesuffix(_FLAT))
    return by_vote([(_flat(record), _answers(record)) for record in records()], None, request, name)
