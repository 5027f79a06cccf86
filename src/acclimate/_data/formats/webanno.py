"""WebAnno TSV 3, which INCEpTION exports too: a sentence's text, then a token a line with a column for each feature."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from acclimate._data.columns import ambiguous, chosen_label
from acclimate._data.files import File, stem
from acclimate._data.formats.table import Line
from acclimate._data.formats.tokens import check_spelling
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.values import parse_text, parse_trigger
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, Trigger

_TOKEN = re.compile(r"\d+-[\d.]+\t(\d{1,9})-(\d{1,9})\t")
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d+)\])?")  # The number joins the tokens of one span.
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}
_FIRST_FEATURE = 3
_GRAMMAR = ("POS.", "Lemma.", "MorphologicalFeatures.", "Stem.", "SurfaceForm.", "NamedEntity.identifier")


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text)


def _feature(file: File, request: Request) -> tuple[int, str] | None:
    """The column to read and its layer. The columns of span layers come before all others."""
    layers = [line.rpartition("=")[2].split("|") for _, line in file.numbered() if line.startswith("#T_SP=")]
    names = [f"{layer.rpartition('.')[2]}.{feature}" for layer, *features in layers for feature in features or [""]]
    chosen = chosen_label(names, request, file.name)
    found = [chosen] if chosen else [name for name in names if not name.startswith(_GRAMMAR)]
    if len(found) > 1:
        raise ambiguous(file.name, found, "label")
    return (_FIRST_FEATURE + names.index(found[0]), found[0].partition(".")[0]) if found else None


def _spans(text: str, tokens: list[Line], column: int, layer: str, name: str) -> tuple[Trigger, ...]:
    """Offsets count UTF-16 units from the start of the document. A span with no value is named for its layer."""
    units = text.encode("utf-16-le")
    pieces: dict[tuple[str, str | int], list[int]] = defaultdict(list)
    origin = int(tokens[0].cells[1].partition("-")[0]) - (len(text) - len(text.lstrip()))
    for number, cells in tokens:
        if len(cells) <= column:
            raise InputError(f"{name}, line {number}: this token lacks a column of the header. Export the file again.")
        for value, span in _VALUE.findall(cells[column]) if cells[column] != "_" else ():
            before = (units[: 2 * (int(offset) - origin)] for offset in cells[1].split("-"))
            start, end = (len(part.decode("utf-16-le", "ignore")) for part in before)
            check_spelling(text[start:end], cells[2], f"{name}, line {number}")
            pieces[layer if value == "*" else _unescaped(value), span or -number] += [start, end]
    place = f"{name}, line {tokens[0].number}"
    return tuple(sorted({parse_trigger(min(at), max(at), kind, text, place) for (kind, _), at in pieces.items()}))


def open_webanno(file: File, request: Request) -> Part:
    feature = _feature(file, request) if request.labels else None

    def entries() -> Iterator[Entry]:
        for _, group in groupby(file.numbered(), lambda item: bool(item[1].strip())):
            lines = list(group)
            if tokens := [Line(number, line.split("\t")) for number, line in lines if _TOKEN.match(line)]:
                place = f"{file.name}, line {lines[0][0]}"
                written = (line.removeprefix("#Text=") for _, line in lines if line.startswith("#Text="))
                text = parse_text(_unescaped("\n".join(written)), place)
                # The header names only the layers that the document uses.
                events = _spans(text, tokens, *feature, file.name) if feature else () if request.labels else None
                yield Entry(Example(text, events=events, doc_id=stem(file.path, file.suffix), line=lines[0][0]), place)

    return Part("WebAnno TSV", entries, file)
