"""What a label field means, which takes all of its values to tell: classes, sets of labels, or no labels at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from acclimate._data.options import Request
from acclimate._data.parts import Entry, Part
from acclimate._data.values import parse_label, plain
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Example, count_labels

THRESHOLD = 0.5  # A text gets each label that scores higher. Fitting moves the best threshold here, by an offset.
NONE = "none"  # What people write for a text to which no label applies.
_SEPARATORS = tuple(map(re.compile, (r";", r"#(?=[^#])", r",(?=\S)", r", ")))  # C# has one part.
_FRACTION = re.compile(r"[-+]?([0-9]*[.,][0-9]+(e-[0-9]+)?|[0-9]e-[0-9]+)")
_HALF = re.compile(r"[0-9]+,[05]")  # A rating with a decimal comma.
_FEWEST_SCORES = 8
_MARKS = {None: None, "-": None, "0": False, "0,0": False, "1": True, "1,0": True}  # As `parse_label` spells them.


def _as_mark(entry: Entry, name: str) -> str | None:
    value = None if entry.skip or entry.example.empty else plain(entry.fields.get(name))
    if isinstance(value, str):
        return parse_label(unicodedata.normalize("NFKC", value[:40]), entry.place) if value.isprintable() else "?"
    return parse_label(value, entry.place) if isinstance(value, int | float | None) else "?"


def _marked_columns(part: Part, names: list[str]) -> list[str]:
    """Those of `names` that hold nothing but 0 and 1."""
    filled: set[str] = set()
    for entry in part.entries():
        marks = {name: _as_mark(entry, name) for name in names}
        filled.update(name for name, mark in marks.items() if mark not in (None, "-"))
        names = [name for name in names if marks[name] in _MARKS]
        if len(names) < 2:
            break
    return [name for name in names if name in filled]


def with_marked_labels(part: Part, request: Request, source: str) -> Part:
    """With no label column, several columns of 0 and 1 are labels."""
    columns = part.columns
    if not request.labels or request.task == "events" or columns is None or columns.label or columns.events:
        return part
    free = columns.unread(part.names)
    names = _marked_columns(part, free) if len(free) > 1 else []
    if len(names) < 2:
        return part
    if others := [name for name in free if name not in names]:
        warn(f"{source}: the 0/1 columns {listed(names)} are the labels. Left unread: {listed(others)}.")

    def entries() -> Iterator[Entry]:
        for entry in part.entries():
            marks = [_MARKS[_as_mark(entry, name)] for name in names]
            labels = tuple(name.strip() for name, mark in zip(names, marks, strict=True) if mark)
            yield entry if set(marks) == {None} else entry._replace(example=replace(entry.example, labels=labels))

    return part._replace(format=f"{part.format} with a 0/1 column for each label", entries=entries)


def _joined_labels(values: Collection[str], whole: Collection[str], name: str) -> dict[str, list[str]]:
    """The parts of each value that is several labels: most of them also stand alone. Those in `whole` are one."""
    alone, found = {*values, *whole}, dict[str, list[str]]()
    for separator in _SEPARATORS:
        split = {
            value: [parse_label(part, name) or "" for part in separator.split(value.removesuffix(";"))]
            for value in values
            if value not in whole and value not in found and separator.search(value)
        }
        joined = {value: parts for value, parts in split.items() if len(set(parts)) == len(parts) and all(parts)}
        counts = Counter(part for parts in joined.values() for part in parts)
        ratings = len(joined) > 1 and all(map(_HALF.fullmatch, joined))
        if sum(counts[part] for part in alone) > counts.total() / 2 and not ratings:
            seen = alone.union(*(own for own in joined.values() if not alone.isdisjoint(own)))
            found |= {value: own for value, own in joined.items() if not seen.isdisjoint(own)}
            continue
        recurring = {part for part, count in counts.items() if count > 1}
        if doubtful := [value for value, own in joined.items() if alone & {*own} or recurring >= {*own}]:
            warn(f"{name}: {listed(doubtful, most=3)} counts as one label. To give a text several, write a JSON list.")
    return found


def _refuse_scores(labels: Iterable[str | None], name: str, column: str | None) -> None:
    fractions = [label for label in labels if label and _FRACTION.fullmatch(label)]
    if len(set(fractions)) == len(fractions) >= _FEWEST_SCORES:
        raise InputError(
            f"{name}: {repr(column) if column else 'the label'} holds scores such as {fractions[0]}, each different, "
            "and not classes. Round them to classes, or name another column with --label-column."
        )


def _positions(examples: list[Example], name: str) -> list[Example]:
    """Lists such as [0, 1, 0] mark labels by position."""
    lists = [example.labels for example in examples if example.labels is not None]
    lengths = set(map(len, lists))
    if len(lengths) != 1 or lengths <= {0, 1} or not {label for labels in lists for label in labels} <= {"0", "1"}:
        return examples
    warn(f"{name}: the labels are lists of 0 and 1, so each label is named by its position, from 0.")
    return [
        replace(example, labels=tuple(str(at) for at, mark in enumerate(example.labels) if mark == "1"))
        if example.labels
        else example
        for example in examples
    ]


def relabel(example: Example, names: Mapping[str, str]) -> Example:
    """With its labels renamed. An empty name drops the label, or the spans of that type."""
    if not names:
        return example
    if example.events is not None:
        renamed = {trigger._replace(type=names.get(trigger.type, trigger.type)) for trigger in example.events}
        return replace(example, events=tuple(sorted(trigger for trigger in renamed if trigger.type)))
    if example.labels is not None:
        return replace(example, labels=tuple(filter(None, (names.get(label, label) for label in example.labels))))
    return replace(example, label=example.label and (names.get(example.label, example.label) or None))


def _respellings(values: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Truth values take their known spelling, since each program has its own. A dash is a class only beside a plus."""
    truths = {label.lower(): label for label in reversed([*known]) if label.lower() in ("true", "false")}
    names = {value: truths[value.lower()] for value in values if value.lower() in truths and value not in known}
    signed = "-" in known or any(value.startswith("+") for value in (*values, *known))
    return names | ({"-": ""} if "-" in values and not signed else {})


def read_label_field(examples: list[Example], request: Request, name: str, column: str | None) -> list[Example]:
    """One file's examples, with joined labels split and withheld ones gone. Known labels stay as written."""
    known = [*request.renames, *request.known_labels]
    names = _respellings(count_labels(examples), known)
    examples = [relabel(example, names) for example in examples]
    values = dict.fromkeys(example.label for example in examples if example.label is not None)
    if list(values) == ["-1"] and "-1" not in known:
        warn(f"{name}: every label is -1, which marks labels that are withheld, so it was read as unlabelled.")
        return [replace(example, label=None) for example in examples]
    joined = _joined_labels(values, known, name)
    if request.label_sets and request.known_labels:
        joined |= {value: [] for value in values if value.lower() == NONE and value not in known}
    if joined:
        return [
            replace(example, label=None, labels=tuple(joined[example.label])) if example.label in joined else example
            for example in examples
        ]
    _refuse_scores((example.label for example in examples if example.label not in known), name, column)
    return _positions(examples, name)


def has_label_sets(examples: Iterable[Example]) -> bool:
    return any(example.labels and len(set(example.labels)) > 1 for example in examples)


def as_label_set(example: Example) -> Example:
    labels: Sequence[str] | None = example.labels if example.label is None else [example.label]
    return example if labels is None else replace(example, label=None, labels=tuple(dict.fromkeys(labels)))


def as_one_label(example: Example) -> Example:
    """Where no text has two labels, an empty list is a text that nobody has labelled yet."""
    if example.labels is None:
        return example
    return replace(example, label=next(iter(example.labels), None), labels=None)
