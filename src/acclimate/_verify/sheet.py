"""verify.csv: the sample with an empty `label` column, and the rows that come back, in any order and format."""

import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from acclimate._data.columns import fold
from acclimate._data.guard import unguard
from acclimate._data.hashes import text_hash
from acclimate._data.options import ReadOptions
from acclimate._data.parts import Entry
from acclimate._data.reading import Data, Reader
from acclimate._data.values import plain
from acclimate._data.writing import write_table
from acclimate._errors import BadRowsError, InputError, listed
from acclimate._runtime.examples import Example
from acclimate._runtime.tasks import Task
from acclimate._seeds import digest
from acclimate._terminal import printable
from acclimate._verify.cells import FORMS
from acclimate._verify.sample import Sample

_KEY = "key"
_LONGEST_CELL = 32_000  # Excel cuts a text a little after that.
_LONGEST_VALUE = 40  # Of a text that a spreadsheet may take for a date, a time or an amount.
_NOT_IN_EVERY_ENCODING = re.compile(r"[^A-Za-z0-9]")
_MOST_SHOWN = 50


def _keys(sample: Sample) -> list[str]:
    """They differ between samples, and begin with a letter so that no spreadsheet takes one for a number."""
    salt = digest([text_hash(text.example) for text in sample.texts])[:6]
    return [f"v{salt}-{number}" for number in range(1, len(sample.texts) + 1)]


def write_sheet(sample: Sample) -> str:
    rows = [{_KEY: key, **text.example.to_json()} for key, text in zip(_keys(sample), sample.texts, strict=True)]
    names = [name for name in (_KEY, "id", "text", "text_pair") if any(name in row for row in rows)]
    write_table([*names, "label"], rows, stream := io.StringIO())
    return f"\ufeff{stream.getvalue()}"  # Excel needs the mark to read UTF-8.


def _letters(text: str | None) -> str:
    return "".join(unicodedata.normalize("NFC", unguard(text or "")).split())


def _wording(example: Example) -> tuple[str, str]:
    return _letters(example.text), _letters(example.text_pair)


def _survived(found: str, written: str) -> bool:
    """Whether a spreadsheet may have made this of a text: cut it, read it as a number, date, truth value or formula,
    or changed the characters that depend on an encoding.
    """
    if found.casefold() == written.casefold() or not any(map(str.isalpha, written)):
        return True
    if len(found) > _LONGEST_CELL // 2 and written.startswith(found[:-1]):
        return True
    if written.casefold() in ("true", "false") or (found.startswith("#") and written.startswith(tuple("=+-@"))):
        return True
    if all(len(text) <= _LONGEST_VALUE and any(map(str.isdigit, text)) for text in (found, written)):
        return True
    plain_found, plain_written = (_NOT_IN_EVERY_ENCODING.sub("", text) for text in (found, written))
    return plain_found == plain_written and (bool(plain_written) or "?" in found)


class _Finder:
    """Which text of the sample a row is: by its key, or without one by its text."""

    def __init__(self, sample: Sample) -> None:
        self._wordings = [_wording(text.example) for text in sample.texts]
        self._by_key = {key: at for at, key in enumerate(_keys(sample))}
        self._by_text = {wording: at for at, wording in enumerate(self._wordings)}
        self._texts = sample.texts

    def find(self, entry: Entry, fields: Mapping[str, Any]) -> int | None:
        wording, key = _wording(entry.example), str(plain(fields.get(_KEY)) or "").strip().lower()
        if not key:
            return self._by_text.get(wording)
        at = self._by_key.get(key)
        if at is None or "text" not in fields or wording == self._wordings[at]:
            return at
        # Another row's text means that one column was sorted without the others.
        moved = wording in self._by_text and any(map(str.isalpha, self._wordings[at][0]))
        if moved or not all(map(_survived, wording, self._wordings[at])):
            raise InputError(
                f"{entry.place}: the text is not the one that was drawn for the key {key}, which begins "
                f"{self._texts[at].example.text[:60]!r}. Restore it or delete the row, and write only under 'label'."
            )
        return at


def _label_column(reader: Reader, asked: object, field: str) -> str:
    names = [fold(name) for name in reader.names]
    wanted = [fold(asked)] if asked is not None else ["label", field]
    if (column := next((name for name in wanted if name in names), None)) is None:
        raise InputError(
            f"{reader.name} has no column {wanted[0]!r}. Its columns are {listed(reader.names)}. "
            "Give the model's verify.csv with that column filled in, or name another with --label-column."
        )
    if names.count(column) > 1:
        raise InputError(f"{reader.name} has more than one column {column!r}. Keep one.")
    return column


def _rows(reader: Reader) -> Iterator[tuple[Entry, dict[str, Any]]]:
    for entry in reader.entries():
        if not entry.skip:
            yield entry, {fold(name): value for name, value in entry.fields.items()}


def _refuse(name: str, faults: Sequence[str]) -> None:
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        rest = [f"And {len(faults) - _MOST_SHOWN} more."] if len(faults) > _MOST_SHOWN else []
        lines = [f"{name} has {len(faults)} rows to mend:", *faults[:_MOST_SHOWN], *rest]
        raise BadRowsError("\n".join(map(printable, lines)))


def read_sheet(data: Data, options: ReadOptions, sample: Sample, task: Task) -> dict[int, Example]:
    """The labelled examples, by their place in the sample. Every row that is at fault is listed in one error."""
    # Whatever the task, the file is a table of texts, or of pairs.
    shape = "match" if any(text.example.text_pair is not None for text in sample.texts) else "classify"
    reading = replace(options, task=shape, label_column=None, remembered=())
    reader = Reader(data, reading, role="labelled sample", labels=False)
    column, finder = _label_column(reader, options.label_column, task.field), _Finder(sample)
    form, found = FORMS[task.field], dict[int, tuple[Example, str]]()
    faults, strangers, known = [], 0, False
    for entry, fields in _rows(reader):
        try:
            at, cell = finder.find(entry, fields), plain(fields.get(column))
            known = known or at is not None
            if at is not None:
                example = form.read(cell, sample.texts[at].example, task.labels, entry.place, options.renames)
                if example and (first := found.setdefault(at, (example, entry.place)))[0] != example:
                    faults.append(f"{entry.place}: this text has another label at {first[1]}. Keep one of the two.")
            elif cell is not None and str(cell).strip():
                strangers += 1
                faults.append(f"{entry.place}: this row is not in the model's verify.csv. Restore or delete it.")
        except InputError as error:
            faults.append(str(error))
    if strangers == len(faults) > 0 and not known:
        raise InputError(
            f"{reader.name} is not this model's verify.csv: none of its rows is in that sample. Each fit draws its "
            "own. To score a model on any labelled file, use `acclimate evaluate`."
        )
    _refuse(reader.name, faults)
    return {at: example for at, (example, _) in found.items()}
