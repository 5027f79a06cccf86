"""Rows out, as JSON Lines or a table."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from acclimate._errors import InputError, listed
from acclimate._files import require_free, staged

_SUFFIXES = (".jsonl", ".csv")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_jsonl(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    for row in rows:
        stream.write(json.dumps(row, ensure_ascii=False) + "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    # The apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _write_csv(rows: Sequence[Mapping[str, Any]], stream: TextIO) -> None:
    writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def check_output(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot tell how to write {path}. End its name in one of {listed(_SUFFIXES)}.")
    require_free(path, folder=False)


def write_rows(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    check_output(path)
    is_csv = path.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if is_csv else "utf-8"  # Excel needs the mark to read UTF-8.
    with staged(path, folder=False) as scratch, scratch.open("w", encoding=encoding, newline="") as stream:
        (_write_csv if is_csv else write_jsonl)(rows, stream)
