"""What a label field means: one class, several, none, or scores."""

import json

import numpy
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from samples import gold, jsonl, table

from acclimate import AcclimateWarning, InputError
from acclimate._data.cells import unpacked
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_labelled


def column(cells, name="label"):
    return {"a.csv": table(["text", name], *([f"Row {at} of the table", cell] for at, cell in enumerate(cells)))}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["['b', 'a']", "['a']", "[]", ""], [["b", "a"], ["a"], [], None]),
        (['["b", "a", "b"]', "a"], [["b", "a"], ["a"]]),
        (["['b' 'a']", "[2 10]", "[1. 3.]"], [["b", "a"], ["2", "10"], ["1", "3"]]),
        (["[np.str_('b'), np.int64(4)]", "('a',)"], [["b", "4"], ["a"]]),
        (["['a']", "[]", "['b']"], ["a", None, "b"]),
        (["[0, 1, 1]", "[1.0, 0.0, 0.0]", "[0 0 0]"], [["1", "2"], ["0"], []]),
        (["[urgent]", "(none)"], ["[urgent]", "(none)"]),
        (["a#b", "b#c", "a", "b"], [["a", "b"], ["b", "c"], ["a"], ["b"]]),
        (["a#b", "a", "b", "b#a", "Tier#1"], [["a", "b"], ["a"], ["b"], ["b", "a"], ["Tier#1"]]),
        (["a; b", "b;a;", "a", "b"], [["a", "b"], ["b", "a"], ["a"], ["b"]]),
        (["neutral", "-", "entailment"], ["neutral", None, "entailment"]),
        (["C#", "Go", "C##Go", "Go#C#"], [["C#"], ["Go"], ["C#", "Go"], ["Go", "C#"]]),
        (["4,7", "4", "7,12", "7"], [["4", "7"], ["4"], ["7", "12"], ["7"]]),
        (["a, b", "a", "b"], [["a", "b"], ["a"], ["b"]]),
        (["-1", "-1", ""], [None, None, None]),
    ],
)
def test_a_column_of_labels(convert, cells, expected):
    assert gold(convert(column(cells, "labels"))) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["C#", "F#", "C"],
        ["Tools, general", "Tools, power", "Tools", "Paint"],
        ["Tools, general", "Tools, power", "Garden, general", "Garden, power"],
        ["Tier#1", "Tier#2", "Desk#1", "Desk#2"],
        ["+", "-", "0"],
        ["1,000", "2,000", "500"],
        ["1", "1,5", "2", "2,5", "5"],
        ["-1", "0", "1"],
        ["0.5", "1.5", "2.5", "3.5", "4.5"] * 2,
        [f"0.{digit}" for digit in range(1, 8)],
    ],
)
def test_classes_stay_whole(convert, cells):
    assert gold(convert(column(cells))) == cells


def test_long_lists_under_no_header_are_labels_and_not_a_second_text(convert):
    content = "It came late and wet\t['a', 'b', 'c']\nIt never came at all\t['a', 'c', 'd']\n"
    assert gold(convert({"a.tsv": content})) == [["a", "b", "c"], ["a", "c", "d"]]


def test_a_label_that_may_be_two_gets_a_warning(convert):
    with pytest.warns(AcclimateWarning, match="'a#b' counts as one label"):
        assert gold(convert(column(["a#b", "a", "c"]))) == ["a#b", "a", "c"]


def test_a_label_that_the_map_or_the_model_knows_stays_as_written(convert):
    assert gold(convert(column(["a,b", "a", "b"]), label_map={"a,b": "both"})) == ["both", "a", "b"]
    (example,) = read_labelled([{"text": "a", "label": -1}], ReadOptions(), role="data", known_labels=["-1", "1"])
    assert example.label == "-1"


@pytest.mark.parametrize(("known", "given"), [("true", "True"), ("True", True), ("True", "TRUE"), ("-", "-")])
def test_a_truth_value_or_a_dash_is_the_label_that_the_model_knows(known, given):
    (example,) = read_labelled([{"text": "a", "label": given}], ReadOptions(), role="data", known_labels=[known, "x"])
    assert example.label == known


def test_the_label_map_finds_a_truth_value_however_it_is_spelt(convert):
    assert gold(convert(column(["TRUE", "False"]), label_map={True: "yes", "false": "no"})) == ["yes", "no"]


@pytest.mark.parametrize("keyed", [False, True])
def test_sets_written_as_verify_asks_serve_as_shots(keyed):
    cells = ["b; a", "none", "a", ""]
    sheet = [{"key": f"v12ab34-{at}" * keyed, "text": f"row {at}", "label": cell} for at, cell in enumerate(cells)]
    inputs = read_inputs({"shots": [sheet]}, options_by_role({}), task="classify", labels=["a", "b"], label_sets=True)
    assert [sorted(example.labels) for example in inputs.examples["shots"]] == [["a", "b"], [], ["a"]]


def test_spans_written_as_verify_asks_serve_as_shots(convert):
    cells = ["[Zoë](Who); [left](Move)", "none", ""]
    sheet = table(["key", "text", "label"], *([f"v12ab34-{at}", "Zoë left", cell] for at, cell in enumerate(cells)))
    assert gold(convert({"verify.csv": sheet})) == [[("Zoë", "Who"), ("left", "Move")], [], None]


def test_white_space_at_the_edge_of_a_span_is_trimmed(convert):
    record = {"text": "So Zoë\xa0left", "events": [{"start": 2, "end": 7, "type": "Who"}]}
    assert gold(convert({"a.jsonl": jsonl(record)})) == [[("Zoë", "Who")]]


def test_the_label_map_renames_and_drops_within_a_set(convert):
    assert gold(convert(column(["['a', 'b', 'c']", "['c']"]), label_map={"a": "b", "c": ""})) == [["b"], []]


def test_one_set_makes_sets_of_a_whole_folder(convert):
    files = {"a.jsonl": jsonl({"text": "a", "label": "x"}), "b.jsonl": jsonl({"text": "b", "labels": ["y", "x"]})}
    assert gold(convert(files, folder=True)) == [["x"], ["y", "x"]]


@pytest.mark.parametrize("point", ".,")
def test_scores_are_refused(convert, point):
    with pytest.raises(InputError, match=r"a\.csv: 'target' holds scores"):
        convert(column([f"0{point}{digit}3" for digit in range(8)], "target"))


def test_a_column_for_each_label(convert):
    rows = [
        ["id", "text", "late", "rude", "stars"],
        [0, "a", 1.0, "1e+00", 5],
        [1, "b", 0.0, 0, 1],
        [2, "c", "", "", 0],
    ]
    with pytest.warns(AcclimateWarning, match="Left unread: 'stars'"):
        assert gold(convert({"a.csv": table(*rows, ["", "", "yes/no", "yes/no", ""])})) == [["late", "rude"], [], None]
    one_each = jsonl({"text": "a", "x": 1, "y": 0}, {"text": "b", "x": 0, "y": 1})
    assert gold(convert({"a.jsonl": one_each})) == ["x", "y"]
    assert gold(convert({"a.csv": "text,x,y,label\na,1,1,z\n"})) == ["z"]


def test_columns_that_may_hold_labels_are_never_passed_over_in_silence(convert):
    record = {"id": 1, "text": "a", "verdict": {"by": "Ann", "is": "spam"}, "flag": 1}
    with pytest.warns(AcclimateWarning, match="Left unread: 'verdict', 'flag'"):
        assert gold(convert({"a.jsonl": jsonl(record)})) == [None]
    with pytest.raises(InputError, match=r"must be labelled\. Left unread: 'verdict', 'flag'"):
        read_labelled([record], ReadOptions(), role="source")


def test_tags_with_no_tokens_are_no_set_of_labels(convert):
    with pytest.raises(InputError, match="line 1: the labels are tags"):
        convert({"a.jsonl": jsonl({"text": "We all left", "labels": ["O", "O", "B-Move"]})})


def test_sets_are_refused_where_a_model_gives_one_label():
    sets = [{"text": "a", "labels": ["x"]}, {"text": "b", "labels": ["x", "y"]}]
    with pytest.raises(InputError, match="item 1: a text has several labels, 'x', 'y'"):
        read_inputs({"source": [sets]}, options_by_role({}), label_sets=False)
    inputs = read_inputs({"source": [samples.ROWS], "target": [sets]}, options_by_role({}))
    assert [example.to_json() for example in inputs.examples["target"]] == [{"text": "a"}, {"text": "b"}]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\"\\, ]\n"))))
def test_a_printed_list_reads_back(items):
    for printed in (json.dumps(items), repr(items), str(numpy.array(items)), repr(list(numpy.array(items)))):
        assert unpacked(printed) == items
