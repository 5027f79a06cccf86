"""Examples from a file or from Python objects."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from acclimate._data.columns import Columns, find_columns
from acclimate._data.examples import Example
from acclimate._data.formats import Record, read_records
from acclimate._data.options import ReadOptions
from acclimate._data.values import parse_events, parse_id, parse_label, parse_text
from acclimate._errors import InputError, warn

Data: TypeAlias = str | os.PathLike[str] | Iterable[str | tuple[str, str] | Mapping[str, Any]]


def describe(data: Data, role: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else f"the {role}"


def _python_records(data: Any, name: str) -> list[Record]:
    if hasattr(data, "columns") and hasattr(data, "to_dict"):
        data = data.to_dict("records")  # Iterating over a DataFrame would give its column names as texts.
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError(f"Expected a path or a list of examples as {name}, found {type(data).__name__}.")
    records = []
    for index, item in enumerate(data):
        place = f"{name}, item {index}"
        if isinstance(item, str):
            item = {"text": item}
        elif isinstance(item, tuple | list) and len(item) == 2:
            item = {"text": item[0], "text_pair": item[1]}
        elif not isinstance(item, Mapping):
            raise InputError(f"{place}: expected a text, a pair of texts or a dict, found {type(item).__name__}.")
        records.append(Record(place, item))
    return records


def _parse(record: Record, columns: Columns) -> Example:
    place, fields = record
    for name in (columns.text, columns.pair):
        if name is not None and name not in fields:
            raise InputError(f"{place}: has no {name!r}, though other rows do.")
    text = parse_text(fields[columns.text], place)
    return Example(
        text=text,
        text_pair=parse_text(fields[columns.pair], place).strip() if columns.pair else None,
        label=parse_label(fields.get(columns.label), place) if columns.label else None,
        events=parse_events(fields.get(columns.events), text, place) if columns.events else None,
        id=parse_id(fields.get(columns.id)) if columns.id else None,
        doc_id=parse_id(fields.get(columns.doc_id)) if columns.doc_id else None,
    )


def _relabel(example: Example, label_map: Mapping[str, str]) -> Example | None:
    """Apply the label map. A dropped class takes its examples with it; a dropped event type only its triggers."""
    if example.events is not None:
        renamed = {trigger._replace(type=label_map.get(trigger.type, trigger.type)) for trigger in example.events}
        return replace(example, events=tuple(sorted(trigger for trigger in renamed if trigger.type)))
    if example.label is None:
        return example
    label = label_map.get(example.label, example.label)
    return replace(example, label=label) if label else None


def read_examples(
    data: Data, options: ReadOptions, *, role: str = "data", labels: bool = True, keep_empty: bool = False
) -> list[Example]:
    """Read `data` whole. With `labels=False` its label fields are not even parsed."""
    name = describe(data, role)
    is_path = isinstance(data, str | os.PathLike)
    records = read_records(Path(name), options) if is_path else _python_records(data, name)
    if not records:
        if keep_empty:
            return []
        raise InputError(f"Found no examples in {name}: it is empty.")
    names = list(dict.fromkeys(key for record in records for key in record.fields))
    columns = find_columns(names, options, name, labels=labels)
    label_map = {parse_label(old, name) or "": parse_label(new, name) or "" for old, new in options.label_map.items()}
    examples, empty = [], []
    for record in records:
        example = _parse(record, columns)
        if not (columns.events or options.task == "events"):  # Trigger offsets count the white space too.
            example = replace(example, text=example.text.strip())
        if example.empty and not keep_empty:
            empty.append(record.place)
        elif relabelled := _relabel(example, label_map):
            examples.append(relabelled)
    if empty:
        warn(f"Skipped {len(empty)} of {len(records)} rows for having no text, the first at {empty[0]}.")
    if not examples:
        raise InputError(f"Found no examples in {name}: every row is empty or dropped by the label map.")
    return examples


def read_labelled(data: Data, options: ReadOptions, *, role: str) -> list[Example]:
    """Read examples that must have labels. Unlabelled rows among them are left out with a warning."""
    examples = read_examples(data, options, role=role)
    labelled = [example for example in examples if example.labelled]
    if not labelled:
        remedy = "Give each row an 'events' list" if options.task == "events" else "Name the column with --label-column"
        raise InputError(f"Found no labels in {describe(data, role)}, and the {role} must be labelled. {remedy}.")
    if missing := len(examples) - len(labelled):
        warn(f"Skipped {missing} of {len(examples)} rows of {describe(data, role)} for having no label.")
    return labelled
