"""Parquet and Arrow files, and the folders that Hugging Face's `save_to_disk` writes."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from acclimate._data.files import File
from acclimate._data.formats.class_names import ClassNames, class_names, stored_class_names, with_class_names
from acclimate._data.formats.records import open_records
from acclimate._data.limits import check_expansion
from acclimate._data.options import Request
from acclimate._data.parts import Part, Record
from acclimate._errors import InputError, listed

_ROWS_AT_ONCE = 1024


@contextmanager
def _opened(file: File, kind: str, reader: Callable[[Any], Any]) -> Iterator[Any]:
    import pyarrow

    with file.open() as stream:
        try:
            yield reader(stream)
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{file.name} is not a whole {kind} file ({error}). Export it again.") from None


def _unpacked_size(array: Any) -> int:
    """In bytes, with a dictionary's texts counted as often as they occur, and without making those copies."""
    from pyarrow import compute, types

    kind = array.type
    if types.is_dictionary(kind) and ("string" in str(kind.value_type) or "binary" in str(kind.value_type)):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(kind):
        return sum(map(_unpacked_size, array.flatten()))
    return _unpacked_size(array.values) if types.is_nested(kind) and hasattr(array, "values") else array.nbytes


def _check_batches(batches: Iterable[Any], name: str, packed: int) -> None:
    size = 0
    for batch in batches:
        size += sum(map(_unpacked_size, batch.columns))
        check_expansion(name, packed, size)


def _check_parquet(file: File, metadata: Any) -> None:
    """The sizes that a file states leave out what its dictionaries and runs of equal values stand for."""
    from pyarrow.parquet import ParquetFile

    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    packed = sum(chunk.total_compressed_size for chunk in chunks)
    check_expansion(file.name, packed, sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    # pyarrow cannot read these as a dictionary.
    deltas = {chunk.path_in_schema for chunk in chunks if any("DELTA" in name for name in chunk.encodings)}
    with _opened(file, "Parquet", lambda stream: ParquetFile(stream, read_dictionary=list(texts - deltas))) as table:
        # Group by group: each has its own dictionaries, and pyarrow cannot join nested ones.
        parts = (table.iter_batches(_ROWS_AT_ONCE, row_groups=[at], use_threads=False) for at in range(len(groups)))
        _check_batches(chain.from_iterable(parts), file.name, packed)


def _records(batches: Iterable[Any], classes: ClassNames, name: str) -> Iterator[Record]:
    for index, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        yield Record(with_class_names(row, classes), f"{name}, item {index}")


def open_parquet(file: File, request: Request) -> Part:
    from pyarrow.parquet import ParquetFile

    with _opened(file, "Parquet", ParquetFile) as table:
        _check_parquet(file, table.metadata)
        classes = stored_class_names(table.schema_arrow.metadata, request)

    def records() -> Iterator[Record]:
        with _opened(file, "Parquet", ParquetFile) as table:
            yield from _records(table.iter_batches(_ROWS_AT_ONCE, use_threads=False), classes, file.name)

    return open_records("parquet", records, request, file.name, file)


def _open_shards(kind: str, files: list[File], named: ClassNames, request: Request, name: str) -> Part:
    from pyarrow.ipc import open_stream

    for file in files:
        with _opened(file, "Arrow", open_stream) as batches:
            _check_batches(batches, file.name, file.size)

    def records() -> Iterator[Record]:
        for file in files:
            with _opened(file, "Arrow", open_stream) as batches:
                yield from _records(batches, named or stored_class_names(batches.schema.metadata, request), file.name)

    return open_records(kind, records, request, name, next(iter(files), None))


def open_arrow(file: File, request: Request) -> Part:
    return _open_shards("arrow", [file], {}, request, file.name)


def open_saved_dataset(folder: Path, paths: list[Path], request: Request) -> tuple[list[Part], list[Path]] | None:
    saved = [
        path.parent for path in paths if path.name == "dataset_info.json" and path.with_name("state.json").is_file()
    ]
    if not saved or request.format not in (None, "arrow"):
        return None
    if len(saved) > 1:
        splits = listed(str(split.relative_to(folder)) for split in saved)
        raise InputError(f"{folder} holds the splits {splits}. Choose one, as in {saved[0]}.")
    (split,) = saved
    state, info = (File(split / name, "utf-8").document() for name in ("state.json", "dataset_info.json"))
    try:
        shards = [split / Path(shard["filename"]).name for shard in json.loads(state)["_data_files"]]
        classes = class_names(json.loads(info).get("features") or {}, request)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{split}: state.json or dataset_info.json is damaged. Save the dataset again.") from None
    part = _open_shards("Hugging Face dataset", list(map(File, shards)), classes, request, str(split))
    return [part], [path for path in paths if path.parent != split and path.name != "dataset_dict.json"]
