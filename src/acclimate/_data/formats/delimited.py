"""CSV and TSV: the separator, and whether quotes are syntax or text."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from acclimate._data.files import File
from acclimate._data.formats.table import Line, commonest, first_items, first_lines, named_header, open_table
from acclimate._data.guessing import filled, is_category, is_number, is_serial
from acclimate._data.limits import LONGEST_TEXT, text_too_long
from acclimate._data.options import Request
from acclimate._data.parts import Part
from acclimate._errors import InputError, warn

_SEPARATORS = "\t;,|"  # Those that are rarer in text win a tie.
_ONE_COLUMN = "\udfff"  # No decoded text holds it.
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?\s*')  # A first line that Excel obeys.
_MOST_ROWS = 0.6


class Dialect(NamedTuple):
    separator: str
    quoted: bool = True
    spaced: bool = False  # A space follows each separator, so a quote may come after it.

    def reader(self, lines: Iterable[str], *, strict: bool) -> "Iterator[list[str]]":
        if not self.quoted:
            return (line.rstrip("\r\n").split(self.separator) for line in lines)
        csv.field_size_limit(max(LONGEST_TEXT, csv.field_size_limit()))  # Its own is shorter than some documents.
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.spaced, strict=strict)


def _records(lines: Iterable[str], dialect: Dialect, *, strict: bool = True) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, with the physical lines that it took."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    for cells in dialect.reader(feed(), strict=strict):
        yield cells, taken.copy()
        taken.clear()


def _split(lines: Iterable[str], dialect: Dialect, name: str, *, strict: bool = True) -> Iterator[Line]:
    number = 1
    try:
        for cells, taken in _records(lines, dialect, strict=strict):
            if not (number == 1 and _DECLARED.fullmatch(taken[0])):
                yield Line(number, cells)
            number += len(taken)
    except csv.Error as error:
        if "field limit" in str(error):
            raise text_too_long(f"{name}, line {number}") from None
        raise InputError(
            f"{name}, line {number}: broken CSV ({error}). Check the quotes on this row, and that the file is whole."
        ) from None


def _cells_with_quoting(cells: list[str], written: str) -> Iterator[tuple[str, bool]]:
    at = 0
    for cell in cells:
        quoted = written.startswith('"', at)
        yield cell, quoted
        at += len(cell) + 1 + quoted * (2 + cell.count('"'))


def _tabs_are_quoted(file: File) -> bool:
    """Whether a program that quotes, such as Excel or pandas, could have written the whole file.

    Otherwise the cells were simply joined with tabs, and every quote is text.
    """
    if not any('"' in line for line in file.lines()):
        return False
    needed = needless = bare_text = bare_comma = False
    try:
        for cells, taken in _records(file.lines(), Dialect("\t")):
            if len(taken) > 1 and all(line.count("\t") >= len(cells) - 1 for line in taken):
                return False  # Whole rows, which two stray quotes happen to enclose.
            for cell, quoted in _cells_with_quoting(cells, "".join(taken)):
                if quoted:
                    needed = needed or not cell or bool(re.search(r'["\t\r\n]', cell))
                    needless = needless or "," not in cell  # Excel quotes a comma even between tabs.
                elif '"' in cell:
                    return False
                else:
                    bare_text = bare_text or bool(cell.strip() and cell != "NA" and not is_number(cell))
                    bare_comma = bare_comma or "," in cell
    except csv.Error:
        return False
    return needed or not bare_text or not (needless or bare_comma)


def _splits_into_columns(rows: list[list[str]], separator: str, *, expected: bool) -> bool:
    """Prose has commas and semicolons too, but with a space after them and no labels or ids beside them."""
    split = [row for row in rows if len(filled(row) if separator == "\t" else row) > 1]
    if len(split) < _MOST_ROWS * len(rows):
        return False
    tight = sum(not row[-1].startswith(" ") and not row[1].startswith(" ") for row in split) > len(split) / 2
    if separator == "\t" or (expected and tight):
        return True
    first, last = (filled([row[at] for row in split]) for at in (0, -1))
    edges = [first] if sum(not row[1].startswith(" ") for row in split) > len(split) / 2 else []
    if expected or sum(not row[-1].startswith(" ") for row in split) > len(split) / 2:
        edges.append(last)
    return any(is_category(edge) or (len(edge) > 3 and is_serial(edge)) for edge in edges)


def _rate(sample: list[Line], separator: str, request: Request, *, expected: bool) -> tuple[int, float] | None:
    """How well a separator fits: the known names that it brings out, then the share of rows that agree in width."""
    rows = [cells for _, cells in sample]
    width = commonest(map(len, rows))
    agreement = sum(len(row) == width for row in rows) / max(len(rows), 1)
    at, names = named_header(sample, request) or (0, 0)
    if names and len(rows[at]) > 1:
        below = [len(row) > 1 for row in rows[at + 1 :]]
        columned = bool(below) and sum(below) >= _MOST_ROWS * len(below)
        if expected or (names > 1 and (at == 0 or columned)) or (columned and width == len(rows[at])):
            return names, agreement
    if rows and _splits_into_columns(rows, separator, expected=expected):
        return 0, agreement if width > 1 else 0.0
    return None


def find_dialect(file: File, request: Request, kind: str | None) -> Dialect | None:
    """None if the lines have no columns. `kind` is the format that the suffix or the user names, if any."""
    head = first_items(file.lines(), len)
    declared = _DECLARED.fullmatch(head[0]) if head else None
    separators = declared[1] if declared else "\t" if request.format == "tsv" else _SEPARATORS
    rated = []
    for separator in separators:
        # A stray quote must not hide a TSV's rows, nor a quoted line break its columns.
        for quoted in (False, True) if separator == "\t" else (True,):
            with suppress(InputError):
                sample = first_lines(_split(head, Dialect(separator, quoted), file.name, strict=False))
                expected = bool(declared) or kind == ("tsv" if separator == "\t" else "csv")
                if rating := _rate(sample, separator, request, expected=expected):
                    rated.append((rating, separator, sample))
    if not rated:
        return None
    _, separator, sample = max(rated, key=lambda item: item[0])
    if separator == "\t":
        return Dialect("\t", _tabs_are_quoted(file))
    later = [cell for _, cells in sample for cell in cells[1:2]]
    return Dialect(separator, spaced=all(cell.startswith(" ") for cell in later if cell))


def open_delimited(file: File, request: Request, kind: str, dialect: Dialect | None) -> Part:
    if dialect is None:
        dialect = Dialect("\t", _tabs_are_quoted(file)) if kind == "tsv" else Dialect(_ONE_COLUMN)
    chosen = dialect
    usual = {"\t": "tsv with quoting" if chosen.quoted else "tsv", ",": "csv", _ONE_COLUMN: "csv"}
    kind = usual.get(chosen.separator, f"csv with {chosen.separator!r}")
    part = open_table(kind, lambda: _split(file.lines(), chosen, file.name), file, request)
    unasked = not (request.format or request.choices or request.task == "match")
    if unasked and chosen.separator == "\t" and file.suffix == ".txt" and part.names[:2] == ["column 0", "column 1"]:
        pairs = part.columns and part.columns.pair
        warn(
            f"{file.name} has tabs in its lines, so it was read as {'pairs of texts' if pairs else 'a table'}: "
            f"{part.columns}. For one text a line, pass --format text. To keep this reading, pass --format tsv."
        )
    return part
