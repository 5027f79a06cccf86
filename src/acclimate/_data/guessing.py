"""Telling headers and columns by their content, where names do not help."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from statistics import fmean

from acclimate._data.cells import unpacked
from acclimate._data.columns import Columns, ambiguous, chosen_columns, named_columns, with_remembered
from acclimate._data.options import Request
from acclimate._errors import InputError, listed, warn

Sample = Mapping[str, Sequence[str]]  # The first values of each column.
_NUMBER = re.compile(r"[-+]?[$€£]?\d[\d.,:/ \xa0T-]*([eE][-+]?\d+)?[%Z]?")  # Dates and times too.
_NO_NUMBER = re.compile(r"[-?]|nan?|n/a|none|null|[-+]?inf(inity)?|#(n/a|.+[!?])", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(_NUMBER.fullmatch(cell.strip()))


def filled(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _words(cell: str) -> float:
    """Scripts without spaces take about two characters for a word."""
    return len(cell[:200].split()) + sum(unicodedata.east_asian_width(letter) == "W" for letter in cell[:40]) / 2


def _is_prose(values: Sequence[str]) -> bool:
    lists = all(isinstance(unpacked(value), list) for value in values)
    return fmean(map(_words, values)) >= 2.5 and not (lists or all(map(is_number, values)))


def is_serial(values: Sequence[str]) -> bool:
    """Row numbers or ids. Two or three different digits are likelier to be labels."""
    coded = all(is_number(value) or (_words(value) == 1 and re.search(r"\d", value)) for value in values)
    return coded and len(set(values)) == len(values) and (len(values) > 3 or max(map(len, values)) > 2)


def is_category(values: Sequence[str]) -> bool:
    return bool(values) and len(set(values)) <= 0.7 * len(values) and not _is_prose(values)


def looks_like_header(first: Sequence[str], rest: Sequence[Sequence[str]], *, wary: bool) -> bool:
    """Whether a row with no known name stands apart from those below. If `wary`, being short is not enough."""
    names = filled(first)
    pairs = [(name.strip(), filled([row[at] for row in rest if at < len(row)])) for at, name in enumerate(first)]
    columns = [(name, values) for name, values in pairs if name and values]
    if len(names) > 1 and names == [str(at) for at in range(len(names))]:  # What pandas calls unnamed columns.
        return any(_is_prose(values) for _, values in columns)
    if any(map(is_number, names)) or any(name in values for name, values in columns):
        return False
    short = all(_words(name) <= 3 and name[-1] not in ".!?" for name in names)
    # A survey's headings are long too, but they are no statements.
    headings = short or not any(name[-1] in ".!" for name in names)
    above_numbers = [(name, values) for name, values in columns if all(map(is_number, values))]
    if any(_NO_NUMBER.fullmatch(name) for name, _ in above_numbers):
        return False
    if headings and any(short or len(values) > 2 for _, values in above_numbers):
        return True
    above_prose = any(_is_prose(values) and _words(name) < 3 for name, values in columns)
    above_classes = any(is_category(values) and len(set(values)) > wary for _, values in columns)
    return short and above_prose and (above_classes or (not wary and all(_words(name) == 1 for name in names)))


def _candidates(sample: Sample, taken: Columns) -> dict[str, list[str]]:
    """Columns that are still free, less empty ones, ids and copies."""
    seen = {tuple(filled(sample[name])) for name in taken.taken}
    found = {}
    for name, cells in sample.items():
        values = filled(cells)
        if values and tuple(values) not in seen and not is_serial(values):
            found[name] = values
            seen.add(tuple(values))
    return found


def _texts(free: Sample, count: int) -> list[str]:
    """The columns of prose. Where texts are a word or two, the `count` columns that vary most."""
    prose = [name for name, values in free.items() if _is_prose(values)]
    if len(prose) >= count:
        return prose
    worded = [name for name, values in free.items() if not all(map(is_number, values))]
    worded.sort(key=lambda name: (name in prose, len(set(free[name])), sum(map(len, free[name]))), reverse=True)
    return [name for name in free if name in worded[:count]]


def _with_texts(columns: Columns, found: Sequence[str], names: Sequence[str], request: Request, source: str) -> Columns:
    rest = iter(found)
    text = columns.text or next(rest, None)
    pair = columns.pair or next(rest, None)
    if text is None:
        raise InputError(f"{source}: found no text column among {listed(names)}. Pass --text-column.")
    if request.task == "match" and pair is None:
        raise InputError(
            f"{source}: matching needs two texts, but the columns are {listed(names)}. Pass --pair-column."
        )
    return columns._replace(text=text, pair=pair)


def _texts_missing(columns: Columns, request: Request) -> int:
    return (columns.text is None) + (request.task == "match" and columns.pair is None)


def find_named(sample: Sample, request: Request, source: str) -> Columns:
    """Columns by name. A text under a name of the user's own is taken if nothing else could be one."""
    names = list(sample)
    columns = named_columns(names, with_remembered(names, request, source), source)
    missing = _texts_missing(columns, request)
    if not missing:
        return columns
    prose = [name for name, values in _candidates(sample, columns).items() if _is_prose(values)]
    if len(prose) > missing:
        raise ambiguous(source, prose, "pair" if columns.text else "text")
    columns = _with_texts(columns, prose if columns.text is None else [], names, request, source)
    warn(f"{source}: no column has a usual name for text, so {listed(prose)} was read. To choose, pass --text-column.")
    return columns


def one_column(request: Request, source: str, *, labelled: bool = False) -> Columns:
    """The columns of a format that has none to choose from. A request for another is refused."""
    find_named({"text": []}, request, source)
    return Columns("text", label="label" if labelled and request.labels else None)


def find_unnamed(sample: Sample, request: Request, source: str) -> Columns:
    """The columns of a table with no header."""
    names = list(sample)
    columns = chosen_columns(names, request, source)
    if len(names) == 1 and not any(columns):
        columns = Columns(names[0])
    free = _candidates(sample, columns)
    missing = _texts_missing(columns, request)
    texts = _texts(free, missing) if missing else []
    if len(texts) == 2 and len(free) == 2 and request.task == "classify":  # A class may have a long name.
        texts = [name for name in texts if len(set(free[name])) > len(free[name]) / 2] or texts
    if len(texts) > missing + (request.task is None and columns.pair is None):
        raise ambiguous(source, texts, "pair" if columns.text else "text")
    columns = _with_texts(columns, texts, names, request, source)
    if columns.label is not None or not request.labels or request.task == "events":
        return columns
    rest = [name for name in free if name not in texts]
    labels = [name for name in rest if not _is_prose(free[name]) or (missing and request.task == "classify")]
    if len(labels) > 1 and request.text_column is None:
        raise ambiguous(source, labels, "label")
    return columns._replace(label=labels[0]) if len(labels) == 1 else columns
