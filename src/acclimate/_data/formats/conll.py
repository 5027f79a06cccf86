"""CoNLL: a token a line, its tag in the last column, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from acclimate._data.columns import as_index, known_names
from acclimate._data.examples import Example
from acclimate._data.files import File, stem
from acclimate._data.formats.table import Line, commonest, first_items
from acclimate._data.formats.tokens import PREFIXED_TAG, group_tags, join_tokens
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._errors import InputError

DOCUMENT_START = "-DOCSTART-"
_TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "event", "trigger")
_NO_TAG = ("0", "o", "_", "-")  # In a file that has no O.
_COMMENT = re.compile(r"#\s*[\w .]+ = .*|# newdoc\b.*|#(begin|end) document.*")


class _Shape(NamedTuple):
    tabs: bool
    width: int
    rows: list[list[str]]  # The first tokens' lines.


def _cells(line: str, tabs: bool) -> list[str]:
    # Not str.split(): a no-break space can be a token.
    if not line.strip(" \t"):
        return []
    if tabs and "\t" in line:
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    return re.split(r" +", line.strip(" "))


def _lines(file: File, tabs: bool) -> Iterator[Line]:
    """Without comments and a header. A `#` with a tag beside it is a token."""
    first = True
    for number, line in file.numbered():
        cells = _cells(line, tabs or "\t" in line)
        if line.startswith("#") and "\t" not in line and (tabs or _COMMENT.fullmatch(line[:500])):
            continue
        if not (first and len(cells) > 1 and cells[-1].lower() in _TAG_HEADINGS and cells[-1] != "EVENT"):
            yield Line(number, cells)
        first = first and not cells


def _find_shape(file: File) -> _Shape:
    head = [line for line in first_items(file.lines(), len) if line.strip()]
    tabs = sum("\t" in line for line in head) > len(head) / 2
    tokens = (cells for _, cells in _lines(file, tabs) if cells and cells[0] != DOCUMENT_START)
    rows = first_items(tokens, lambda cells: sum(map(len, cells)))
    return _Shape(tabs, commonest(map(len, rows)), rows)


def _is_headed_table(file: File, request: Request) -> bool:
    """Short texts with the class O look like tokens, but have a table's header and no gaps between sentences."""
    head = "".join(first_items(file.lines(), len)).strip().splitlines()
    return bool(head) and len(known_names(head[0].split("\t"), request)) > 1 and all(map(str.strip, head))


def looks_like_conll(file: File, request: Request) -> bool:
    if request.task != "events" and _is_headed_table(file, request):
        return False
    _, width, rows = _find_shape(file)
    regular = [row for row in rows if len(row) == width]
    if width < 2 or len(regular) < 0.9 * len(rows):
        return False
    if sum(" " in cell for row in regular for cell in row[:-1]) > len(regular) / 5:
        return False
    tags = [row[-1] for row in regular]
    prefixed = all(tag == "O" or PREFIXED_TAG.fullmatch(tag) for tag in tags)
    if prefixed and any(tag == "O" or tag.startswith("B-") for tag in tags):
        return True
    return tags.count("O") > (0 if request.task == "events" else len(tags) / 2)


def _column(choice: str | int | None, default: int, width: int, kind: str, name: str) -> int:
    index = default if choice is None else as_index(choice)
    if index is None or index >= width:
        raise InputError(f"{name} has no column {choice!r}. For CoNLL, --{kind}-column takes 0 to {width - 1}.")
    return index


def _sentences(file: File, shape: _Shape) -> Iterator[tuple[int, list[Line]]]:
    """Each sentence's lines, with the number of document markers before it."""
    documents = 0
    kinds = groupby(_lines(file, shape.tabs), lambda line: line.cells[0] == DOCUMENT_START if line.cells else None)
    for is_marker, group in kinds:
        if is_marker:
            documents += 1
        elif is_marker is not None:
            lines = list(group)
            if odd := next((line for line in lines if len(line.cells) != shape.width), None):
                raise InputError(
                    f"{file.name}, line {odd.number}: expected {shape.width} columns, found {len(odd.cells)}. "
                    "Give each token a line of its own, with its tag."
                )
            yield documents, lines


def open_conll(file: File, request: Request, *, in_folder: bool = False) -> Part:
    shape = _find_shape(file)
    if not shape.rows:
        return Part("conll", lambda: iter(()), file)
    rows = [row for row in shape.rows if len(row) == shape.width]
    numbered = shape.width > 2 and all(row[0].isdecimal() for row in rows)
    token = _column(request.text_column, int(numbered), shape.width, "text", file.name)
    tag = _column(request.label_column, shape.width - 1, shape.width, "label", file.name)
    tags = [row[tag] for row in rows]
    outside = ("O",) if "O" in tags else ("O", *_NO_TAG)
    labelled = request.labels and shape.width > 1
    if labelled and len(tags) > 20 and not any(item in outside or PREFIXED_TAG.fullmatch(item) for item in tags):
        raise InputError(f"{file.name}: column {tag} marks every token, so it holds no triggers. Pass --label-column.")
    name = stem(file.path, file.suffix)

    def entries() -> Iterator[Entry]:
        for document, lines in _sentences(file, shape):
            place = f"{file.name}, line {lines[0].number}"
            mentions = group_tags([cells[tag] for _, cells in lines], outside) if labelled else None
            text, events = join_tokens([cells[token] for _, cells in lines], mentions, place)
            doc_id = f"{name}-{document}" if document else name if in_folder else None
            yield Entry(Example(text, events=events, doc_id=doc_id, line=lines[0].number), place)

    return Part("conll", entries, file)
