"""fastText's training files: a text a line, with `__label__x` for each of its labels."""

import re
from collections.abc import Iterator

from acclimate._data.columns import known_names
from acclimate._data.files import File
from acclimate._data.formats.table import first_items
from acclimate._data.guessing import one_column
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, parse_fields
from acclimate._errors import InputError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# doccano writes each line as a cell of CSV: its labels, a space, the text, a space, and its comments.
_QUOTED = re.compile(r'"(__label__| (?!.*__label__))')
_COMMENTS = re.compile(r" __comment__.*", re.DOTALL)


def looks_like_fasttext(file: File, request: Request) -> bool:
    """Not a table whose cells merely keep the prefix."""
    lines = [line.removeprefix('"') for line in first_items(file.lines(), len) if line.strip()]
    found = [label[1] for line in lines if (label := _LABEL.search(line))]
    if not found or request.choices or any(re.search('[,;|].|"', label) for label in found):
        return False
    headed = not _LABEL.search(lines[0]) and known_names(re.split("[\t,;|]", lines[0]), request)
    return not headed and (len(found) > len(lines) / 2 or any(map(_LABEL.match, lines)))


def _unquoted(file: File) -> Iterator[tuple[int, str]]:
    lines = enumerate(file.lines(), start=1)
    for number, line in lines:
        if not _QUOTED.match(line):
            yield number, line
            continue
        pieces, quotes = [line], line.count('"')
        while quotes % 2:
            if not (piece := next(lines, (0, ""))[1]):
                raise InputError(f"{file.name}, line {number}: a quote is never closed. Check that the file is whole.")
            pieces.append(piece)
            quotes += piece.count('"')
        yield number, "".join(pieces).rstrip()[1:].removesuffix('"').replace('""', '"')


def open_fasttext(file: File, request: Request) -> Part:
    columns = one_column(request, file.name, labelled=True)

    def entries() -> Iterator[Entry]:
        for number, written in _unquoted(file):
            if written.strip():
                place, line = f"{file.name}, line {number}", _COMMENTS.sub("", written)
                fields = {"text": _LABEL.sub("", line), "label": _LABEL.findall(line) or None}
                yield Entry(parse_fields(fields, columns, request, place, number), place)

    return Part("fastText", entries, file, columns)
