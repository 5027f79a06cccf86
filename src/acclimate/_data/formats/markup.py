"""TimeML, and question-answer pairs in tags."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from acclimate._data.columns import Columns
from acclimate._data.files import File, stem
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.sentences import sentences_of
from acclimate._data.values import parse_text, parse_trigger
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, Trigger


def parse_xml(file: File) -> Element:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import fromstring

    content = file.document()
    try:
        return fromstring(content.lstrip() if content.lstrip().startswith("<?xml") else content)
    except DefusedXmlException:
        raise InputError(f"{file.name} declares XML entities, which are never expanded. Write them out.") from None
    except ParseError as error:
        raise InputError(
            f"{file.name}, line {error.position[0]}: not valid XML ({str(error).partition(':')[0]}). "
            "Check that the file is whole, and that & and < in its text are written &amp; and &lt;."
        ) from None


def _flatten(body: Element) -> tuple[str, list[tuple[int, int, Element]]]:
    """The text without its tags, and the span of each EVENT. Not recursive, since tags may nest to any depth."""
    pieces, size, events = [], 0, []
    stack: list[tuple[Element, int | None]] = [(body, None)]
    while stack:
        element, start = stack.pop()
        if start is None:
            stack.append((element, size))
            stack.extend((child, None) for child in reversed(element))
            piece = element.text
        else:
            if element.tag == "EVENT":
                events.append((start, size, element))
            piece = None if element is body else element.tail
        pieces.append(piece or "")
        size += len(piece or "")
    return "".join(pieces), events


def _timeml_trigger(text: str, start: int, end: int, event: Element, name: str) -> Trigger:
    return parse_trigger(
        start, end, event.get("class"), text, f"{name}, event {event.get('eid', text[start:end][:40])}"
    )


def open_timeml(file: File, request: Request) -> Part:
    def entries() -> Iterator[Entry]:
        root = parse_xml(file)
        bodies = list(root.iter("TEXT"))
        if not bodies and root.tag != "TimeML":
            raise InputError(f"{file.name} is not TimeML: it has no <TimeML> or <TEXT> element. Check --format.")
        document = Example("", doc_id=(root.findtext("DOCID") or "").strip() or stem(file.path, file.suffix))
        outside = set(root.iter("EVENT"))
        for body in bodies or [root]:
            text, events = _flatten(body)
            outside -= {event for *_, event in events}
            triggers = tuple(_timeml_trigger(text, *event, file.name) for event in events) if request.labels else None
            yield from (Entry(item, file.name) for item in sentences_of(replace(document, text=text, events=triggers)))
        if outside and request.labels:
            yield Entry(document, file.name, skip="being titles or headers with events, outside <TEXT>")

    return Part("timeml", entries, file)


def open_qa_pairs(file: File, request: Request) -> Part:
    """The layout of answer-selection corpora. It is not XML: nothing is escaped, so it is read by line."""

    def entries() -> Iterator[Entry]:
        question = tag = None
        for number, line in file.numbered():
            place = f"{file.name}, line {number}"
            if tag is not None:
                text = parse_text(line.replace("\t", " ").strip(), place)
                if tag == "question":
                    question = text
                elif question is None:
                    raise InputError(f"{place}: an answer comes before any <question>. Move it below its question.")
                else:
                    label = str(int(tag == "positive")) if request.labels else None
                    yield Entry(Example(question, text, label, line=number), place)
            opened = re.fullmatch(r"<(question|positive|negative)>", line.strip())
            tag = opened[1] if opened else None

    if request.task not in (None, "match"):
        raise InputError(f"{file.name} holds pairs of texts, which are for the task 'match', not {request.task!r}.")
    return Part("qa-pairs", entries, file, Columns("question", "positive or negative"))
