"""What `predict` writes, from the two stored models."""

import csv
import json
import shutil

import pandas
import pytest
import samples
import toys

import acclimate
from acclimate._data.options import ReadOptions
from acclimate._data.parts import Entry
from acclimate._data.reading import read_examples
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import EXAMPLES_AT_ONCE

EVENTS, MATCH = (toys.FIXTURES / f"format-1-{task}" for task in ("events", "match"))
SENTENCES = ["Our café 😀 hit the log.", "The server went\r\nand the patch left.", "The cache opened fire!"]
DOCUMENT = f"  {SENTENCES[0]}  {SENTENCES[1]}\r\n\r\n{SENTENCES[2]}\r\n"


@pytest.fixture(scope="module")
def model():
    return acclimate.load(EVENTS)


@pytest.fixture
def run(cli, tmp_path):
    """Predict for `files`, and return the output's path."""

    def run(folder, files, out, *flags):
        status, _, errors = cli("predict", folder, samples.write(tmp_path, files), "--out", tmp_path / out, *flags)
        assert status == 0, errors
        return tmp_path / out

    return run


def triggers(rows):
    return [(row["text"][event["start"] : event["end"]], event["type"]) for row in rows for event in row["events"]]


def read_back(path):
    return [example.to_json() for example in read_examples(path, ReadOptions())]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_a_document_is_read_by_sentences_and_its_offsets_are_into_the_whole(model, run):
    expected = triggers(model.predict([{"text": sentence} for sentence in SENTENCES]))
    assert len(expected) >= 3
    (row,) = model.predict([DOCUMENT])
    assert (row["text"], triggers([row])) == (DOCUMENT, expected)
    written = json.loads(run(EVENTS, {"a.txt": DOCUMENT}, "a.jsonl", "--format", "document").read_bytes())
    assert (written["doc_id"], written["text"], triggers([written])) == ("a", DOCUMENT, expected)


def test_a_row_is_not_cut_into_sentences(model):
    assert model.predict([{"text": DOCUMENT}]) == model._contents.predictor.predict([Example(DOCUMENT)])


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.conll", "out.ann", "out.brat", "a.ann"])
def test_every_format_holds_the_same_triggers(model, run, out):
    def spaceless(rows):
        return [("".join(word.split()), kind) for word, kind in triggers(rows)]

    found = read_back(run(EVENTS, {"a.txt": DOCUMENT}, out, "--format", "document"))
    assert spaceless(found) == spaceless(model.predict([DOCUMENT]))
    assert "".join("".join(row["text"] for row in found).split()) == "".join(DOCUMENT.split())


def test_brat_keeps_each_document_of_a_folder_byte_for_byte(cli, tmp_path):
    files = {"a.b.txt": DOCUMENT, "c.txt": "we left", "empty.txt": ""}
    samples.write(tmp_path / "in", files)
    assert cli("predict", EVENTS, tmp_path / "in", "--out", tmp_path / "out.brat")[0] == 0
    assert {path.name: path.read_bytes().decode() for path in (tmp_path / "out.brat").glob("*.txt")} == files
    assert len(list((tmp_path / "out.brat").glob("*.ann"))) == 3


def test_conll_output_lines_up_with_conll_input(run):
    gold = "our\tO\nlog\tO\nhit\tB-Attack\n\nthe\tO\ncache\tO\n\n"
    written = run(EVENTS, {"a.conll": gold}, "out.conll").read_text()
    assert [line.split("\t")[0] for line in written.split("\n")] == [line.split("\t")[0] for line in gold.split("\n")]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_table_keeps_its_columns_and_every_row_and_runs_no_formula(run, name):
    cells = [
        ["ref", "premise", "hypothesis", "label", "score", "@note"],
        ["007", "+1 great", "-fine", "pos", "-0.0000001", "@sum"],
        ["", "", "", "", "", ""],
        ["009", "", "", "neg", "3", "kept"],
        ["010", "the soup", "poor", "neg", "4", "-1+1"],
    ]
    content = samples.workbook(Sheet=cells) if name == "a.xlsx" else "".join(",".join(row) + "\n" for row in cells)
    path = run(MATCH, {name: content}, "out.csv")
    rows = table(path)
    assert [[row[key] for key in ("ref", "text", "input_label", "input_score", "'@note")] for row in rows] == [
        ["007", "'+1 great", "pos", "-0.0000001", "'@sum"],
        ["", "", "", "", ""],
        ["009", "", "neg", "3", "kept"],
        ["010", "the soup", "neg", "4", "'-1+1"],
    ]
    assert [row["label"] in ("pos", "neg") for row in rows] == [True, False, False, True]
    assert [(row["text"], row["text_pair"]) for row in read_back(path)] == [("+1 great", "-fine"), ("the soup", "poor")]


@pytest.mark.parametrize("labels", [["neg", "pos"], ["=1+1", "text"], ["Pos", "pos"], ["s", 'a,"b"\nc']])
def test_a_table_has_a_column_for_each_class(run, tmp_path, labels):
    folder = shutil.copytree(MATCH, tmp_path / "m")
    manifest = json.loads((folder / "acclimate.json").read_text())
    (folder / "acclimate.json").write_text(json.dumps(manifest | {"labels": labels}))
    names = [f"score_{label}" for label in labels]
    path = run(folder, {"a.csv": f"text,text_pair,{names[0]}\nthe soup,poor,mine\n,,empty\n"}, "out.csv")
    row, empty = table(path)
    expected, _ = acclimate.load(folder).predict(tmp_path / "a.csv")
    assert list(row) == ["text", "text_pair", "label", "score", "scores", f"input_{names[0]}", *names]
    assert [float(row[name]) for name in names] == [expected["scores"][label] for label in labels]
    assert (json.loads(row["scores"]), row[f"input_{names[0]}"]) == (expected["scores"], "mine")
    assert [empty[name] for name in names] == ["", ""]
    assert [(item["text"], item["label"]) for item in read_back(path)] == [("the soup", expected["label"])]


def test_a_frame_gets_a_prediction_for_every_row(model):
    rows = model.predict(pandas.DataFrame({"id": [5, 6, 7], "body": ["we hit", None, "we left"]}))
    assert [(row["id"], row["text"]) for row in rows] == [(5, "we hit"), (6, ""), (7, "we left")]
    assert rows[1]["events"] == []


def test_only_one_batch_is_read_ahead(model):
    entries = iter([Entry(Example("log"), "")] * (3 * EXAMPLES_AT_ONCE))
    next(model._stream(entries))
    assert len(list(entries)) == 2 * EXAMPLES_AT_ONCE


@pytest.mark.parametrize("flags", [[], ["--out", "out.csv"]])
def test_a_bad_last_row_is_refused_before_the_model_is_loaded(cli, tmp_path, monkeypatch, flags):
    monkeypatch.delattr("acclimate._api.fit.load")
    monkeypatch.chdir(tmp_path)
    samples.write(tmp_path, {"a.csv": "text,n\n" + "log,1\n" * EXAMPLES_AT_ONCE + "a,b,c\n"})
    status, output, errors = cli("predict", EVENTS, "a.csv", *flags)
    assert (status, output, [path.name for path in tmp_path.iterdir()]) == (2, "", ["a.csv"])
    assert f"line {EXAMPLES_AT_ONCE + 2}" in errors


def test_brat_replaces_no_text_and_is_only_for_events(cli, tmp_path):
    path = samples.write(tmp_path, {"a.csv": "text,text_pair\na,b\n", "b.txt": "mine"})
    for folder, message in ((EVENTS, "b.txt already exists"), (MATCH, "would hold spans")):
        status, _, errors = cli("predict", folder, path, "--out", tmp_path / "b.ann")
        assert (status, message in errors) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.txt"]
    assert (tmp_path / "b.txt").read_text() == "mine"
