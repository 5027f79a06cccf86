"""Rows out, as JSON Lines or a table."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from acclimate._atomic import require_free, staged
from acclimate._data.guard import guard
from acclimate._errors import InputError, listed

ROW_SUFFIXES = (".jsonl", ".csv")


@contextmanager
def new_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that appears whole or not at all."""
    with (
        staged(path, folder=False) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def write_jsonl(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    for row in rows:
        stream.write(json.dumps(row, ensure_ascii=False) + "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return guard(value) if isinstance(value, str) else value


def write_table(names: Sequence[str], rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(map(guard, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def write_csv(names: Sequence[str], rows: Iterable[Mapping[str, Any]], path: Path) -> None:
    with new_file(path, "utf-8-sig") as stream:  # Excel needs the mark to read UTF-8.
        write_table(names, rows, stream)


def check_output(path: Path, suffixes: Sequence[str] = ROW_SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell how to write {path}. End its name in one of {listed(suffixes)}.")
    require_free(path, folder=path.suffix.lower() == ".brat")


def write_rows(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    check_output(path)
    if path.suffix.lower() == ".csv":
        write_csv(list(dict.fromkeys(name for row in rows for name in row)), rows, path)
    else:
        with new_file(path) as stream:
            write_jsonl(rows, stream)
