"""Records with named fields to examples. Shared by JSON, Parquet, Python's objects and the tables of tools."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from acclimate._data.columns import fold
from acclimate._data.files import File
from acclimate._data.formats.layouts import find_layout, read_layout
from acclimate._data.guessing import find_named, find_unnamed
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, Record, Records, parse_fields
from acclimate._data.tools import find_tool
from acclimate._data.tools.common import Tool, merged
from acclimate._data.tools.spans import parse_spans
from acclimate._data.values import plain
from acclimate._errors import InputError

_SAMPLE_RECORDS = 200
Sample = dict[str, list[str]]


def _sample_cell(value: Any) -> str:
    value = plain(value)
    return str(value)[:200] if isinstance(value, str | int | float) else ""


def _add(sample: Sample, record: Record, count: int) -> None:
    for key, value in record.fields.items():
        values = sample.setdefault(key, [])
        if count < _SAMPLE_RECORDS:
            values.append(_sample_cell(value))


def _survey(records: Records, request: Request) -> Sample | Tool | str:
    """The layout of events or the tool that a record shows. Failing that, every key with its first values."""
    sample: Sample = {}
    for count, record in enumerate(records()):
        layout = find_layout(record.fields) if request.task in (None, "events") else None
        if found := layout or find_tool(record.fields, request):
            return found
        _add(sample, record, count)
    return sample


def open_export(kind: str, tool: Tool, records: Records, request: Request, name: str, file: File | None) -> Part:
    """The tool says where the labels are. A column that it merely carried along is none, whatever its name."""
    export = tool.read(records, request, name)
    sample: Sample = {}
    for count, record in enumerate(export.rows()):
        _add(sample, record, count)
    task = "events" if export.spans else request.task
    texts = replace(request, task=task, labels=False, label_column=None, text_column=export.text or request.text_column)
    free = {key: values for key, values in sample.items() if key not in (export.label, export.spans)}
    columns = find_named(free, texts, name)._replace(label=export.label)
    if export.spans and len(columns.texts) > 1:
        raise InputError(f"{name}: the offsets in {export.spans!r} count in one text. Pass --text-column once.")

    def answers() -> Iterator[Entry]:
        for fields, place, line, _ in export.rows():
            example = parse_fields(fields, columns, texts, place, line)
            if export.spans:
                events = parse_spans(fields.get(export.spans), example.text, place, utf16=export.utf16)
                example = replace(example, events=events)
            yield Entry(example, place, fields)

    def entries() -> Iterator[Entry]:
        return merged(answers(), export.merge) if export.merge else answers()

    return Part(f"{kind} in the {tool.name} layout", entries, file, columns._replace(events=export.spans), list(sample))


def open_records(kind: str, records: Records, request: Request, name: str, file: File | None = None) -> Part:
    found = _survey(records, request)
    if isinstance(found, Tool):
        return open_export(kind, found, records, request, name, file)
    if isinstance(found, str):

        def sentences() -> Iterator[Entry]:
            for fields, place, line, _ in records():
                yield from (Entry(item, place) for item in read_layout(found, fields, place, line, request.labels))

        return Part(f"{kind} in the {found} layout", sentences, file)
    sample = found
    if not sample and next(records(), None) is None:
        return Part(kind, lambda: iter(()), file)
    # Joined exports may spell one key in two ways.
    spellings: dict[str, list[str]] = {}
    for key in sample:
        spellings.setdefault(fold(key), []).append(key)
    twins = [keys for keys in spellings.values() if len(keys) > 1]
    if twins := [keys for keys in twins if all(len(record.fields.keys() & keys) < 2 for record in records())]:
        return open_records(kind, lambda: _respelt(records(), twins), request, name, file)
    numbered = list(sample) == [str(index) for index in range(len(sample))]
    columns = (find_unnamed if numbered else find_named)(sample, request, name)

    def entries() -> Iterator[Entry]:
        for fields, place, line, running in records():
            yield Entry(parse_fields(fields, columns, request, place, line), place, fields, running=running)

    return Part(kind, entries, file, columns, list(sample))


def _respelt(records: Iterator[Record], twins: list[list[str]]) -> Iterator[Record]:
    first = {key: keys[0] for keys in twins for key in keys}
    for record in records:
        yield record._replace(fields={first.get(key, key): value for key, value in record.fields.items()})
