"""Finding the text, pair and label among a table's columns or an object's keys, by name."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acclimate._data.options import Request
from acclimate._errors import InputError, listed

# As `fold` spells them.
_TEXT_NAMES = ("text", "sentence", "review", "content", "body")
_PAIR_NAMES = (
    ("text", "textpair"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "answer"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("qtext", "atext"),
)
_LABEL_NAMES = ("label", "goldlabel", "class", "category", "sentiment", "target")
_KNOWN_NAMES = {*_TEXT_NAMES, *_LABEL_NAMES, *(name for pair in _PAIR_NAMES for name in pair), "events"}


class Columns(NamedTuple):
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    events: str | None = None
    id: str | None = None
    doc_id: str | None = None

    def __str__(self) -> str:
        return ", ".join(f"{kind}={name!r}" for kind, name in self._asdict().items() if name is not None)


def fold(name: object) -> str:
    """One spelling for `Gold Label`, `gold_label` and `goldLabel`."""
    return re.sub(r"(?<=[^\W_])[ _](?=[^\W_])", "", str(name).lstrip("\ufeff").strip().lower())


def as_index(choice: str | int | None) -> int | None:
    return int(str(choice)) if re.fullmatch(r"[0-9]{1,9}", str(choice)) else None


def asked_names(request: Request) -> set[str]:
    return {fold(choice) for choice in request.choices if choice is not None and as_index(choice) is None}


def known_names(cells: Iterable[str], request: Request) -> set[str]:
    """The usual or requested column names among `cells`."""
    asked = asked_names(request)
    longest = max(map(len, asked), default=0) + 100  # Folding a whole document would be wasted work.
    return {fold(cell) for cell in cells if len(cell) < longest} & (_KNOWN_NAMES | asked)


def _chosen(names: Sequence[str], choice: str | int | None, kind: str, source: str) -> str | None:
    if choice is None:
        return None
    if choice in names:
        return str(choice)
    if (index := as_index(choice)) is not None and index < len(names):
        return names[index]
    if found := [name for name in names if fold(name) == fold(choice)]:
        return found[0]
    raise InputError(f"{source} has no column {choice!r}. Its columns are {listed(names)}. Correct --{kind}-column.")


def chosen_columns(names: Sequence[str], request: Request, source: str) -> Columns:
    """The columns that the user named."""
    return Columns(
        _chosen(names, request.text_column, "text", source),
        _chosen(names, request.pair_column, "pair", source) if request.task in (None, "match") else None,
        _chosen(names, request.label_column, "label", source) if request.labels else None,
    )


def ambiguous(source: str, names: Iterable[str], kind: str) -> InputError:
    return InputError(f"{source}: any of {listed(names)} could be the {kind}. Pass --{kind}-column.")


def _detected(free: Sequence[str], candidates: Sequence[str], kind: str, source: str) -> str | None:
    """The column with the standard name (the first candidate), or else the only one with a known name."""
    found = (
        [name for name in free if name == candidates[0]]
        or [name for name in free if fold(name) == candidates[0]]
        or [name for name in free if fold(name) in candidates]
    )
    if len(found) > 1:
        raise ambiguous(source, found, kind)
    return found[0] if found else None


def named_columns(names: Sequence[str], request: Request, source: str) -> Columns:
    """The columns that the user named or that have a usual name. There may be no text among them."""
    text, pair, label, *_ = chosen_columns(names, request, source)
    free = [name for name in names if name not in (text, pair, label)]
    folded = {fold(name): name for name in free}
    if request.task in (None, "match"):
        for first, second in _PAIR_NAMES:
            has_first = fold(text) == first if text else first in folded
            has_second = fold(pair) == second if pair else second in folded
            if has_first and has_second:
                text, pair = text or folded[first], pair or folded[second]
                break
    text = text or _detected(free, _TEXT_NAMES, "text", source)
    events = folded.get("events") if request.labels and request.task in (None, "events") else None
    if request.labels and events is None and request.task != "events":
        label = label or _detected(free, _LABEL_NAMES, "label", source)
    exact = {name.strip().lower(): name for name in free}
    return Columns(text, pair, label, events, exact.get("id"), exact.get("doc_id"))
