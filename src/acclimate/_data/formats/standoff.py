"""brat and BioNLP standoff: a text, and beside it annotations that point into it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from acclimate._data.files import File, stem, suffix_of
from acclimate._data.formats.plain import open_document
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.sentences import sentences_of
from acclimate._data.values import offsets_differ, parse_trigger
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, Trigger

SUFFIXES = (".ann", ".a2", ".a1")
_SPAN = re.compile(r"(T\S*)[\t ](\S+) ([0-9]{1,9} [0-9]{1,9}(?:;[0-9]{1,9} [0-9]{1,9})*)(?:[\t ](.*))?", re.DOTALL)
_EVENT = re.compile(r"E\S*[\t ]\S+:([^\s:]+)(?:\s.*)?", re.DOTALL)


class _Span(NamedTuple):
    type: str
    pieces: list[tuple[int, int]]
    text: str | None
    place: str

    def found_in(self, text: str) -> str:
        return " ".join(text[start:end] for start, end in self.pieces)

    def fits(self, text: str) -> bool:
        within = all(start < end <= len(text) for start, end in self.pieces)
        return within and (self.text is None or self.found_in(text).split() == self.text.split())


def beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another suffix, packed or not. Names may hold dots."""
    base = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    options = (base.with_suffix(ending) for ending in (suffix, suffix.upper(), f"{suffix}.gz"))
    return next((option for option in options if option.is_file()), None)


def _parse(file: File) -> tuple[dict[str, _Span], dict[str, str]]:
    """The spans by id, and the ids that events name, each with the place that does."""
    spans, named = {}, {}
    for number, line in file.numbered():
        place = f"{file.name}, line {number}"
        if span := _SPAN.fullmatch(line):
            if span[1] in spans:
                raise InputError(f"{place}: the id {span[1]} is used twice. Give each span its own.")
            pieces = [(int(start), int(end)) for start, end in map(str.split, span[3].split(";"))]
            spans[span[1]] = _Span(span[2], pieces, span[4], place)
        elif event := _EVENT.fullmatch(line):
            named[event[1]] = place
        elif line.strip() and line[0] not in "RAMN#*":
            raise InputError(
                f"{place}: not a standoff annotation: {line[:60]!r}. A span is 'T1<tab>Type start end<tab>text', "
                "and an event 'E1<tab>Type:T1'."
            )
    return spans, named


def _trigger_spans(path: Path, request: Request) -> list[_Span]:
    spans, named = _parse(File(path, request.encoding))
    if not named and suffix_of(path) == ".ann":
        return list(spans.values())
    if named.keys() - spans.keys() and (entities := beside(path, ".a1")):
        spans = _parse(File(entities, request.encoding))[0] | spans
    for key, place in named.items():
        if key not in spans:
            raise InputError(f"{place}: the event names the span {key}, which no line defines. Add it.")
    return [spans[key] for key in named]


def _annotated_text(file: File, spans: list[_Span]) -> str:
    """The text as its annotator saw it: an editor may since have added a byte order mark or changed the line ends."""
    text = file.document()
    unix = text.replace("\r\n", "\n")
    marked = [f" {text}"] if file.head.startswith(b"\xef\xbb\xbf") else []
    readings = [text, *marked, unix, unix.replace("\n", "\r\n")]
    best = max(readings, key=lambda reading: sum(span.fits(reading) for span in spans))
    if wrong := next((span for span in spans if not span.fits(best)), None):
        raise offsets_differ(wrong.place, wrong.found_in(best), wrong.text or "")
    return best


def _entries(file: File, annotations: Path | None, request: Request) -> Iterator[Entry]:
    spans = _trigger_spans(annotations, request) if annotations and request.labels else None
    text = _annotated_text(file, spans or [])
    triggers: dict[Trigger, bool] = {}
    for kind, pieces, _, place in spans or []:
        start, end = min(pieces)[0], max(end for _, end in pieces)
        # brat also writes a span in pieces where it merely crosses a line end.
        has_gap = len("".join(text[start:end].split())) > sum(len("".join(text[a:b].split())) for a, b in pieces)
        triggers[parse_trigger(start, end, kind, text, place)] = has_gap
    events = None if spans is None else tuple(triggers)
    discontinuous = sum(triggers.values())
    for sentence in sentences_of(Example(text, events=events, doc_id=stem(file.path, ".txt"), line=1)):
        yield Entry(sentence, f"{file.name}, line {sentence.line}", discontinuous=discontinuous)
        discontinuous = 0


def open_standoff(path: Path, request: Request) -> Part:
    """`path` is any one of a document's files. A text with no annotation file is unlabelled."""
    text = beside(path, ".txt")
    if text is None:
        raise InputError(f"{path} has no .txt file of the same name beside it. Put the annotated text there.")
    file = File(text, request.encoding)
    if request.documents:
        return open_document(file, request)
    annotations = path if suffix_of(path) in (".ann", ".a2") else beside(path, ".ann") or beside(path, ".a2")
    return Part("standoff", lambda: _entries(file, annotations, request), file)
