"""Files to records. A record is a mapping of field names to values, with the place it came from."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acclimate._data.columns import is_header
from acclimate._data.options import ReadOptions
from acclimate._errors import InputError, listed

_LONGEST_CELL = 2**31 - 1  # The csv module's own limit, 128 KiB, is shorter than some documents.


class Record(NamedTuple):
    place: str
    fields: Mapping[str, Any]


def _numbered_lines(content: str) -> Iterator[tuple[int, str]]:
    # str.splitlines would also break at form feeds and Unicode separators, which are text.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", content), start=1):
        if line.strip():
            yield number, line


def _read_jsonl(content: str, name: str, options: ReadOptions) -> Iterator[Record]:
    for number, line in _numbered_lines(content):
        place = f"{name}, line {number}"
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{place}: not valid JSON ({cause}). Each line must hold one whole object.") from None
        if not isinstance(fields, dict):
            raise InputError(f'{place}: expected an object such as {{"text": "..."}}, found {type(fields).__name__}.')
        yield Record(place, fields)


def _read_text(content: str, name: str, options: ReadOptions) -> Iterator[Record]:
    for number, line in _numbered_lines(content):
        yield Record(f"{name}, line {number}", {"text": line})


def _split_csv(content: str, name: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(io.StringIO(content, newline=""), strict=True)
    number = 1
    try:
        for cells in reader:
            if len(cells) > 1 or "".join(cells).strip():
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {number}: broken CSV ({error}). Check the quotes on this row.") from None


def _split_tsv(content: str, name: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in _numbered_lines(content):
        yield number, line.split("\t")


def _read_table(
    split: Callable[[str, str], Iterator[tuple[int, list[str]]]], content: str, name: str, options: ReadOptions
) -> Iterator[Record]:
    names: list[str] | None = None
    for number, cells in split(content, name):
        if names is None:
            if is_header(cells, options, name):
                names = [cell.strip() or f"column {index}" for index, cell in enumerate(cells)]
                if len(set(names)) < len(names):
                    raise InputError(f"{name}, line {number}: the header repeats a name: {listed(names)}.")
                continue
            names = [f"column {index}" for index in range(len(cells))]
        if len(cells) != len(names):
            raise InputError(
                f"{name}, line {number}: expected {len(names)} fields, found {len(cells)}. "
                "Look for a separator inside a text, or a missing one."
            )
        yield Record(f"{name}, line {number}", dict(zip(names, cells, strict=True)))


_READERS: dict[str, Callable[[str, str, ReadOptions], Iterator[Record]]] = {
    "jsonl": _read_jsonl,
    "csv": partial(_read_table, _split_csv),
    "tsv": partial(_read_table, _split_tsv),
    "text": _read_text,
}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv", ".txt": "text"}


def _decode(path: Path, encoding: str | None) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if encoding is None and b"\0" in raw:
        raise InputError(
            f"{path} is a binary file, such as a workbook or an archive. Save it as CSV, TSV or JSON Lines. "
            "If it is UTF-16 text, pass --encoding utf-16."
        )
    try:
        content = raw.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not {encoding or 'UTF-8'} text. Name its encoding, for example --encoding cp1252."
        ) from None
    return content.removeprefix("\ufeff")


def read_records(path: Path, options: ReadOptions) -> list[Record]:
    content = _decode(path, options.encoding)
    name = options.format or _SUFFIXES.get(path.suffix.lower())
    if options.format is None and re.match(r'\s*\{\s*"', content):
        name = "jsonl"
    if name is None:
        raise InputError(f"Cannot tell the format of {path} from its name. Pass --format: {listed(_READERS)}.")
    if name not in _READERS:
        raise InputError(f"Unknown format {name!r}. The formats are {listed(_READERS)}.")
    return list(_READERS[name](content, str(path), options))
