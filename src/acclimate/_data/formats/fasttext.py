"""fastText's training files: a text a line, with `__label__x` for each of its labels."""

import re
from collections.abc import Iterator

from acclimate._data.columns import Columns, known_names
from acclimate._data.files import File
from acclimate._data.formats.table import first_items
from acclimate._data.guessing import find_named
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, parse_fields

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def looks_like_fasttext(file: File, request: Request) -> bool:
    """Not a table whose cells merely keep the prefix."""
    lines = [line for line in first_items(file.lines(), len) if line.strip()]
    found = [label[1] for line in lines if (label := _LABEL.search(line))]
    if not found or request.choices or any(re.search("[,;|].", label) for label in found):
        return False
    headed = not _LABEL.search(lines[0]) and known_names(re.split("[\t,;|]", lines[0]), request)
    return not headed and (len(found) > len(lines) / 2 or any(map(_LABEL.match, lines)))


def open_fasttext(file: File, request: Request) -> Part:
    find_named({"text": []}, request, file.name)  # Refuses a request for another column.
    columns = Columns("text", label="label" if request.labels else None)

    def entries() -> Iterator[Entry]:
        for number, line in file.numbered():
            if line.strip():
                place = f"{file.name}, line {number}"
                fields = {"text": _LABEL.sub("", line), "label": _LABEL.findall(line) or None}
                yield Entry(parse_fields(fields, columns, request, place, number), place)

    return Part("fastText", entries, file, columns)
