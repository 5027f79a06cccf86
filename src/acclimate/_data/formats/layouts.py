"""The JSON layouts that preprocessing scripts give corpora of events and entities."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from acclimate._data.formats.tokens import Mention, check_spelling, join_tokens
from acclimate._data.parts import Fields
from acclimate._data.values import parse_id, parse_text, parse_trigger, plain
from acclimate._errors import InputError
from acclimate._runtime.examples import Example


def _sentence(tokens: Any, mentions: Iterable[Mention] | None, place: str, own_id: Any, doc_id: Any) -> Example:
    text, events = join_tokens(plain(tokens), mentions, place)
    return Example(text, events=events, id=parse_id(own_id, place), doc_id=parse_id(doc_id, place))


def _annotations(fields: Fields, key: str, labels: bool) -> Any:
    return plain(fields.get(key)) if labels else None


def _mentions(events: Any) -> list[Mention] | None:
    if events is None:
        return None
    spans = ((event["trigger"], event["event_type"]) for event in events)
    return [Mention(span["start"], span["end"], kind, span.get("text")) for span, kind in spans]


def _nlpcl(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    mentions = _mentions(_annotations(fields, "golden-event-mentions", labels))
    yield _sentence(fields["words"], mentions, place, None, None)


def _oneie(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    mentions = _mentions(_annotations(fields, "event_mentions", labels))
    yield _sentence(
        fields["tokens"], mentions, place, fields.get("sent_id", fields.get("wnd_id")), fields.get("doc_id")
    )


def _gliner(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    spans = _annotations(fields, "ner", labels)
    mentions = spans and [Mention(first, last + 1, kind) for first, last, kind, *_ in spans]
    yield _sentence(fields["tokenized_text"], mentions, place, fields.get("id"), None)


def _dygie(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    sentences, events = fields["sentences"], _annotations(fields, "events", labels)
    before = 0
    for tokens, own in zip(sentences, [None] * len(sentences) if events is None else events, strict=True):
        # An event's first item is its trigger: one token, counted from the start of the document.
        triggers = None if own is None else [event[0] for event in own]
        mentions = triggers and [Mention(at - before, at - before + 1, kind) for at, kind in triggers]
        yield _sentence(tokens, mentions, place, None, fields["doc_key"])
        before += len(tokens)


def _maven(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    events = _annotations(fields, "events", labels)
    mentions = defaultdict(list)
    for event in () if events is None else events:
        for mention in event["mention"]:
            start, end = plain(mention["offset"])
            mentions[mention["sent_id"]].append(Mention(start, end, event["type"], mention.get("trigger_word")))
    for index, sentence in enumerate(fields["content"]):
        own = None if events is None else mentions.pop(index, [])
        yield _sentence(sentence["tokens"], own, place, None, fields.get("id"))
    if mentions:
        raise InputError(f"{place}: the document has no sentence {next(iter(mentions))!r}. Correct the 'sent_id'.")


def _omnievent(fields: Fields, place: str, labels: bool) -> Iterator[Example]:
    text, events = parse_text(fields["text"], place), _annotations(fields, "events", labels)
    triggers = set()
    for event in () if events is None else events:
        for mention in event["triggers"] if event["type"] != "NA" else ():
            start, end = plain(mention["position"])
            triggers.add(parse_trigger(start, end, event["type"], text, place))
            check_spelling(text[start:end], mention.get("trigger_word"), place)
    own_id, doc_id = (parse_id(fields.get(key), place) for key in ("id", "doc_id"))
    found = None if events is None else tuple(sorted(triggers))
    yield Example(text, events=found, id=None if own_id == "NA" else own_id, doc_id=doc_id)


_LAYOUTS: dict[str, Callable[[Fields, str, bool], Iterator[Example]]] = {
    "nlpcl": _nlpcl,
    "OneIE": _oneie,
    "TextEE": _oneie,
    "DyGIE++": _dygie,
    "GLiNER": _gliner,
    "MAVEN": _maven,
    "OmniEvent": _omnievent,
}


def _first_has(value: Any, key: str) -> bool:
    value = plain(value)
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping) and key in value[0]


def find_layout(fields: Fields) -> str | None:
    if "golden-event-mentions" in fields:
        return "nlpcl"
    if "event_mentions" in fields:
        return "TextEE" if "wnd_id" in fields else "OneIE"
    if "tokenized_text" in fields and "ner" in fields:
        return "GLiNER"
    if "doc_key" in fields and "sentences" in fields:
        return "DyGIE++"
    if "content" in fields and _first_has(fields["content"], "tokens"):
        return "MAVEN"
    if "events" in fields:
        return "OmniEvent" if _first_has(fields["events"], "triggers") else None
    return None


def read_layout(layout: str, fields: Fields, place: str, line: int | None, labels: bool) -> list[Example]:
    try:
        return [replace(example, line=line) for example in _LAYOUTS[layout](fields, place, labels)]
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{place}: the file is in the {layout} layout, but this record is not ({cause}). Mend or remove it."
        ) from None
