"""What a tool's module gives, and the steps that several share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from acclimate._data.cells import unpacked
from acclimate._data.columns import ambiguous, chosen_label, has_usual_label
from acclimate._data.labels import as_label_set
from acclimate._data.options import Request
from acclimate._data.parts import Entry, Fields, Record, Records
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example

Merge = Callable[[list[Example]], Example | None]  # From the labelled rows of one text. None if they disagree.


class Export(NamedTuple):
    """A tool's records as flat rows, and the keys that hold what annotators decided. Other columns are detected."""

    rows: Records
    label: str | None = None  # Holds a label or a list of them.
    spans: str | None = None  # Holds what `spans.parse_spans` reads.
    text: str | None = None
    utf16: bool = False  # The tool counts an emoji as two.
    merge: Merge | None = None  # Given if a text has a row for each annotator or question.


class Tool(NamedTuple):
    name: str
    recognises: Callable[[Fields, Request], bool]  # One record that does so speaks for its file.
    read: Callable[[Records, Request, str], Export]  # The last argument names the file.


def with_field(records: Records, key: str, value: Callable[[Record], Any]) -> Records:
    return lambda: (record._replace(fields={**record.fields, key: value(record)}) for record in records())


def keys_of(records: Records) -> list[str]:
    return list(dict.fromkeys(key for record in records() for key in record.fields))


def objects(value: Any, place: str) -> list[Mapping[str, Any]]:
    """A field that must be a list of objects, or absent."""
    found = unpacked(value) or []
    if not isinstance(found, list) or not all(isinstance(item, Mapping) for item in found):
        raise InputError(f"{place}: expected a list of objects, found {found!r:.60}. Export the data again.")
    return found


def may_hold_labels(key: str, fields: Fields, request: Request) -> bool:
    """A key such as `entities` may be a mere extra beside a usual label, which then wins."""
    if request.label_column is not None:
        return request.label_column == key
    return "events" not in fields if request.task == "events" else not has_usual_label(fields)


def wants_spans(classes: Iterable[str], spans: Iterable[str], request: Request, name: str) -> bool:
    """Which to read, given the keys that hold each. The task decides, and classes win without one."""
    has_classes, has_spans = list(classes), list(spans)
    if request.task is None and has_classes and has_spans:
        warn(f"{name}: read the classes in {has_classes[0]!r}. For the spans in {has_spans[0]!r}, pass --task spans.")
    return request.task == "events" or (request.task is None and bool(has_spans) and not has_classes)


def negative(label: str, request: Request) -> str | None:
    """The class of a no, in a file that asks about one label only. A model's own name for it wins."""
    others = [known for known in request.known_labels if known != label]
    if request.label_sets:
        return None
    if label not in request.known_labels or f"not {label}" in others or not others:
        return f"not {label}"
    return others[0] if len(others) == 1 else None


def majority(answers: list[Example]) -> Example | None:
    keys = [(frozenset(as_label_set(answer).labels or ()), answer.events) for answer in answers]
    key, votes = Counter(keys).most_common(1)[0]
    return answers[keys.index(key)] if votes > len(keys) / 2 else None


def union(answers: list[Example]) -> Example:
    if answers[0].events is not None:
        return replace(answers[0], events=tuple(sorted({span for answer in answers for span in answer.events or ()})))
    labels = tuple(label for answer in answers for label in as_label_set(answer).labels or ())
    return replace(answers[0], label=None, labels=labels)


def merged(entries: Iterable[Entry], merge: Merge) -> Iterator[Entry]:
    """One entry for each text, where its first row stood."""
    by_text, undecided = defaultdict(list), []
    for entry in entries:
        by_text[entry.example.id, entry.example.text, entry.example.text_pair].append(entry)
    for first, *others in by_text.values():
        answers = [entry.example for entry in (first, *others) if entry.example.labelled]
        if (example := merge(answers) if answers else first.example) is None:
            undecided.append(first.place)
        yield first._replace(example=example or first.example.without_labels())
    if undecided:
        warn(
            f"The annotators of {len(undecided)} texts disagree with no majority, the first at {undecided[0]}. "
            "Those are unlabelled until you settle them in the tool."
        )


def by_vote(tasks: Sequence[tuple[Record, Sequence[Fields]]], blank: Any, request: Request, name: str) -> Export:
    """From each text's record and its annotators' answers by question. An answer that was left out is `blank`."""
    given = [item for _, answers in tasks for answer in answers for item in answer.items()]
    spans = list(dict.fromkeys(question for question, value in given if holds_spans(value)))
    classes = list(dict.fromkeys(question for question, value in given if question not in spans and value != []))
    if chosen := chosen_label(list(dict(given)), request, name):
        found, as_spans = [chosen], chosen in spans or (chosen not in classes and request.task == "events")
    else:
        as_spans = wants_spans(classes, spans, request, name)
        found = spans if as_spans else classes
    if len(found) > 1:
        raise ambiguous(name, found, "label")
    if not found and (unread := classes + spans):
        warn(f"{name}: the annotations in {listed(unread)} were left unread, since they do not fit the task.")
        return Export(lambda: (task for task, _ in tasks))
    key = next(iter(found or dict(given)), "label")  # With none found, annotators marked nothing in any text.
    rows = [
        task._replace(fields={**task.fields, key: value})
        for task, answers in tasks
        for value in [answer.get(key, blank) for answer in answers] or [None]
    ]
    return Export(lambda: iter(rows), None if as_spans else key, key if as_spans else None, merge=majority)
