"""Python's lists, DataFrames and datasets."""

from collections.abc import Iterable, Mapping
from typing import Any

from acclimate._data.formats.class_names import class_names, with_class_names
from acclimate._data.formats.records import open_records
from acclimate._data.options import Request
from acclimate._data.parts import Part, Record
from acclimate._data.tools.spacy import unpaired
from acclimate._data.values import plain
from acclimate._errors import InputError


def _python_rows(data: Any, request: Request, name: str) -> Iterable[Any]:
    if hasattr(data, "to_dicts"):  # polars
        return data.to_dicts()
    if hasattr(data, "to_pylist"):  # pyarrow
        return data.to_pylist()
    if hasattr(data, "columns") and hasattr(data, "to_dict"):  # Iterating over a DataFrame gives its column names.
        if len(set(data.columns)) < len(data.columns):
            raise InputError(f"{name} repeats a column name. Rename or drop one.")
        return data.to_dict("records")
    if hasattr(data, "to_frame"):  # A Series is a table's column, whose cells may be numbers.
        return (cell if isinstance(plain(cell), Mapping | list | tuple) else {"text": cell} for cell in data)
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        remedy = " Choose one split, as in data['train']." if hasattr(data, "column_names") else ""
        raise InputError(f"Expected a path or a list of examples as {name}, found {type(data).__name__}.{remedy}")
    if hasattr(data, "with_format") and (features := getattr(data, "features", None)):
        classes = class_names(features.to_dict(), request)
        return (with_class_names(row, classes) for row in data.with_format(None))
    return data


def _python_record(item: Any, request: Request, place: str) -> Record:
    item = unpaired(plain(item))
    if item is None or isinstance(item, str):
        return Record({"text": item}, place, running=True)
    if isinstance(item, tuple | list) and len(item) == 2:
        if request.task not in (None, "match"):
            raise InputError(
                f"{place}: found two items, but the task {request.task!r} reads one text. Join them into one string, "
                "or give a dict with 'text' or 'tokens'."
            )
        return Record({"text": item[0], "text_pair": item[1]}, place)
    if not isinstance(item, Mapping):
        raise InputError(f"{place}: expected a text, a pair of texts or a dict, found {type(item).__name__}.")
    return Record({str(key): value for key, value in item.items()}, place)


def open_python(data: Any, request: Request, name: str) -> Part:
    rows = _python_rows(data, request, name)
    records = [_python_record(item, request, f"{name}, item {index}") for index, item in enumerate(rows)]
    return open_records(type(data).__name__, lambda: iter(records), request, name)
