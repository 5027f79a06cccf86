"""What people write in the `label` column of verify.csv. `verify` reads it, and so does a later fit as its shots."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from acclimate._data.cells import unpacked
from acclimate._data.labels import NONE
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, with_field
from acclimate._data.values import parse_events, parse_label, parse_text
from acclimate._errors import InputError
from acclimate._runtime.examples import Trigger

SPAN_ADVICE = f"each span as [its words](LABEL), with ; between two, or {NONE} if the text has no span"
_KEY = re.compile(r"v[0-9a-f]{6}-[0-9]+")
_WORD = re.compile(r"[^\W_]+|\S")
_SEPARATORS = (r"[;\n]", r"[;\n,]", r"[;\n,|#]")  # A label may hold the later ones.
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")
# [words](Type). The words may hold one level of brackets, as "[Ca2+] influx" does.
_MARK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])+)\] ?\(((?:[^()]|\([^()]*\))+)\)")
_BETWEEN_SPANS = re.compile(rf"((?:{_MARK.pattern}|[^;\n])+)")


def _loosely(label: str) -> str | float:
    """A spreadsheet turns `true` into `TRUE`, and `01` into `1` or `1,0`."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else " ".join(label.casefold().split())


def _find(value: Any, labels: Collection[str], place: str) -> str | None:
    if (label := parse_label(value, place)) is None or label in labels:
        return label
    alike = [known for known in labels if _loosely(known) == _loosely(label)]
    return alike[0] if len(alike) == 1 else None


def _says_none(value: Any, labels: Collection[str], place: str) -> bool:
    return value == [] or (str(value).strip().casefold() == NONE and not _find(value, labels, place))


def read_class(value: Any, labels: Collection[str], place: str) -> str:
    """As `labels` spell it, if it is one of them."""
    if _says_none(value, labels, place):
        return NONE
    return _find(value, labels, place) or parse_label(value, place) or ""


def read_set(value: Any, labels: Collection[str], place: str) -> list[str]:
    if _says_none(value, labels, place):
        return []
    parts = value if isinstance(value, list) else [value]
    if isinstance(value, str):
        splits = [parts, *([part for part in re.split(mark, value) if part.strip()] or parts for mark in _SEPARATORS)]
        parts = next((split for split in splits if all(_find(part, labels, place) for part in split)), splits[1])
    return sorted({read_class(part, labels, place) for part in parts})


def _unmark(piece: str, text: str) -> tuple[str, list[Trigger]]:
    """The piece less its marks and white space, and the spans by their offsets in that."""
    bare, spans, done = "", [], 0
    for mark in _MARK.finditer(piece):
        if mark[0] not in text:  # Which may hold a Markdown link of its own.
            bare += "".join(piece[done : mark.start()].split())
            spans.append(Trigger(len(bare), len(bare := bare + "".join(mark[1].split())), mark[2]))
            done = mark.end()
    return bare + "".join(piece[done:].split()), spans


def _places(piece: str, text: str) -> list[list[Trigger]]:
    """The piece's spans, at each place in the text that it quotes. Whole words come before parts of words."""
    bare, spans = _unmark(piece, text)
    if not spans or any(span.start == span.end for span in spans):
        return []
    offsets = [at for at, letter in enumerate(text) if not letter.isspace()]
    letters, edges = "".join(text.split()), {edge for word in _WORD.finditer(text) for edge in word.span()}
    starts = [found.start() for found in re.finditer(f"(?={re.escape(bare)})", letters, re.IGNORECASE)]
    whole = [at for at in starts if {offsets[at], offsets[at + len(bare) - 1] + 1} <= edges] or starts
    exact = [at for at in whole if letters.startswith(bare, at)] or whole
    return [
        [Trigger(offsets[at + start], offsets[at + end - 1] + 1, kind) for start, end, kind in spans] for at in exact
    ]


def _pieces(cell: str, text: str) -> Iterator[str]:
    """The cell quotes the whole text or one stretch of it, or several with semicolons between them, or lists marks."""
    stretches = [found[0] for found in _BETWEEN_SPANS.finditer(cell) if found[0].strip()]
    for piece in stretches if stretches and not _places(cell, text) else [cell]:
        marks = [mark[0] for mark in _MARK.finditer(piece)]
        is_list = marks and not _MARK.sub("", piece).strip(", \r") and not _places(piece, text)
        yield from marks if is_list else [piece]


def _marked_spans(cell: str, text: str, place: str) -> Iterator[Trigger]:
    for piece in _pieces(cell, text):
        places, shown = _places(piece, text), repr(piece.strip()[:80])
        if len(places) > 1:
            raise InputError(
                f"{place}: {shown} occurs {len(places)} times in the text. Add a word that stands next to the one "
                "you mean, outside the brackets."
            )
        if not places:
            cause = "is not in the text" if _unmark(piece, text)[1] else "marks no span"
            raise InputError(f"{place}: {shown} {cause}. Write {SPAN_ADVICE}.")
        yield from places[0]


def read_spans(value: Any, text: str, labels: Collection[str], place: str) -> list[Trigger]:
    if _says_none(value, (), place):
        return []
    spans = parse_events(value, text, place) if isinstance(value, list) else _marked_spans(str(value), text, place)
    return sorted({span._replace(type=read_class(span.type, labels, place)) for span in spans or ()})


def cell_value(cell: Any, labels: Collection[str]) -> Any:
    """None for a cell that is not yet filled in."""
    value = cell if isinstance(cell, str) and cell in labels else unpacked(cell)
    return None if value is None or not str(value).strip() else value


def recognises(fields: Fields, request: Request) -> bool:
    is_sheet = "key" in fields and "text" in fields and "label" in fields and _KEY.fullmatch(str(fields["key"]))
    return bool(is_sheet) and request.label_column in (None, "label")


def read(records: Records, request: Request, name: str) -> Export:
    labels = [*request.known_labels, *request.renames]
    cells = [str(record.fields.get("label")) for record in records()]
    spans = request.task == "events" or (request.task is None and any(map(_MARK.search, cells)))
    sets = request.label_sets or any(";" in cell and cell not in labels for cell in cells)

    def written(record: Record) -> Any:
        if (value := cell_value(record.fields.get("label"), labels)) is None:
            return None
        if spans:
            return read_spans(value, parse_text(record.fields.get("text"), record.place), labels, record.place)
        return (read_set if sets or isinstance(value, list) else read_class)(value, labels, record.place)

    if not request.labels:
        return Export(records, text="text")
    return Export(with_field(records, "label", written), None if spans else "label", "label" if spans else None, "text")
