"""CoNLL: a token a line, its tag in one of the columns, and a blank line after each sentence."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from acclimate._data.columns import ambiguous, as_index, known_names
from acclimate._data.files import File, stem
from acclimate._data.formats.table import Line, commonest, first_items
from acclimate._data.formats.tags import Tagging, mark_spans
from acclimate._data.formats.tokens import join_tokens
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.tools.token_tables import is_token_header
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example

DOCUMENT_START = "-DOCSTART-"
_TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "event", "trigger")
_NO_TAG = ("0", "o", "_", "-")  # In a file that has no O.
_NO_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # CoNLL-U's ids for a contraction of the next words, and for an elided one.
_CONLLU_WIDTH = 10
_MOST_COLUMNS = 200  # So that a very long line of prose is not split into all its words.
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
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t", _MOST_COLUMNS)]
    return re.split(r" +", line.strip(" "), maxsplit=_MOST_COLUMNS)


def _is_heading(cells: list[str]) -> bool:
    tag_first = cells[0].lower() in _TAG_HEADINGS and cells[-1].lower() in ("word", "token")
    return tag_first or (cells[-1].lower() in _TAG_HEADINGS and cells[-1] != "EVENT" and not mark_spans(cells[:1]))


def _lines(file: File, tabs: bool) -> Iterator[Line]:
    """Without comments and a header. A `#` with a tag beside it is a token."""
    first = True
    for number, line in file.numbered():
        cells = _cells(line, tabs or "\t" in line)
        if line.startswith("#") and "\t" not in line and (tabs or _COMMENT.fullmatch(line[:500])):
            continue
        if len(cells) == _CONLLU_WIDTH and _NO_WORD.fullmatch(cells[0]):
            continue
        if not (first and len(cells) > 1 and _is_heading(cells)):
            yield Line(number, cells)
        first = first and not cells


def _find_shape(file: File) -> _Shape:
    head = [line for line in first_items(file.lines(), len) if line.strip() and not _COMMENT.match(line[:500])]
    tabs = sum("\t" in line for line in head) > len(head) / 2
    tokens = (cells for _, cells in _lines(file, tabs) if cells and cells[0] != DOCUMENT_START)
    rows = first_items(tokens, lambda cells: sum(map(len, cells)))
    return _Shape(tabs, commonest(map(len, rows)), rows)


def _is_headed_table(file: File, request: Request) -> bool:
    """Short texts with the class O look like tokens, but have a table's header and no gaps between sentences."""
    head = "".join(first_items(file.lines(), len)).strip().splitlines()
    names = head[0].split("\t") if head else []
    if is_token_header(tuple(names)):
        return True
    return request.task != "events" and len(known_names(names, request)) > 1 and all(map(str.strip, head))


def _regular(shape: _Shape) -> list[list[str]]:
    return [row for row in shape.rows if len(row) == shape.width]


def _is_conllu(shape: _Shape) -> bool:
    rows = _regular(shape)
    return shape.width == _CONLLU_WIDTH and all(row[0].isdecimal() for row in rows) and rows[0][0] == "1"


def _tag_columns(shape: _Shape) -> list[int]:
    """The columns that could hold the tags, the likeliest first."""
    columns = list(zip(*_regular(shape), strict=True))
    found = [at for at, tags in enumerate(columns) if mark_spans(tags) or tags.count("O") > len(tags) / 2]
    if columns and shape.width - 1 not in found and columns[-1].count("O") > len(columns[-1]) / 5:
        found.append(shape.width - 1)
    return found[::-1]


def looks_like_conll(file: File, request: Request) -> bool:
    if _is_headed_table(file, request):
        return False
    shape = _find_shape(file)
    rows = _regular(shape)
    if shape.width < 2 or len(rows) < 0.9 * len(shape.rows):
        return False
    tag = next(iter(_tag_columns(shape)), shape.width - 1)
    if sum(" " in cell for row in rows for at, cell in enumerate(row) if at != tag) > len(rows) / 5:
        return False
    tags = [row[tag] for row in rows]
    if tag < shape.width - 1 and not shape.tabs and len(set(tags)) == 1:
        return False  # Short lines of prose that share the word O.
    if mark_spans(tags) or (_is_conllu(shape) and all(row[6].isdecimal() or row[6] == "_" for row in rows)):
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


def _misc(cell: str) -> dict[str, str]:
    """CoNLL-U's `key=value` items. An item with no key is one more tag of the item before."""
    items = (item.partition("=") for item in re.split(r"\|(?=[^|=]*=)", cell))
    return {key: value for key, equals, value in items if equals}


def _misc_key(file: File, shape: _Shape, request: Request) -> str | None:
    values = defaultdict(set)
    for _, lines in _sentences(file, shape):
        for key, value in (item for line in lines for item in _misc(line.cells[-1]).items()):
            values[key].add(value)
    if request.label_column is not None:
        if request.label_column not in values:
            raise InputError(f"{file.name} has no MISC key {request.label_column!r}. Its keys are {listed(values)}.")
        return str(request.label_column)
    found = [
        key for key, tags in values.items() if "O" in tags or (mark_spans({*tags, "O"}) and max(map(len, tags)) > 1)
    ]
    if len(found) > 1:
        raise ambiguous(file.name, found, "label")
    if not found:
        warn(
            f"{file.name} was read as unlabelled, since no column or MISC key holds tags such as B-Attack. "
            f"The keys left unread are {listed(values)}. To read one, pass --label-column."
        )
    return next(iter(found), None)


def _find_tags(file: File, shape: _Shape, request: Request) -> tuple[int, Callable[[list[str]], str] | None, str]:
    """The tags' column, what gets a line's tag if tags are wanted, and words for where they are."""
    likely, last = _tag_columns(shape), shape.width - 1
    choice = request.label_column
    if _is_conllu(shape) and as_index(choice) is None and (choice is not None or not likely):
        key = _misc_key(file, shape, request) if request.labels else None
        if key is None:
            return last, None, ""
        return last, lambda cells: _misc(cells[-1]).get(key, "O"), f" with tags under {key!r}"
    tag = _column(choice, next(iter(likely), last), shape.width, "label", file.name)
    if not request.labels or shape.width == 1:
        return tag, None, ""
    if choice is None and len(likely) > 1:
        warn(
            f"{file.name}: the columns {listed(likely[::-1])} hold tags, and {tag} was read. "
            "To choose, pass --label-column."
        )
    tags = [row[tag] for row in _regular(shape)]
    if len(tags) > 20 and not any(item in ("O", *_NO_TAG) or mark_spans([item, "O"]) for item in tags):
        raise InputError(f"{file.name}: column {tag} marks every token, so it holds no spans. Pass --label-column.")
    return tag, lambda cells: cells[tag], "" if tag == last else f" with tags in column {tag}"


def _token_column(shape: _Shape, tag: int, request: Request, name: str) -> int:
    if len(request.text_columns) > 1:
        raise InputError(f"{name} is CoNLL, which has one column of tokens. Pass --text-column once.")
    free = [at for at in range(shape.width) if at != tag] or [0]
    numbered = len(free) > 1 and all(row[free[0]].isdecimal() for row in _regular(shape))
    return _column(next(iter(request.text_columns), None), free[numbered], shape.width, "text", name)


def open_conll(file: File, request: Request, *, in_folder: bool = False) -> Part:
    shape = _find_shape(file)
    if not shape.rows:
        return Part("conll", lambda: iter(()), file)
    tag, tag_of, where = _find_tags(file, shape, request)
    token = _token_column(shape, tag, request, file.name)
    tags = {tag_of(line.cells) for _, lines in _sentences(file, shape) for line in lines} if tag_of else set()
    tagging = Tagging(tags, ("O", "_", "-") if "O" in tags else ("O", *_NO_TAG))
    name = stem(file.path, file.suffix)

    def entries() -> Iterator[Entry]:
        for document, lines in _sentences(file, shape):
            place = f"{file.name}, line {lines[0].number}"
            mentions = tagging.mentions([tag_of(cells) for _, cells in lines]) if tag_of else None
            text, events = join_tokens([cells[token] for _, cells in lines], mentions, place)
            doc_id = f"{name}-{document}" if document else name if in_folder else None
            yield Entry(Example(text, events=events, doc_id=doc_id, line=lines[0].number), place)

    return Part(f"conll{where}", entries, file)
