"""Raw ACE-05: each document is an .sgm text and an .apf.xml file of annotations."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import unescape

from acclimate._data.files import File, stem
from acclimate._data.formats.markup import parse_xml
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.sentences import sentences_of
from acclimate._data.values import offsets_differ, parse_trigger
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, Trigger

_ANNOTATIONS = ".apf.xml"
_PASSES = ("timex2norm", "adj", "fp2", "fp1")  # The most finished first.
_GENRES = {
    "bn": ("CNN_ENG_", "CNNHL_ENG_"),
    "nw": ("AFP_ENG_", "APW_ENG_", "NYT_ENG_", "XIN_ENG_"),
    "bc": ("CNN_CF_", "CNN_IP_", "CNN_LE_"),
    "cts": ("fsh_",),
    "wl": (),  # Only the folder tells these two apart.
    "un": (),
}
_TAG = re.compile(r"<[^<>]*>")
_NOT_PROSE = re.compile(r"<(DOCID|DOCNO|DOCTYPE|DATETIME|ENDTIME|SPEAKER|POSTER|POSTDATE)\b")
_ESCAPE = re.compile(r"&(amp|lt|gt);")


class _Anchor(NamedTuple):
    start: int
    end: int
    type: str
    text: str
    place: str

    def fits(self, written: str) -> bool:
        found = written[self.start : self.end]
        return self.start < self.end <= len(written) and self.text.split() in (unescape(found).split(), found.split())


def is_ace(path: Path) -> bool:
    return path.name.endswith((".sgm", _ANNOTATIONS))


def _text_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(_ANNOTATIONS).removesuffix(".sgm") + ".sgm")


def best_passes(paths: Iterable[Path]) -> list[Path]:
    """One .sgm path for each document, since the passes of annotation cover the same texts."""

    def rank(path: Path) -> int:
        return _PASSES.index(path.parent.name) if path.parent.name in _PASSES else len(_PASSES)

    best: dict[Path, Path] = {}
    for path in map(_text_path, paths):
        key = path.parent.parent / path.name if path.parent.name in _PASSES else path
        best[key] = min(best.get(key, path), path, key=rank)
    return [best[key] for key in sorted(best)]


def _genre(path: Path) -> str | None:
    folders = [parent.name for parent in path.resolve().parents[:2]]
    by_name = (genre for genre, prefixes in _GENRES.items() if path.name.startswith(prefixes))
    return next((folder for folder in folders if folder in _GENRES), None) or next(by_name, None)


def _anchors(file: File) -> Iterator[_Anchor]:
    for event in parse_xml(file).iter("event"):
        kind = ":".join(filter(None, (event.get("TYPE"), event.get("SUBTYPE"))))
        for mention in event.iter("event_mention"):
            place = f"{file.name}, mention {mention.get('ID')}"
            anchor = mention.find("anchor/charseq")
            offsets = [] if anchor is None else [anchor.get(name, "") for name in ("START", "END")]
            if anchor is None or not all(re.fullmatch(r"[0-9]{1,9}", offset) for offset in offsets):
                raise InputError(f"{place}: has no <anchor> with a <charseq> and its START and END. Add it.")
            yield _Anchor(int(offsets[0]), int(offsets[1]) + 1, kind, anchor.text or "", place)  # END is inclusive.


def _without_tags(source: str, anchors: list[_Anchor]) -> str:
    """The text that offsets count in. Ids, dates and speakers become blank lines, unless they hold a trigger."""
    starts = sorted(anchor.start for anchor in anchors)
    pieces, size = [], 0
    for tag, piece in zip(["", *_TAG.findall(source)], _TAG.split(source), strict=True):
        holds_trigger = bisect_left(starts, size) < bisect_left(starts, size + len(piece))
        pieces.append("\n" * len(piece) if _NOT_PROSE.match(tag) and not holds_trigger else piece)
        size += len(piece)
    return "".join(pieces)


def _unescaped(written: str, anchors: list[_Anchor]) -> tuple[str, tuple[Trigger, ...]]:
    """Offsets count an escape at its written length, so they move with each one before them."""
    ends, saved = [], [0]
    for escape in _ESCAPE.finditer(written):
        ends.append(escape.end())
        saved.append(saved[-1] + len(escape[0]) - 1)
    text = unescape(written)

    def moved(offset: int) -> int:
        return offset - saved[bisect_left(ends, offset + 1)]

    return text, tuple(
        parse_trigger(moved(item.start), moved(item.end), item.type, text, item.place) for item in anchors
    )


def _entries(file: File, request: Request) -> Iterator[Entry]:
    annotations = file.path.with_name(file.path.name.removesuffix(".sgm") + _ANNOTATIONS)
    labelled = request.labels and annotations.exists()
    anchors = list(_anchors(File(annotations, request.encoding))) if labelled else []
    source = file.document()
    readings = [_without_tags(reading, anchors) for reading in (source, source.replace("\r\n", "\n"))]
    written = max(readings, key=lambda reading: sum(anchor.fits(reading) for anchor in anchors))
    if wrong := next((anchor for anchor in anchors if not anchor.fits(written)), None):
        raise offsets_differ(wrong.place, written[wrong.start : wrong.end], wrong.text)
    text, triggers = _unescaped(written, anchors)
    events = triggers if labelled else None
    document = Example(text, events=events, doc_id=stem(file.path, ".sgm"), genre=_genre(file.path))
    return (Entry(sentence, file.name) for sentence in sentences_of(document))


def open_ace(path: Path, request: Request) -> Part:
    """`path` is either of a document's two files."""
    file = File(_text_path(path), request.encoding)
    return Part("ace", lambda: _entries(file, request), file)
