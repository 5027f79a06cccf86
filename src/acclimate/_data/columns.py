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
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
)
_LABEL_NAMES = ("label", "goldlabel", "class", "category", "sentiment", "target")
SENTENCE_NUMBERS = ("sentence #", "sentence#", "sentenceid", "sentenceidx", "sentid")  # Of a table with a token a row.
_OTHER_NAMES = ("labels", "events", "tokens", "nertags", "annotationid", *SENTENCE_NUMBERS)
_KNOWN_NAMES = {*_TEXT_NAMES, *_LABEL_NAMES, *(name for pair in _PAIR_NAMES for name in pair), *_OTHER_NAMES}
_BOOKKEEPING = re.compile(r"id|idx|index|docid|domain|pickweight|column0|unnamed: 0|__indexlevel0__")


class Columns(NamedTuple):
    text: str | tuple[str, ...] | None = None  # Several are joined.
    pair: str | None = None
    label: str | None = None
    events: str | None = None
    id: str | None = None
    doc_id: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if isinstance(self.text, str) else self.text or ()

    @property
    def taken(self) -> list[str]:
        return [*self.texts, *(name for name in self[1:] if isinstance(name, str))]

    def unread(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that nothing is read from, less row numbers and the like."""
        taken = self.taken
        return [name for name in names if name not in taken and not _BOOKKEEPING.fullmatch(fold(name))]

    def __str__(self) -> str:
        return ", ".join(f"{kind}={name!r}" for kind, name in self._asdict().items() if name is not None)


def fold(name: object) -> str:
    """One spelling for `Gold Label`, `gold_label` and `goldLabel`."""
    return re.sub(r"(?<=[^\W_])[ _](?=[^\W_])", "", str(name).lstrip("\ufeff").strip().lower())


def as_index(choice: str | int | None) -> int | None:
    return int(str(choice)) if re.fullmatch(r"[0-9]{1,9}", str(choice)) else None


def asked_names(request: Request) -> set[str]:
    return {fold(choice) for choice in request.choices if as_index(choice) is None}


def known_names(cells: Iterable[str], request: Request) -> set[str]:
    """The usual or requested column names among `cells`."""
    asked = asked_names(request)
    longest = max(map(len, asked), default=0) + 100  # Folding a whole document would be wasted work.
    return {fold(cell) for cell in cells if len(cell) < longest} & (_KNOWN_NAMES | asked)


def _chosen(names: Sequence[str], choice: str | int, kind: str, source: str) -> str:
    if choice in names:
        return str(choice)
    if (index := as_index(choice)) is not None and index < len(names):
        return names[index]
    if found := [name for name in names if fold(name) == fold(choice)]:
        return found[0]
    raise InputError(f"{source} has no column {choice!r}. Its columns are {listed(names)}. Correct --{kind}-column.")


def chosen_columns(names: Sequence[str], request: Request, source: str) -> Columns:
    """The columns that the user named."""
    texts = tuple(_chosen(names, choice, "text", source) for choice in request.text_columns)
    pair = request.pair_column if request.task in (None, "match") else None
    return Columns(
        texts if len(texts) > 1 else next(iter(texts), None),
        None if pair is None else _chosen(names, pair, "pair", source),
        chosen_label(names, request, source),
    )


def chosen_label(names: Sequence[str], request: Request, source: str) -> str | None:
    choice = request.label_column
    return _chosen(names, choice, "label", source) if request.labels and choice is not None else None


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


def usual_label(names: Sequence[str], source: str) -> str | None:
    return _detected(names, _LABEL_NAMES, "label", source) or _detected(names, ("labels",), "label", source)


def has_usual_text(names: Iterable[str]) -> bool:
    return any(fold(name) in _TEXT_NAMES for name in names)


def has_usual_label(names: Iterable[str]) -> bool:
    return any(fold(name) in (*_LABEL_NAMES, "labels", "events") for name in names)


def named_columns(names: Sequence[str], request: Request, source: str) -> Columns:
    """The columns that the user named or that have a usual name. There may be no text among them."""
    chosen = chosen_columns(names, request, source)
    text, pair, label, taken = chosen.text, chosen.pair, chosen.label, chosen.taken
    free = [name for name in names if name not in taken]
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
        label = label or usual_label(free, source)
    if events and len(chosen.texts) > 1:
        raise InputError(f"{source}: the offsets in {events!r} count in one text. Pass --text-column once.")
    exact = {name.strip().lower(): name for name in free}
    return Columns(text, pair, label, events, exact.get("id"), exact.get("doc_id"))
