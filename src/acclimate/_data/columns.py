"""Finding the text, pair and label among a table's columns or an object's keys, by name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from acclimate._data.options import Request
from acclimate._errors import InputError, listed, warn
from acclimate._seeds import digest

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
_MOST_COLUMNS = 16_384  # As in Excel.
_ONE_WORD = re.compile(r"[\w.-]{1,30}", re.ASCII)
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


def _hidden(name: str) -> str:
    return f"(hidden:{digest(fold(name))[:10]})"


def stored_name(name: str, header: Sequence[str], request: Request) -> str:
    """As a model remembers it. A first row can pass for a header, so a name that could be a text is only a hash."""
    return name if _ONE_WORD.fullmatch(name) and known_names(header, request) else _hidden(name)


def known_names(cells: Iterable[str], request: Request) -> set[str]:
    """The usual, requested or remembered column names among `cells`."""
    fitted = (name for old in request.remembered for name in (*old["text"], old["pair"], old["label"]) if name)
    known = {*_KNOWN_NAMES, *asked_names(request), *map(fold, fitted)}
    longest = max(map(len, known)) + 100  # Folding a whole document would be wasted work.
    short = (cell for cell in islice(cells, _MOST_COLUMNS) if len(cell) < longest)
    return {fold(cell) for cell in short if fold(cell) in known or (request.remembered and _hidden(cell) in known)}


def with_remembered(names: Sequence[str], request: Request, source: str) -> Request:
    """The request, with the columns that the model was fitted on if the input has them and the user named no text."""
    if request.text_columns:
        return request
    folded, lacking = set(map(fold, names)), None
    revealed = {_hidden(name): name for name in names}
    for old in request.remembered:
        wanted = [*old["text"], *filter(None, [old["pair"]])]
        missing = [name for name in wanted if fold(revealed.get(name, name)) not in folded]
        if not missing:
            labels = (item["label"] for item in request.remembered if item["text"] == old["text"] and item["label"])
            label = next((own for label in labels if fold(own := revealed.get(label, label)) in folded), None)
            chosen = {"pair_column": revealed.get(old["pair"], old["pair"]), "label_column": label}
            kept: dict[str, Any] = {key: value for key, value in chosen.items() if getattr(request, key) is None}
            return replace(request, text_column=[revealed.get(name, name) for name in old["text"]], **kept)
        if len(missing) < len(wanted):
            lacking = lacking or f"{listed(wanted)}, but {source} lacks {listed(missing)}"
    # Bare texts and the picks of `suggest` hold the whole text under `text`.
    if lacking and not folded <= {"text", "textpair"} and "pickweight" not in folded:
        warn(f"The model was fitted on the columns {lacking}, so it may do worse. To choose, pass --text-column.")
    return request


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
    pairs = ", and for pairs of texts --pair-column too" if kind == "text" else ""
    return InputError(f"{source}: any of {listed(names)} could be the {kind}. Pass --{kind}-column{pairs}.")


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


def _paired(chosen: Columns, free: Sequence[str], request: Request, source: str) -> Columns:
    """With the text and the pair that have usual names. A text that the user named is the whole input."""
    folded = {fold(name): name for name in free}
    for first, second in _PAIR_NAMES if request.task in (None, "match") else ():
        has_first = fold(chosen.text) == first if chosen.text else first in folded
        has_second = fold(chosen.pair) == second if chosen.pair else second in folded
        if not (has_first and has_second):
            continue
        if chosen.text and not chosen.pair and request.task is None and second != "textpair":
            if request.labels:
                warn(f"{source}: read {chosen.text!r} alone. For pairs, add --pair-column {folded[second]!r}.")
            break
        return chosen._replace(text=chosen.text or folded[first], pair=chosen.pair or folded[second])
    return chosen


def named_columns(names: Sequence[str], request: Request, source: str) -> Columns:
    """The columns that the user named or that have a usual name. There may be no text among them."""
    chosen = chosen_columns(names, request, source)
    taken = chosen.taken
    free = [name for name in names if name not in taken]
    folded = {fold(name): name for name in free}
    text, pair, label = _paired(chosen, free, request, source)[:3]
    text = text or _detected(free, _TEXT_NAMES, "text", source)
    events = folded.get("events") if request.labels and request.task in (None, "events") else None
    if request.labels and events is None and request.task != "events":
        label = label or usual_label(free, source)
    if events and len(chosen.texts) > 1:
        raise InputError(f"{source}: the offsets in {events!r} count in one text. Pass --text-column once.")
    exact = {name.strip().lower(): name for name in free}
    return Columns(text, pair, label, events, exact.get("id"), exact.get("doc_id"))
