"""Records with named fields to examples. Shared by JSON, Parquet and Python's objects."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from acclimate._data.columns import fold
from acclimate._data.files import File
from acclimate._data.formats.layouts import find_layout, read_layout
from acclimate._data.guessing import find_named, find_unnamed
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, parse_fields
from acclimate._data.values import plain

_SAMPLE_RECORDS = 200


class Record(NamedTuple):
    fields: Mapping[str, Any]
    place: str
    line: int | None = None
    running: bool = False


Records = Callable[[], Iterator[Record]]


def _sample_cell(value: Any) -> str:
    value = plain(value)
    return str(value)[:200] if isinstance(value, str | int | float) else ""


def _survey(records: Records, request: Request) -> tuple[dict[str, list[str]], str | None]:
    """Every key with its first values, and the layout of events, if any record shows one."""
    sample: dict[str, list[str]] = {}
    for count, record in enumerate(records()):
        if request.task in (None, "events") and (layout := find_layout(record.fields)):
            return {}, layout
        for key, value in record.fields.items():
            values = sample.setdefault(key, [])
            if count < _SAMPLE_RECORDS:
                values.append(_sample_cell(value))
    return sample, None


def open_records(kind: str, records: Records, request: Request, name: str, file: File | None = None) -> Part:
    sample, layout = _survey(records, request)
    if layout is not None:

        def sentences() -> Iterator[Entry]:
            for fields, place, line, _ in records():
                yield from (Entry(item, place) for item in read_layout(layout, fields, place, line, request.labels))

        return Part(f"{kind} in the {layout} layout", sentences, file)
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
