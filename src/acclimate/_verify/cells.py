"""What people write in the `label` column: a class, a set of labels, or spans. An empty cell is not yet labelled."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from acclimate._data.cells import unpacked
from acclimate._data.values import parse_events, parse_label
from acclimate._errors import InputError, listed
from acclimate._runtime.examples import Example, Trigger
from acclimate._runtime.words import split_words

NONE = "none"
_MOST_SHOWN = 12
_SEPARATORS = (r"[;\n]", r"[;\n,]", r"[;\n,|#]")  # A label may hold the later ones.
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")
# [words](Type). The words may hold one level of brackets, as "[Ca2+] influx" does.
_MARK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])+)\] ?\(((?:[^()]|\([^()]*\))+)\)")
_BETWEEN_SPANS = re.compile(rf"((?:{_MARK.pattern}|[^;\n])+)")


def _loosely(label: str) -> str | float:
    """A spreadsheet turns `true` into `TRUE`, and `01` into `1` or `1,0`."""
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else " ".join(label.casefold().split())


def _find(value: Any, labels: Sequence[str], place: str) -> str | None:
    if isinstance(value, list | dict):
        return None
    if (label := parse_label(value, place)) is None or label in labels:
        return label
    alike = [known for known in labels if _loosely(known) == _loosely(label)]
    return alike[0] if len(alike) == 1 else None


def _known(value: Any, labels: Sequence[str], place: str) -> str:
    if (label := _find(value, labels, place)) is None:
        raise InputError(f"{place}: the model has no label {value!r:.80}. Its labels are {listed(labels)}.")
    return label


def _says_none(value: Any, labels: Sequence[str], place: str) -> bool:
    return value == [] or (str(value).strip().casefold() == NONE and not _find(value, labels, place))


def _read_class(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    if _says_none(value, labels, place):
        return replace(example, label=NONE)
    return replace(example, label=_known(value, labels, place))


def _read_set(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    parts = [] if _says_none(value, labels, place) else value if isinstance(value, list) else [value]
    for separator in _SEPARATORS if isinstance(value, str) else ():
        if not all(_find(part, labels, place) for part in parts):
            parts = [part.strip() for part in re.split(separator, value) if part.strip()] or parts
    return replace(example, labels=tuple(sorted({_known(part, labels, place) for part in parts})))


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
    letters, edges = "".join(text.split()), {edge for word in split_words(text) for edge in word}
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
            raise InputError(f"{place}: {shown} {cause}. Write {_SPANS.advice}.")
        yield from places[0]


def _read_spans(value: Any, example: Example, labels: Sequence[str], place: str) -> Example:
    if _says_none(value, (), place):
        return replace(example, events=())
    if isinstance(value, list):
        spans = list(parse_events(value, example.text, place) or ())
    else:
        spans = list(_marked_spans(str(value), example.text, place))
    return replace(
        example, events=tuple(sorted({span._replace(type=_known(span.type, labels, place)) for span in spans}))
    )


class Form(NamedTuple):
    """How one kind of label is written."""

    parse: Callable[[Any, Example, Sequence[str], str], Example]
    advice: str

    def instructions(self, labels: Sequence[str]) -> str:
        return f"Write {self.advice}. The labels are {listed(labels, _MOST_SHOWN)}."

    def read(self, cell: Any, example: Example, labels: Sequence[str], place: str) -> Example | None:
        """The example with the cell's labels, or None if it is empty."""
        value = unpacked(cell)
        if value is None or not str(value).strip():
            return None
        return self.parse(cell if isinstance(cell, str) and cell in labels else value, example, labels, place)


_SPANS = Form(_read_spans, f"each span as [its words](LABEL), with ; between two, or {NONE} if the text has no span")
FORMS = {  # By a task's `field`.
    "label": Form(_read_class, "one label for each text"),
    "labels": Form(_read_set, f"each text's labels with ; between them, or {NONE} if it has no label"),
    "events": _SPANS,
}
