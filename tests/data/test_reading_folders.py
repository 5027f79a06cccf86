"""Class folders, texts with a file of labels, fastText's files and saved datasets."""

import datasets
import pytest
import samples
from samples import gold

from acclimate import AcclimateWarning, InputError
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples

CLASSES = {"bad/1.txt": "Cold soup,\nwarm beer.\n", "bad/2": "Loud", "good/1.txt": "Kind staff"}


def read(path, **options):
    return [example.to_json() for example in read_examples(path, ReadOptions(**options))]


def test_in_class_folders_a_file_is_a_text(convert):
    with pytest.warns(AcclimateWarning, match="each file is one text.*--format text"):
        rows = convert(CLASSES, folder=True)
    assert [tuple(row.values()) for row in rows] == [
        ("Cold soup,\nwarm beer.", "bad"),
        ("Loud", "bad"),
        ("Kind staff", "good"),
    ]
    assert gold(convert(CLASSES, folder=True, format="text")) == [None] * 4


def test_one_text_with_a_tab_does_not_hide_the_classes(convert):
    assert gold(convert({"bad/0.txt": "Slow\tand dear"} | CLASSES, folder=True)) == ["bad", "bad", "bad", "good"]


def test_folders_of_tables_or_of_splits_are_no_classes(convert):
    assert convert({"x/a.csv": samples.CSV, "y/a.txt": samples.TSV}, folder=True) == samples.ROWS * 2
    for files in ({"train/a.txt": "a", "test/a.txt": "b"}, {f"train/{name}": "a" for name in CLASSES}):
        with pytest.warns(AcclimateWarning, match="were not read as classes"):
            assert set(gold(convert(files, folder=True))) == {None}


@pytest.mark.parametrize("folder", [False, True])
def test_texts_pair_with_labels_line_by_line(convert, folder):
    files = {"dev_text.txt": "a\tb\n\nc\nd\n\n", "dev_labels.txt": "0\r\n1\r\n\r\n2", "mapping.txt": "0\tsad"}
    assert convert(files, folder=folder) == [{"text": "a\tb", "label": "0"}, {"text": "c"}, {"text": "d", "label": "2"}]


@pytest.mark.parametrize("count", [1, 3])
def test_unequal_counts_name_both_files(convert, count):
    with pytest.raises(InputError, match=rf"dev_text\.txt has 2 lines and .*dev_labels\.txt has {count}"):
        convert({"dev_text.txt": "a\nb\n", "dev_labels.txt": "0\n" * count})


def test_fasttext(convert):
    rows = convert({"a.train": "__label__b __label__a Is it, too?\nNo idea\nAt the end __label__a\n__label__c\tTab\n"})
    assert [row["text"] for row in rows] == ["Is it, too?", "No idea", "At the end", "Tab"]
    assert gold(rows) == [["b", "a"], None, ["a"], ["c"]]
    assert convert({"a.txt": "__label__a Yes\n"}) == [{"text": "Yes", "label": "a"}]
    assert convert({"a.tsv": "label\ttext\n__label__a\tYes\n"}) == [{"text": "Yes", "label": "__label__a"}]


@pytest.fixture
def classed():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"]))
    return datasets.Dataset.from_dict({"text": list("abc"), "label": [1, -1, 0]}, features)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_saved_dataset(classed, tmp_path, shards):
    classed.save_to_disk(tmp_path, num_shards=shards)
    datasets.load_from_disk(tmp_path).map(lambda row: {"text": "cached"})
    assert read(tmp_path) == [{"text": "a", "label": "pos"}, {"text": "b"}, {"text": "c", "label": "neg"}]
    assert read(min(tmp_path.glob("data-*")))[0] == {"text": "a", "label": "pos"}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"tokens": [["We", "left"]], "ner_tags": [[0, 1]]}, [("left", "Move")]),
        ({"text": ["We left"], "labels": [[1, 0]]}, ["B-Move", "O"]),
    ],
)
def test_lists_of_class_numbers_get_their_names(tmp_path, columns, expected):
    names = datasets.List(datasets.ClassLabel(names=["O", "B-Move"]))
    datasets.Dataset.from_dict(columns).cast_column(list(columns)[1], names).save_to_disk(tmp_path)
    assert gold(read(tmp_path)) == [expected]


def test_splits_are_not_pooled(classed, tmp_path):
    datasets.DatasetDict(train=classed, test=classed).save_to_disk(tmp_path)
    with pytest.raises(InputError, match="holds the splits 'test', 'train'"):
        read(tmp_path)


def test_a_lost_shard_is_named(classed, tmp_path):
    classed.save_to_disk(tmp_path, num_shards=2)
    max(tmp_path.glob("data-*")).unlink()
    with pytest.raises(InputError, match=r"Cannot read .*data-00001"):
        read(tmp_path)
