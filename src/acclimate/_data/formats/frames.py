"""Typed tables: Parquet files, and Python's lists, DataFrames and datasets."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from acclimate._data.files import File
from acclimate._data.formats.records import Record, open_records
from acclimate._data.limits import check_expansion
from acclimate._data.options import Request
from acclimate._data.parts import Part
from acclimate._data.values import plain
from acclimate._errors import InputError

_ROWS_AT_ONCE = 1024
ClassNames = Mapping[str, Sequence[str]]  # By column.


def _with_class_names(fields: Mapping[str, Any], classes: ClassNames) -> Mapping[str, Any]:
    """`datasets` stores a class as its number, and -1 for none."""

    def named(value: Any, names: Sequence[str]) -> Any:
        value = plain(value)
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return (names[value] if 0 <= value < len(names) else None) if isinstance(value, int) else value

    return {**fields, **{key: named(fields[key], names) for key, names in classes.items() if key in fields}}


def _names_or_numbers(names: Sequence[str], request: Request) -> Sequence[str]:
    """Classes keep their numbers if the model, an earlier input or the label map knows them only by those."""
    numbers = [str(index) for index in range(len(names))]
    for known in (set(map(str, request.label_map)), set(request.known_labels)):
        if not known.isdisjoint(names):
            return names
        if not known.isdisjoint(numbers):
            return numbers
    return names


def _class_names(features: Any, request: Request) -> ClassNames:
    """From features in their JSON form. A list of tags has its names one level down."""
    found = {}
    for key, feature in features.items():
        inner = feature.get("feature", feature) if isinstance(feature, dict) else None
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            found[key] = _names_or_numbers(inner["names"], request) if inner is feature else inner["names"]
    return found


def _stored_class_names(metadata: Mapping[bytes, bytes] | None, request: Request) -> ClassNames:
    try:
        return _class_names(json.loads((metadata or {})[b"huggingface"])["info"]["features"], request)
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


@contextmanager
def _parquet_file(file: File) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with file.open() as stream:
        try:
            yield pyarrow.parquet.ParquetFile(stream)
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{file.name} is not a whole Parquet file ({error}). Export it again.") from None


def open_parquet(file: File, request: Request) -> Part:
    with _parquet_file(file) as table:
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        packed = sum(chunk.total_compressed_size for chunk in chunks)
        check_expansion(file.name, packed, sum(chunk.total_uncompressed_size for chunk in chunks))
        classes = _stored_class_names(table.schema_arrow.metadata, request)

    def records() -> Iterator[Record]:
        with _parquet_file(file) as table:
            rows = (row for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False) for row in batch.to_pylist())
            for index, row in enumerate(rows):
                yield Record(_with_class_names(row, classes), f"{file.name}, item {index}")

    return open_records("parquet", records, request, file.name, file)


def _python_rows(data: Any, request: Request, name: str) -> Iterable[Any]:
    if hasattr(data, "to_dicts"):  # polars
        return data.to_dicts()
    if hasattr(data, "to_pylist"):  # pyarrow
        return data.to_pylist()
    if hasattr(data, "columns") and hasattr(data, "to_dict"):  # Iterating over a DataFrame gives its column names.
        if len(set(data.columns)) < len(data.columns):
            raise InputError(f"{name} repeats a column name. Rename or drop one.")
        return data.to_dict("records")
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        remedy = " Choose one split, as in data['train']." if hasattr(data, "column_names") else ""
        raise InputError(f"Expected a path or a list of examples as {name}, found {type(data).__name__}.{remedy}")
    if hasattr(data, "with_format") and (features := getattr(data, "features", None)):
        classes = _class_names(features.to_dict(), request)
        return (_with_class_names(row, classes) for row in data.with_format(None))
    return data


def _python_record(item: Any, place: str) -> Record:
    item = plain(item)
    if item is None or isinstance(item, str):
        return Record({"text": item}, place, running=True)
    if isinstance(item, tuple | list) and len(item) == 2:
        return Record({"text": item[0], "text_pair": item[1]}, place)
    if not isinstance(item, Mapping):
        raise InputError(f"{place}: expected a text, a pair of texts or a dict, found {type(item).__name__}.")
    return Record({str(key): value for key, value in item.items()}, place)


def open_python(data: Any, request: Request, name: str) -> Part:
    rows = _python_rows(data, request, name)
    records = [_python_record(item, f"{name}, item {index}") for index, item in enumerate(rows)]
    return open_records(type(data).__name__, lambda: iter(records), request, name)
