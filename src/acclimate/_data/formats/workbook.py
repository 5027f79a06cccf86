"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from acclimate._data.files import File
from acclimate._data.formats.table import Line, first_lines, named_header, open_table
from acclimate._data.limits import MOST_CELLS, check_expansion
from acclimate._data.options import Request
from acclimate._data.parts import Part
from acclimate._errors import InputError, listed, warn

STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CELL_WITH_VALUE = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # A panic in the Rust library is no Exception.
        raise InputError(
            f"{name} is a binary file that does not open as a workbook ({error}). If it is an archive, unpack it. "
            "If it is damaged or has a password, save it again as xlsx or CSV."
        ) from None


def _check_size(content: bytes, name: str) -> None:
    if not content.startswith(STARTS[0]):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_expansion(name, len(content), sum(item.file_size for item in archive.infolist()))
        for sheet in (item for item in archive.namelist() if "worksheets/" in item):
            height, letters = 0, set()
            for cell in _CELL_WITH_VALUE.finditer(archive.read(sheet)):
                height = max(height, int(cell[2]))
                letters.add(cell[1])
            width = max((reduce(lambda sum, letter: 26 * sum + letter - 64, item, 0) for item in letters), default=0)
            if height * width > MOST_CELLS:
                raise InputError(
                    f"{name}: a sheet spans {height:,} rows and {width:,} columns, past the limit of {MOST_CELLS:,} "
                    "cells. Delete stray values far from the table, or save it as CSV."
                )


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_sheets(file: File) -> dict[str, list[Line]]:
    """The sheets that hold anything, less hidden ones if any is visible."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with file.open() as stream:
        content = stream.read()
    sheets = {}
    with _refusing(file.name):
        _check_size(content, file.name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        found = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        for sheet in [sheet for sheet in found if sheet.visible == SheetVisibleEnum.Visible] or found:
            rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            sheets[sheet.name] = [Line(number, list(map(_as_text, row))) for number, row in enumerate(rows, start=1)]
    return {name: lines for name, lines in sheets.items() if first_lines(lines)}


def open_workbook(file: File, request: Request) -> Part:
    sheets = _read_sheets(file)
    if not sheets:
        return Part("xlsx", lambda: iter(()), file)
    names = {name: (named_header(first_lines(lines), request) or (0, 0))[1] for name, lines in sheets.items()}
    chosen = max(sheets, key=lambda name: (names[name], 0 if names[name] else len(sheets[name])))
    if others := [name for name in sheets if name != chosen]:
        warn(f"{file.name}: read the sheet {chosen!r} and not {listed(others)}. To read another, save it on its own.")
    lines = sheets[chosen]
    return open_table("xlsx", lambda: iter(lines), file, request, sheet=chosen)
