"""Label Studio's JSON, JSON-MIN and CSV exports, and the tasks that it imports."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from acclimate._data.cells import unpacked
from acclimate._data.columns import ambiguous, chosen_label, known_names, named_columns
from acclimate._data.options import Request
from acclimate._data.parts import Fields, Record, Records
from acclimate._data.tools.common import Export, keys_of, objects, wants_spans, with_field
from acclimate._data.tools.spans import holds_spans
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import Prediction

_OWN_COLUMNS = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_CLASS_TYPES = ("choices", "taxonomy", "rating")
_CONTROL = "label"  # The name of the control in the projects that `labelling_config` sets up.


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
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]
    kind = next((kind for kind in _CLASS_TYPES if kind in value), None) if isinstance(value, Mapping) else None
    if kind is None:
        return value
    found = value[kind] if isinstance(value[kind], list) else [value[kind]]
    return [" > ".join(map(str, item)) if isinstance(item, list) else item for item in found]


def _kind(value: Fields) -> str:
    if "start" in value:  # A choice may belong to a span, and not to the text.
        return "spans" if "labels" in value else "other"
    return "classes" if any(kind in value for kind in _CLASS_TYPES) else "other"


def _control(classes: Sequence[str], spans: Sequence[str], request: Request, name: str) -> tuple[str | None, bool]:
    """The control to read, and whether it marks spans."""
    if chosen := chosen_label([*classes, *spans], request, name):
        return chosen, chosen in spans
    as_spans = wants_spans(classes, spans, request, name)
    found = spans if as_spans else classes
    if len(found) > 1:
        raise ambiguous(name, found, "label")
    return next(iter(found), None), as_spans


def _answer(results: list[Fields], control: str, as_spans: bool) -> list[Any]:
    values = [result["value"] for result in results if str(result.get("from_name")) == control]
    if as_spans:
        return [{key: value.get(key) for key in ("start", "end", "labels", "text")} for value in values]
    return [label for value in values if _kind(value) == "classes" for label in _classes(value)]


def _majority(answers: list[list[Any]]) -> list[Any] | None:
    keys = [frozenset(map(repr, answer)) for answer in answers]
    votes = Counter(keys)
    return next((answer for answer, key in zip(answers, keys, strict=True) if votes[key] > len(keys) / 2), None)


def _flat(task: Record, **more: Any) -> Record:
    own = {"id": task.fields["id"]} if "id" in task.fields else {}
    return task._replace(fields={**own, **task.fields["data"], **more})


def read_tasks(records: Records, request: Request, name: str) -> Export:
    unlabelled = Export(lambda: (_flat(_as_task(record)) for record in records()))
    if not request.labels:
        return unlabelled
    tasks = [(task, _annotations(task)) for task in map(_as_task, records())]
    controls: dict[str, dict[str, None]] = defaultdict(dict)
    for result in (result for _, annotations in tasks for results in annotations for result in results):
        controls[_kind(result["value"])][str(result.get("from_name"))] = None
    control, as_spans = _control(list(controls["classes"]), list(controls["spans"]), request, name)
    if control is None:
        if unread := [item for found in controls.values() for item in found]:
            warn(f"{name}: the annotations in {listed(unread)} were left unread, since they do not fit the task.")
        if unread or not as_spans:
            return unlabelled
        control = _CONTROL  # Annotators found no span in any text.
    answers = [_majority([_answer(results, control, as_spans) for results in annotations]) for _, annotations in tasks]
    if split := [task for (task, done), answer in zip(tasks, answers, strict=True) if done and answer is None]:
        warn(
            f"The annotators of {len(split)} tasks disagree with no majority, the first at {split[0].place}. "
            "Those are unlabelled. To settle one, mark an annotation as ground truth."
        )
    rows = [_flat(task, **{control: answer}) for (task, _), answer in zip(tasks, answers, strict=True)]
    return Export(lambda: iter(rows), spans=control) if as_spans else Export(lambda: iter(rows), label=control)


def _holds_classes(value: Any) -> bool:
    found = unpacked(value)
    return _classes(found) is not found and isinstance(_classes(found), list)


def is_row(fields: Fields, request: Request) -> bool:
    """A row of CSV or JSON-MIN, with Label Studio's own columns or without."""
    if "annotation_id" in fields and "annotator" in fields:
        return "events" not in fields
    keys = ("label", "labels", "sentiment") if request.label_column is None else (str(request.label_column),)
    return any(key in fields and _holds_classes(fields[key]) for key in keys)


def _plain_controls(keys: Sequence[str], request: Request, name: str) -> list[str]:
    """One choice is written bare, like the task's own data. Its column has a usual name, or is the only one left."""
    columns = named_columns(keys, request, name)
    left = [key for key in columns.unread(keys) if key not in _OWN_COLUMNS and not known_names([key], request)]
    if columns.label is None:
        return left if len(left) == 1 and columns.text else []
    if left and columns.text and columns.label != _CONTROL:
        warn(f"{name}: read {columns.label!r}. If the annotations are in {listed(left)}, pass --label-column.")
    return [columns.label]


def read_rows(records: Records, request: Request, name: str) -> Export:
    if not request.labels:
        return Export(records)
    keys = keys_of(records)

    def holding(test: Callable[[Any], bool]) -> Iterator[str]:
        return (key for key in keys if any(test(record.fields.get(key)) for record in records()))

    spans = list(holding(holds_spans))
    others = [key for key in keys if key not in spans]
    if control := chosen_label(keys, request, name):
        as_spans = control in spans
    else:
        bare = not spans or request.task in ("classify", "match")
        classes = list(holding(_holds_classes)) or (_plain_controls(others, request, name) if bare else [])
        control, as_spans = _control(classes, spans, request, name)
    if control is None or as_spans:
        return Export(records, spans=control)
    return Export(with_field(records, control, lambda row: _classes(unpacked(row.fields.get(control)))), label=control)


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
