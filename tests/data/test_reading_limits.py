"""Input past a stated limit is refused, and input at it is read."""

import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import samples

from acclimate import InputError
from acclimate._data import limits
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples


@pytest.fixture
def read(tmp_path):
    return lambda name, content: read_examples(samples.write(tmp_path, {name: content}), ReadOptions())


@pytest.mark.parametrize(
    ("name", "form"), [("a.txt", "a\n%s\n"), ("a.csv", 'text,label\n"%s",x\n'), ("a.jsonl", '\n{"text": "%s"}\n')]
)
def test_the_longest_text(read, name, form):
    assert len(read(name, form % ("a" * limits.LONGEST_TEXT))[-1].text) == limits.LONGEST_TEXT
    with pytest.raises(InputError, match="line 2: a text is longer than the limit of 10,000,000"):
        read(name, form % ("a" * (limits.LONGEST_TEXT + 1)))


@pytest.mark.parametrize("lines", [1, 2])
def test_the_deepest_json(read, lines):
    def nested(depth):
        return f'{{"text": "a", "more": {"[" * (depth - 1)}{"]" * (depth - 1)}}}\n' * lines

    assert len(read("a.jsonl", nested(limits.DEEPEST_JSON))) == lines
    for depth in (limits.DEEPEST_JSON + 1, 100_000):
        with pytest.raises(InputError, match="line 1: the JSON is nested deeper"):
            read("a.jsonl", nested(depth))


def test_brackets_in_a_text_are_no_nesting(read):
    assert len(read("a.jsonl", (json.dumps({"text": "[" * 500}) + "\n") * 2)) == 2


def test_a_file_that_unpacks_too_far_is_refused(read):
    with pytest.raises(InputError, match="unpacks past the limit"):
        read("a.txt.gz", gzip.compress(b"a\n" * 2**19) * 1000)


def repeated(count, *, nested=False):
    """Parquet that holds one long text `count` times, in a few kilobytes."""
    texts = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, count), ["a" * 10_000])
    columns = {"text": ["a"] * count, "notes": pyarrow.ListArray.from_arrays(range(count + 1), texts)}
    table = pyarrow.table(columns if nested else {"text": texts})
    pyarrow.parquet.write_table(table, stream := io.BytesIO(), store_schema=False, row_group_size=10_000)
    return stream.getvalue()


@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_dictionary_counts_at_its_unpacked_size(read, nested):
    assert len(read("a.parquet", repeated(100, nested=nested))) == 100
    with pytest.raises(InputError, match="unpacks past the limit"):
        read("a.parquet", repeated(400_000, nested=nested))


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_with_no_dictionary_is_read(read, encoding):
    table, stream = pyarrow.table({"text": ["a", "b"]}), io.BytesIO()
    pyarrow.parquet.write_table(table, stream, use_dictionary=False, column_encoding=encoding)
    assert [example.text for example in read("a.parquet", stream.getvalue())] == ["a", "b"]


def test_a_sheet_with_a_value_in_its_far_corner_is_refused(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "text"
    book.save(stream := io.BytesIO())
    with pytest.raises(InputError, match="past the limit of 50,000,000 cells"):
        read("a.xlsx", stream.getvalue())
