"""Rows of cells to examples: title rows, the header, totals. Shared by CSV, TSV and workbooks."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple, TypeVar

from acclimate._data.columns import Columns, asked_names, fold, known_names
from acclimate._data.files import File
from acclimate._data.formats.records import open_export
from acclimate._data.guard import unguard
from acclimate._data.guessing import filled, find_named, find_unnamed, is_number, is_serial, looks_like_header
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, Record, parse_fields, text_of
from acclimate._data.tools import find_tool
from acclimate._data.tools.common import Tool
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example

_Item = TypeVar("_Item")
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1_000_000
_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|合计|合計|итого", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]


def first_items(items: Iterable[_Item], size: Callable[[_Item], int]) -> list[_Item]:
    """Enough of a file's start to tell its shape by."""
    found, total = [], 0
    for item in items:
        found.append(item)
        total += size(item)
        if len(found) == _SAMPLE_ROWS or total > _SAMPLE_CHARACTERS:
            break
    return found


def first_lines(lines: Iterable[Line]) -> list[Line]:
    return first_items((line for line in lines if filled(line.cells)), lambda line: sum(map(len, line.cells)))


def commonest(counts: Iterable[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: item[::-1], default=(0, 0))[0]


def _recurs(cells: list[str], sample: Sequence[Line]) -> bool:
    """Whether another row shares a value with this one, and is not just its copy."""
    others = (row for _, row in sample if row[1:] != cells[1:] or fold(row[0]) != fold(cells[0]))
    return any(cell == other and cell.strip() for row in others for cell, other in zip(cells, row, strict=False))


def named_header(sample: Sequence[Line], request: Request) -> tuple[int, int] | None:
    """The position of the row with the most column names that we know, and their count."""
    best = None
    for at, (number, cells) in enumerate(sample[:_MOST_TITLE_ROWS]):
        names = known_names(cells, request)
        if not names or (best and len(names) <= best[1]):
            continue
        # A name may be a mere value, such as the class "review" or the text "content".
        lone = len(names) == 1 and not names & asked_names(request)
        above = max((len(filled(row)) for _, row in sample[:at]), default=0)
        set_apart = above < len(filled(cells)) or number > sample[at - 1].number + 1
        if not set_apart and (lone or (best and "label" not in names)):
            continue
        if not (lone and _recurs(cells, sample)) or (at == 0 and "text" in cells):
            best = (at, len(names))
    return best


def _find_header(sample: Sequence[Line], request: Request, name: str) -> int | None:
    if found := named_header(sample, request):
        return found[0]
    wide = commonest(len(filled(cells)) for _, cells in sample) > 1
    at = next(at for at, (_, cells) in enumerate(sample) if len(filled(cells)) > wide)
    if asked_names(request):
        return at
    rest = [cells for _, cells in sample[at + 1 :]]
    if not looks_like_header(sample[at].cells, rest, wary=request.text_column is not None):
        return None
    warn(f"{name}: took {listed(cell[:40] for cell in sample[at].cells)} for the header, and not for an example.")
    return at


def _header_cells(cells: list[str], body: Sequence[Line]) -> list[str]:
    """The header, as wide as the rows below it where only an unnamed column makes the difference."""
    width = commonest(len(row) for _, row in body) or len(cells)
    if len(cells) > width:
        return cells if filled(cells[width:]) else cells[:width]
    if len(cells) < width and all(len(row) == width for _, row in body):
        if not any(filled(row[len(cells) :]) for _, row in body):
            return cells + [""] * (width - len(cells))
        if width == len(cells) + 1 and is_serial([row[0] for _, row in body]):  # R gives row names no heading.
            return ["", *cells]
    return cells


def unique_names(cells: Iterable[str]) -> list[str]:
    """A repeated name gets spaces after it, so that it is still seen as the same when columns are chosen."""
    seen: Counter[str] = Counter()
    names = []
    for index, cell in enumerate(cells):
        name = cell.strip() or f"column {index}"
        names.append(name + " " * seen[name])
        seen[name] += 1
    return names


class Table:
    def __init__(
        self, kind: str, lines: Callable[[], Iterator[Line]], sample: list[Line], request: Request, name: str
    ) -> None:
        unit = "row" if kind == "xlsx" else "line"
        self._lines, self._request, self._name, self._unit = lines, request, name, unit
        at = _find_header(sample, request, name)
        body = sample if at is None else sample[at + 1 :]
        self._header = None if at is None else _header_cells(sample[at].cells, body)
        # What we guard has a header, and is a CSV or a workbook that was saved from one.
        self._guarded = at is not None and not kind.startswith("tsv")
        self._first = sample[0].number if at is None else sample[at].number + 1
        width = commonest(len(row) for _, row in body)
        self.names = unique_names(map(unguard, self._header or [""] * width))
        rows = [row for _, row in body if len(row) == len(self.names) and not self._is_header(row)]
        if rows and self._total_at(rows[-1]) is not None and len(rows) > 1:
            rows.pop()
        self._rows = rows
        self._values = {column: [row[index] for row in rows] for index, column in enumerate(self.names)}
        if body and not rows:
            self._check_width(body[0])
        self._seen = [set(filled(column)) for column in self._values.values()]
        if at:
            warn(f"{name}: the header is at {unit} {sample[at].number}. The {at} rows above it were read as a title.")

    def tool(self) -> Tool | None:
        tools = (find_tool(self._fields(row), self._request) for row in self._rows) if self._header else ()
        return next(filter(None, tools), None)

    @cached_property
    def columns(self) -> Columns:
        columns = (find_named if self._header else find_unnamed)(self._values, self._request, self._name)
        self._check_repeats(columns)
        return columns

    def _check_repeats(self, columns: Columns) -> None:
        for kind in ("text", "pair", "label"):
            column, choice = getattr(columns, kind), getattr(self._request, f"{kind}_column")
            if column and f"{column} " in self.names and (choice is None or fold(choice) == fold(column)):
                raise InputError(
                    f"{self._place(self._first - 1)}: the header repeats a name, {column!r}. "
                    f"Rename one, or pass --{kind}-column with a 0-based index."
                )

    def _place(self, number: int) -> str:
        return f"{self._name}, {self._unit} {number}"

    def _check_width(self, line: Line) -> None:
        if len(line.cells) != len(self.names):
            raise InputError(
                f"{self._place(line.number)}: expected {len(self.names)} fields, found {len(line.cells)}. "
                "Look for a separator inside a text, which needs quotes, for a missing one, or for a note to remove."
            )

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined repeat their header, and its byte order mark."""
        header = self._header
        return header is not None and len(header) > 1 and cells[1:] == header[1:] and fold(cells[0]) == fold(header[0])

    def _total_at(self, cells: list[str]) -> int | None:
        """Where a word such as "Total" stands, if only numbers stand beside it."""
        words = (at for at, cell in enumerate(cells) if cell.strip() and not is_number(cell))
        at = next(words, None)
        if at is None or len(self.names) == 1 or filled(cells[:at]) or not _TOTAL.fullmatch(cells[at].strip(" :")):
            return None
        return at if next(words, None) is None else None

    def _is_total(self, cells: list[str]) -> bool:
        at = self._total_at(cells)
        if at is None:
            return False
        # With a label or rating that other rows have, "Total" is a text like any other.
        usual = any(cell.strip() in seen for cell, seen in zip(cells[at + 1 :], self._seen[at + 1 :], strict=False))
        return not (usual and self.names[at : at + 1] == [self.columns.text])

    def _fields(self, cells: list[str]) -> dict[str, str]:
        return dict(zip(self.names, map(unguard, cells) if self._guarded else cells, strict=True))

    def _body(self) -> Iterator[Line]:
        return dropwhile(lambda line: line.number < self._first, self._lines())

    def records(self) -> Iterator[Record]:
        """The rows that hold anything, for a tool to read."""
        for line in self._body():
            if filled(line.cells) and not self._is_header(line.cells):
                self._check_width(line)
                yield Record(self._fields(line.cells), self._place(line.number), line.number)

    def _entry(self, line: Line, skip: str | None = None) -> Entry:
        number, cells = line
        if skip or not "".join(cells).strip():
            cells = (cells + [""] * len(self.names))[: len(self.names)]
        else:
            self._check_width(line)
            skip = "repeating the header" if self._is_header(cells) else None
        fields = self._fields(cells)
        place = self._place(number)
        if skip:
            pair = fields[self.columns.pair] if self.columns.pair else None
            return Entry(Example(text_of(fields, self.columns, place), pair, line=number), place, fields, skip)
        return Entry(parse_fields(fields, self.columns, self._request, place, number), place, fields)

    def entries(self) -> Iterator[Entry]:
        # Blank lines and totals wait here: what they are depends on whether any data follows.
        waiting: list[Line] = []
        for line in self._body():
            if not "".join(line.cells).strip() or self._is_total(line.cells):
                waiting.append(line)
                continue
            yield from map(self._entry, waiting)
            waiting.clear()
            yield self._entry(line)
        while waiting and len(waiting[-1].cells) < 2 and not filled(waiting[-1].cells):
            waiting.pop()
        for line in waiting:
            yield self._entry(line, "holding totals" if filled(line.cells) else None)


def open_table(
    kind: str, lines: Callable[[], Iterator[Line]], file: File, request: Request, *, sheet: str | None = None
) -> Part:
    sample = first_lines(lines())
    if not sample:
        return Part(kind, lambda: iter(()), file)
    name = file.name if sheet is None else f"{file.name}, sheet {sheet!r}"
    table = Table(kind, lines, sample, request, name)
    if tool := table.tool():
        return open_export(kind, tool, table.records, request, name, file)
    return Part(kind, table.entries, file, table.columns, table.names)
