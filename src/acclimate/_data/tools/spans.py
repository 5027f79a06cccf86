"""Spans as labelling tools write them: triples, or objects whose keys differ from tool to tool."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

from acclimate._data.cells import unpacked
from acclimate._data.values import offsets_differ, parse_trigger, plain
from acclimate._errors import InputError
from acclimate._runtime.examples import Trigger

_WORD = re.compile(r"[^\W\u0e00-\uffff]{2}")  # In a script that puts spaces between words.


class _Span(NamedTuple):
    start: Any
    end: Any
    type: Any
    text: Any = None

    def fits(self, text: str, *, exactly: bool) -> bool:
        if not isinstance(self.text, str):
            return True
        if not (type(self.start) is type(self.end) is int and self.end <= len(text)):
            return False
        found = text[self.start : self.end]
        return found == self.text if exactly else _squeezed(found) == _squeezed(self.text)


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", "").split())  # Label Studio spells a line end out.


def _as_spans(item: Any) -> list[_Span]:
    """One for each of its types, or none if `item` is no span."""
    item = plain(item)
    if isinstance(item, list | tuple) and len(item) == 3 and type(item[0]) is type(item[1]) is int:
        return [_Span(*item)]
    if not isinstance(item, Mapping):
        return []
    start, end = (item.get(key, item.get(f"{key}_offset")) for key in ("start", "end"))
    kinds = plain(item.get("labels", item.get("label", item.get("type"))))
    if start is None or end is None or kinds is None:
        return []
    return [_Span(start, end, kind, item.get("text")) for kind in (kinds if isinstance(kinds, list) else [kinds])]


def holds_spans(value: Any) -> bool:
    found = unpacked(value)
    return isinstance(found, list) and bool(found) and bool(_as_spans(found[0]))


def _from_utf16(spans: Sequence[_Span], text: str) -> list[_Span]:
    """A browser counts an emoji as two."""
    units = accumulate((1 + (letter > "\uffff") for letter in text), initial=0)
    at = {unit: index for index, unit in enumerate(units)}
    return [
        span._replace(start=at.get(span.start), end=at.get(span.end))
        if type(span.start) is type(span.end) is int
        else span
        for span in spans
    ]


def _inside_words(spans: Sequence[_Span], text: str) -> int:
    """How many edges cut a word or a character in two, or lie outside the text."""
    edges = [edge for span in spans for edge in span[:2] if edge != 0]
    return sum(type(edge) is not int or edge > len(text) or bool(_WORD.match(text, edge - 1)) for edge in edges)


def _located(spans: list[_Span], text: str, place: str, *, utf16: bool) -> list[_Span]:
    """With offsets in code points. The spans' stated texts tell what they were counted in."""
    shifted = _from_utf16(spans, text) if text and max(text) > "\uffff" else spans
    # Spans that a script imported into the tool come back in code points.
    if utf16 and _inside_words(shifted, text) <= _inside_words(spans, text):
        spans, shifted = shifted, spans
    for exactly, reading in product((True, False), (spans, shifted)):
        if all(span.fits(text, exactly=exactly) for span in reading):
            return reading
    # A model's spans, counted in Python, may stand beside an annotator's.
    mixed = [span if span.fits(text, exactly=False) else other for span, other in zip(spans, shifted, strict=True)]
    for span, chosen in zip(spans, mixed, strict=True):
        if not chosen.fits(text, exactly=False):
            start, end, _ = parse_trigger(span.start, span.end, span.type, text, place)
            raise offsets_differ(place, text[start:end], span.text)
    return mixed


def parse_spans(value: Any, text: str, place: str, *, utf16: bool = False) -> tuple[Trigger, ...] | None:
    """Triggers in text order, each span and type once. An empty field is unlabelled."""
    items = unpacked(value)
    if items is None or (isinstance(items, str) and not items.strip()):
        return None
    spans = []
    for item in items if isinstance(items, list) else [items]:
        if not (found := _as_spans(item)):
            raise InputError(f"{place}: expected a span's start, end and type, found {item!r:.80}. Mend or remove it.")
        spans += found
    located = _located(spans, text, place, utf16=utf16)
    return tuple(sorted({parse_trigger(*span[:3], text, place) for span in located}))
