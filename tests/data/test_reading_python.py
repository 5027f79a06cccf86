"""Lists, DataFrames and datasets."""

from contextvars import Context

import datasets
import pandas
import pyarrow
import pytest
from samples import ROWS

from acclimate import AcclimateWarning, InputError
from acclimate._data.inputs import options_by_role, read_inputs, split_sources
from acclimate._data.keywords import ON_COMMAND_LINE, as_keywords, keyword_errors
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Reader, read_examples

EVENTS = [{"text": "Zoë left", "events": [{"start": 4, "end": 8, "type": "Move"}]}, {"text": "No", "events": []}]
CONTAINERS = {
    "list": list,
    "generator": iter,
    "DataFrame": pandas.DataFrame,
    "DataFrame of arrays": lambda rows: pyarrow.Table.from_pylist(rows).to_pandas(),
    "Arrow": pyarrow.Table.from_pylist,
    "Dataset": datasets.Dataset.from_list,
    "Dataset of arrays": lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
    "IterableDataset": lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
}


def read(data, **options):
    return [example.to_json() for example in read_examples(data, ReadOptions(**options))]


@pytest.fixture
def classed():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"]))
    return datasets.Dataset.from_dict({"text": list("abc"), "label": [1, 0, -1]}, features)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rows", [ROWS, EVENTS])
def test_every_container_gives_the_same_examples(container, rows):
    (source,) = split_sources(CONTAINERS[container](rows))
    assert read(source) == rows


@pytest.mark.parametrize("dtype", ["float", "Int64"])
def test_a_missing_value_does_not_change_the_others(dtype):
    column = pandas.Series([1, None, 0], dtype=dtype)
    frame = pandas.DataFrame({"id": column, "text": ["a", "b", None], "label": column})
    assert read(frame) == [{"id": 1, "text": "a", "label": "1"}, {"text": "b"}]
    assert read(frame["text"]) == [{"text": "a"}, {"text": "b"}]


def test_a_series_is_read_as_its_frame_is():
    frame = pandas.DataFrame({"text": ["Go. Now.", 10, None]}, index=[8, 2, 5])
    column, whole = (list(Reader(data, ReadOptions(task="events")).entries()) for data in (frame["text"], frame))
    assert column == whole
    assert [entry.example.text for entry in column] == ["Go. Now.", "10", ""]


@pytest.mark.parametrize("task", ["classify", "events"])
def test_a_second_text_is_never_dropped_in_silence(task):
    with pytest.raises(InputError, match="item 0: found two items"):
        read([["Visit", "Oslo"]], task=task)
    with pytest.warns(AcclimateWarning, match="'text_pair', which was left unread"):
        read([{"text": "Visit", "text_pair": "Oslo"}], task=task)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --text-column.", "Pass read={'text_column': ...}."),
        ("Or pass --format text to go on.", "Or pass read={'format': 'text'} to go on."),
        ("Use --label-map 'shots:a b=c'.", "Use read={'shots:label_map': {'a b': 'c'}}."),
        ("Use --label-map OLD=NEW, or --from.", "Use read={'label_map': {'OLD': 'NEW'}}, or `from_model`."),
        (
            "The model's 'a --task' in /x/--out needs --source-dev.",
            "The model's 'a --task' in /x/--out needs `source_dev`.",
        ),
    ],
)
def test_a_flag_becomes_its_keyword(message, expected):
    assert Context().run(as_keywords, message) == expected


def test_an_error_names_the_flag_only_on_the_command_line():
    def call(on_command_line):
        ON_COMMAND_LINE.set(on_command_line)
        keyword_errors()(read)(ROWS, label_column="mood")

    for on_command_line, name in ((False, "Correct read={'label_column'"), (True, "Correct --label-column")):
        with pytest.raises(InputError, match=name):
            Context().run(call, on_command_line)


def test_class_numbers_get_their_names(classed, tmp_path):
    classed.to_parquet(tmp_path / "a.parquet")
    for data in (classed, tmp_path / "a.parquet"):
        assert [row.get("label") for row in read(data)] == ["pos", "neg", None]


def test_classes_keep_their_numbers_where_only_those_are_known(classed):
    assert [row.get("label") for row in read(classed, label_map={"0": "bad"})] == ["1", "bad", None]
    numbered = [{"text": "d", "label": 0}, {"text": "e", "label": 1}]
    for given, model in (({"source": [numbered]}, {}), ({}, {"task": "classify", "labels": ["0", "1"]})):
        inputs = read_inputs(given | {"shots": [classed]}, options_by_role({}), **model)
        assert [example.label for example in inputs.examples["shots"]] == ["1", "0"]


def test_refuses(classed):
    with pytest.raises(InputError, match="Choose one split"):
        read(datasets.DatasetDict(train=classed))
    with pytest.raises(InputError, match="repeats a column name"):
        read(pandas.DataFrame([["a", "b"]], columns=["text", "text"]))
    with pytest.raises(InputError, match="item 1: expected a text"):
        read(["a", 2])
