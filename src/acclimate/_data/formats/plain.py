"""Unlabelled text: one text a line, or one document a file."""

from collections.abc import Iterator

from acclimate._data.files import File, stem
from acclimate._data.guessing import one_column
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part, parse_fields
from acclimate._runtime.examples import Example


def open_lines(file: File, request: Request) -> Part:
    columns = one_column(request, file.name)

    def entries() -> Iterator[Entry]:
        for number, line in file.numbered():
            place = f"{file.name}, line {number}"
            yield Entry(parse_fields({"text": line}, columns, request, place, number), place, running=True)

    return Part("text", entries, file, columns)


def open_document(file: File, request: Request) -> Part:
    def entries() -> Iterator[Entry]:
        text = file.document()
        text = text.strip() if request.task == "classify" else text
        yield Entry(Example(text, doc_id=stem(file.path, file.suffix), line=1), file.name, running=True)

    return Part("document", entries, file, one_column(request, file.name))
