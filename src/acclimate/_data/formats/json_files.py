"""JSON Lines, which is streamed, and JSON documents, which are read whole."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from acclimate._data.columns import known_names
from acclimate._data.files import File
from acclimate._data.formats.layouts import find_layout
from acclimate._data.formats.records import open_records
from acclimate._data.limits import DEEPEST_JSON, json_too_deep
from acclimate._data.options import Request
from acclimate._data.parts import Part, Record
from acclimate._data.tools import find_tool
from acclimate._data.tools.spacy import unpaired
from acclimate._errors import InputError

_PAIR = r'\[\s*+"(?:[^"\\]|\\.)*+"\s*+,\s*+\{'  # spaCy's text with its annotations.
START = re.compile(rf'\s*+(\[\s*+)?(\{{\s*"|{_PAIR})|\s*+{_PAIR}')
_PAIR_START = re.compile(_PAIR)
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\n\ufeff]*")


def _check_depth(value: Any, place: str) -> None:
    level = [value]
    for _ in range(DEEPEST_JSON + 1):
        level = [item for item in level if isinstance(item, list | dict)]
        if not level:
            return
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise json_too_deep(place)


def _as_record(value: Any, place: str, line: int | None) -> Record:
    value = unpaired(value)
    if not isinstance(value, dict):
        raise InputError(f'{place}: expected an object such as {{"text": "..."}}, found {type(value).__name__}.')
    return Record(value, place, line)


def _read_lines(file: File) -> Iterator[Record]:
    for number, line in file.numbered():
        if not line.strip():
            continue
        place = f"{file.name}, line {number}"
        try:
            value = json.loads(line.lstrip("\ufeff").rstrip().removesuffix(","))
        except RecursionError:
            raise json_too_deep(place) from None
        except ValueError as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{place}: not valid JSON ({cause}). Each line must hold one whole object.") from None
        if line.count("[") + line.count("{") > DEEPEST_JSON:
            _check_depth(value, place)
        yield _as_record(value, place, number)


class _Document:
    """Walks the top level by hand, so that each item keeps its line."""

    def __init__(self, file: File, request: Request) -> None:
        self._name, self._request = file.name, request
        self._text = "".join(file.lines(longest=-1)).replace("\r\n", "\n").replace("\r", "\n")
        self._at = 0
        self._line = 1
        self._move(0)

    def _move(self, to: int) -> None:
        space = _SPACE.match(self._text, to)
        end = space.end() if space else to
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _take(self, mark: str) -> bool:
        found = self._text.startswith(mark, self._at)
        if found:
            self._move(self._at + 1)
        return found

    def _invalid(self, line: int, cause: object) -> InputError:
        return InputError(f"{self._name}, line {line}: not valid JSON ({cause}). Mend it, or export the file again.")

    def _value(self) -> tuple[Any, int]:
        line, place = self._line, f"{self._name}, line {self._line}"
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except RecursionError:
            raise json_too_deep(place) from None
        except json.JSONDecodeError as error:
            raise self._invalid(error.lineno, error.msg) from None
        except ValueError as error:
            raise self._invalid(line, error) from None
        _check_depth(value, place)
        self._move(end)
        return value, line

    def _items(self) -> Iterator[tuple[Any, int]]:
        while not self._take("]"):
            yield self._value()
            if not (self._take(",") or self._text.startswith("]", self._at)):
                raise self._invalid(self._line, "Expecting ',' or ']'")

    def records(self) -> Iterator[Record]:
        first, request = True, self._request
        while self._at < len(self._text):
            is_array = not _PAIR_START.match(self._text, self._at) and self._take("[")
            for value, line in self._items() if is_array else [self._value()]:
                place = f"{self._name}, line {line}"
                alone = first and not is_array and self._at == len(self._text)
                if is_array and first and isinstance(value, str):
                    yield Record({"text": value}, place, line, running=True)
                elif alone and (rows := _rows_within(value, request)):
                    yield from (_as_record(row, f"{self._name}, item {at}", None) for at, row in enumerate(rows))
                else:
                    yield _as_record(value, place, line)
            first = False


def _rows_within(value: Any, request: Request) -> list[Any] | None:
    """The rows of one object that is a whole table: in one of pandas' shapes, or under a key such as `data`."""
    if not isinstance(value, dict) or not value or find_layout(value) or find_tool(value, request):
        return None
    if known_names((key for key, item in value.items() if isinstance(item, str)), request):
        return None  # An example, with lists of its own.
    pairs = value.get("annotations")
    if isinstance(pairs, list) and pairs and unpaired(pairs[0]) is not pairs[0]:
        return pairs
    names, data, columns = value.get("columns"), value.get("data"), list(value.values())
    if isinstance(names, list) and isinstance(data, list):
        regular = all(isinstance(row, list) and len(row) == len(names) for row in data)
        return [dict(zip(map(str, names), row, strict=True)) for row in data] if regular else None
    if all(isinstance(column, dict) for column in columns):
        if not all(key.isdecimal() for column in columns for key in column):
            return columns if all(column.keys() & columns[0].keys() for column in columns) else _listed_rows(value)
        index = dict.fromkeys(key for column in columns for key in column)
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns) and any(
        column and not isinstance(column[0], dict) for column in columns
    ):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    return _listed_rows(value)


def _listed_rows(value: dict[str, Any]) -> list[Any] | None:
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return lists[0] if len(lists) == 1 and "events" not in value else None


def _is_line_based(file: File) -> bool:
    """Whether there are several lines, and the first does not open something that the next goes on with."""
    if file.start().lstrip().startswith("["):
        return False
    lines = [line.strip("\ufeff \t") for _, line in islice((item for item in file.numbered() if item[1].strip()), 2)]
    if len(lines) < 2:
        return False
    return not lines[0].endswith(("{", "[", ",")) or (lines[0].endswith("},") and lines[1].startswith("{"))


def open_json(file: File, request: Request) -> Part:
    if _is_line_based(file):
        return open_records("jsonl", lambda: _read_lines(file), request, file.name, file)
    records = list(_Document(file, request).records())
    return open_records("json", lambda: iter(records), request, file.name, file)
