"""Finding the text, pair and label among a table's columns or an object's keys."""

from collections.abc import Sequence
from typing import NamedTuple

from acclimate._data.options import ReadOptions
from acclimate._errors import InputError, listed

_TEXT_NAMES = ("text", "sentence", "review", "content", "body")
_PAIR_NAMES = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "answer"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("qtext", "atext"),
)
_LABEL_NAMES = ("label", "gold_label", "class", "category", "sentiment", "target")
_KNOWN_NAMES = {*_TEXT_NAMES, *_LABEL_NAMES, *(name for pair in _PAIR_NAMES for name in pair)}


class Columns(NamedTuple):
    text: str
    pair: str | None
    label: str | None
    events: str | None
    id: str | None
    doc_id: str | None


def _fold(name: object) -> str:
    return str(name).strip().lower()


def is_header(cells: Sequence[str], options: ReadOptions, source: str) -> bool:
    """A first row is a header if it holds a known or requested column name."""
    chosen = (options.text_column, options.pair_column, options.label_column)
    named = {_fold(choice) for choice in chosen if choice is not None and not str(choice).isdecimal()}
    if named or _KNOWN_NAMES & {_fold(cell) for cell in cells}:
        return True
    if options.text_column is None:
        raise InputError(
            f"{source}: found no text column in the first row, {listed(cell[:40] for cell in cells)}. "
            "Pass --text-column with a name or, if the file has no header, a 0-based index."
        )
    return False


def _chosen(names: Sequence[str], choice: str | int | None, source: str) -> str | None:
    if choice is None:
        return None
    if choice in names:
        return str(choice)
    if str(choice).isdecimal() and int(choice) < len(names):
        return names[int(choice)]
    if found := [name for name in names if _fold(name) == _fold(choice)]:
        return found[0]
    raise InputError(f"{source} has no column {choice!r}. Its columns are {listed(names)}.")


def _detected(free: dict[str, str], candidates: Sequence[str], kind: str, source: str) -> str | None:
    """The column with the standard name (the first candidate), or else the only one with a known name."""
    found = [free[name] for name in candidates if name in free]
    if len(found) > 1 and candidates[0] not in free:
        raise InputError(f"{source}: any of {listed(found)} could be the {kind}. Pass --{kind}-column.")
    return found[0] if found else None


def find_columns(names: Sequence[str], options: ReadOptions, source: str, *, labels: bool) -> Columns:
    text = _chosen(names, options.text_column, source)
    pair = _chosen(names, options.pair_column, source) if options.task in (None, "match") else None
    label = _chosen(names, options.label_column, source) if labels else None
    free = {_fold(name): name for name in names if name not in (text, pair, label)}
    if options.task in (None, "match"):
        for first, second in _PAIR_NAMES:
            has_first = _fold(text) == first if text else first in free
            has_second = _fold(pair) == second if pair else second in free
            if has_first and has_second:
                text, pair = text or free[first], pair or free[second]
                break
    text = text or _detected(free, _TEXT_NAMES, "text", source)
    if text is None:
        raise InputError(f"{source}: found no text column among {listed(names)}. Pass --text-column.")
    if options.task == "match" and pair is None:
        raise InputError(
            f"{source}: matching needs two texts, but the columns are {listed(names)}. Pass --pair-column."
        )
    events = free.get("events") if labels and options.task in (None, "events") else None
    if labels and events is None and options.task != "events":
        label = label or _detected(free, _LABEL_NAMES, "label", source)
    return Columns(text, pair, label, events, free.get("id"), free.get("doc_id"))
