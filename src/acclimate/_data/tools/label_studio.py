"""Label Studio's JSON, JSON-MIN and CSV exports, and the tasks that it imports."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.sax.saxutils import quoteattr

from acclimate._data.cells import unpacked
from acclimate._data.columns import chosen_label, has_usual_label, known_names, named_columns
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, by_vote, keys_of, objects
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Prediction

_OWN_COLUMNS = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement", "history")
_CLASS_TYPES = ("choices", "taxonomy", "rating")
_CONTROL = "label"  # The name of the control in the projects that `labelling_config` sets up.
_MOST_DISTINCT = 3  # A column with more values, all different, holds no classes.
_LONGEST_CHOICE = 100


def is_task(fields: Fields, request: Request) -> bool:
    """A task with its annotations, or one annotation with its task, as cloud storage is given."""
    if "task" in fields and "result" in fields:
        return isinstance(fields["task"], Mapping) and isinstance(fields["task"].get("data"), Mapping)
    return isinstance(fields.get("data"), Mapping) and bool(
        fields.keys() & {"annotations", "completions", "predictions"}
    )


def _as_task(record: Record) -> Record:
    fields = record.fields
    if "result" in fields and isinstance(fields.get("task"), Mapping):
        fields = {**fields["task"], "annotations": [fields]}
    if not isinstance(fields.get("data"), Mapping):
        raise InputError(f"{record.place}: a Label Studio task needs an object under 'data'. Mend or remove it.")
    return record._replace(fields=fields)


def _annotations(task: Record) -> list[list[Fields]]:
    """The results of each annotation that stands. Those marked as ground truth overrule the others."""
    found = objects(task.fields.get("annotations", task.fields.get("completions")), task.place)
    done = [item for item in found if not (item.get("was_cancelled") or item.get("skipped"))]
    truth = [item for item in done if item.get("ground_truth")]
    results = [objects(item.get("result"), task.place) for item in truth or done]
    return [[item for item in result if isinstance(item.get("value"), Mapping)] for result in results]


def _classes(value: Any) -> Any:
    """A control's value as a label or a list of them. A path in a taxonomy is one label."""
    item = value[0] if isinstance(value, list) and len(value) == 1 else value
    kind = next((kind for kind in _CLASS_TYPES if kind in item), None) if isinstance(item, Mapping) else None
    if kind is None:
        return value
    found = item[kind] if isinstance(item[kind], list) else [item[kind]]
    return [" > ".join(map(str, label)) if isinstance(label, list) else label for label in found]


def _answers(results: list[Fields], unread: set[str]) -> Fields:
    """One annotation's labels or spans by control. Controls of other kinds are added to `unread`."""
    found = defaultdict(list)
    for result in results:
        control, value = str(result.get("from_name")), result["value"]
        if "start" in value and "labels" in value:
            found[control].append({key: value.get(key) for key in ("start", "end", "labels", "text")})
        elif "start" not in value and _holds_classes(value):  # A choice may belong to a span, and not to the text.
            found[control] += _classes(value)
        else:
            unread.add(control)
    return found


def _flat(task: Record) -> Record:
    own = {"id": task.fields["id"]} if "id" in task.fields else {}
    return task._replace(fields={**own, **task.fields["data"]})


def read_tasks(records: Records, request: Request, name: str) -> Export:
    unlabelled, unread = Export(lambda: (_flat(_as_task(record)) for record in records())), set[str]()
    if not request.labels:
        return unlabelled
    tasks = [
        (_flat(task), [_answers(results, unread) for results in _annotations(task)])
        for task in map(_as_task, records())
    ]
    if unread and not any(answer for _, answers in tasks for answer in answers):
        warn(f"{name}: the annotations in {listed(sorted(unread))} were left unread, since they do not fit the task.")
        return unlabelled
    return by_vote(tasks, [], request, name)


def _holds_classes(value: Any) -> bool:
    found = unpacked(value)
    return _classes(found) is not found


def is_row(fields: Fields, request: Request) -> bool:
    """A row of CSV or JSON-MIN, with Label Studio's own columns or without."""
    if "annotation_id" in fields and "annotator" in fields:
        return "events" not in fields
    keys = ("label", "labels", "sentiment") if request.label_column is None else (str(request.label_column),)
    return any(key in fields and _holds_classes(fields[key]) for key in keys)


def _is_filled(row: Record, key: str) -> bool:
    return unpacked(row.fields.get(key)) not in (None, "")


def _is_annotated(row: Record, controls: Sequence[str] = ()) -> bool:
    return any(_is_filled(row, key) for key in (["annotation_id"] if "annotation_id" in row.fields else controls))


def _plain_controls(rows: list[Record], keys: list[str], request: Request, name: str) -> list[str]:
    """The columns that may hold one choice, which is written bare, like the data that was imported with the text."""
    free = named_columns(keys, replace(request, labels=False), name).unread(keys)
    left = [key for key in free if key not in _OWN_COLUMNS and not key.startswith("_data_")]
    left = [key for key in left if has_usual_label([key]) or not known_names([key], replace(request, remembered=()))]
    # JSON-MIN writes the controls between these two keys. CSV sorts its columns, and renames data like a control.
    written = {key for row in rows for key in _between(list(row.fields), "id", "annotator")}
    signs: list[Callable[[str], bool]] = [
        lambda key: key in written or f"_data_{key}" in keys,
        lambda key: not any(_is_filled(row, key) and not _is_annotated(row) for row in rows),
        lambda key: not _is_unique([str(row.fields[key]) for row in rows if _is_filled(row, key)]),
    ]
    for sign in signs:
        left = list(filter(sign, left)) or left
    return left


def _between(keys: list[str], first: str, last: str) -> list[str]:
    return keys[keys.index(first) + 1 : keys.index(last)] if first in keys and last in keys else []


def _is_unique(values: list[str]) -> bool:
    return len(set(values)) == len(values) > _MOST_DISTINCT or any(len(value) > _LONGEST_CHOICE for value in values)


def read_rows(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(records)
    rows, keys = list(records()), keys_of(records)
    if chosen := chosen_label(keys, request, name):
        controls, request = [chosen], replace(request, label_column=None)
    else:
        spans = [key for key in keys if any(holds_spans(row.fields.get(key)) for row in rows)]
        controls = [key for key in keys if any(_holds_classes(row.fields.get(key)) for row in rows)]
        if not controls and (request.task in ("classify", "match") or not (spans or request.task)):
            controls = _plain_controls(rows, [key for key in keys if key not in spans], request, name)
        controls += spans

    def answers(row: Record) -> list[Fields]:
        answer = {key: _classes(unpacked(row.fields[key])) for key in controls if _is_filled(row, key)}
        return [answer] if _is_annotated(row, controls) else []

    return by_vote([(row, answers(row)) for row in rows], [], request, name)


def to_import(pick: Fields, guess: Prediction) -> dict[str, Any]:
    """A task, with the guess as a prediction: it becomes a label only once an annotator submits it."""
    if "events" in guess:
        spans = [(event["start"], event["end"], event["type"]) for event in guess["events"]]
        kind = "labels"
        values = [{"start": a, "end": b, "text": guess["text"][a:b], "labels": [label]} for a, b, label in spans]
    else:
        kind, values = "choices", [{"choices": guess["labels"] if "labels" in guess else [guess["label"]]}]
    results = [{"from_name": _CONTROL, "to_name": "text", "type": kind, "value": value} for value in values]
    score = {"score": guess["score"]} if "score" in guess else {}
    return {"data": dict(pick), "predictions": [{"model_version": "acclimate", **score, "result": results}]}


def labelling_config(task: str, labels: Sequence[str], *, label_sets: bool = False) -> str:
    """The labelling interface that the tasks of `to_import` fit."""
    control, option = ("Labels", "Label") if task == "events" else ("Choices", "Choice")
    several = ' choice="multiple"' * label_sets
    lines = [
        "<View>",
        *(f'  <Text name="{key}" value="${key}"/>' for key in ("text", "text_pair")[: 1 + (task == "match")]),
        f'  <{control} name="{_CONTROL}" toName="text"{several}>',
        *(f"    <{option} value={quoteattr(label)}/>" for label in labels),
        f"  </{control}>",
        "</View>",
    ]
    return "\n".join(lines) + "\n"
