"""What a model remembers of its data: its columns, its label map and the texts that it has learned."""

import csv
import json
import warnings

import makers
import pytest
import toys

import acclimate
from acclimate import AcclimateWarning, InputError

ROWS, TARGET = toys.examples("classify", "source", 40), toys.examples("classify", "target", 30)
QUESTION = "What did you think of the zorblat?"
MAIL = [{"subject": row["text"], QUESTION: "log", "body": "our plate", "mood": row["label"].upper()} for row in ROWS]
JOINED = [f"{row['text']} log our plate" for row in ROWS]
READ = {"source:text_column": ["subject", QUESTION, "body"], "label_column": "mood"}
QUICK = {"method": "linear-probe", "settings": {"explain": False, "dev_share": 0}, "progress": False}


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return path


def as_table(path, rows):
    return write(path, [rows[0], *(row.values() for row in rows)])


def texts(rows):
    return [row["text"] for row in rows]


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    out, read = tmp_path_factory.mktemp("memory") / "m", READ | {"label_map": {"POS": "good", "NEG": "bad"}}
    acclimate.fit(MAIL, target=texts(TARGET), read=read, backbone=bert, out=out, **QUICK)
    return out


def test_every_use_reads_the_columns_of_the_fit(cli, folder, tmp_path):
    model, path = acclimate.load(folder), as_table(tmp_path / "mail.csv", MAIL)
    assert texts(model.predict(MAIL)) == texts(model.predict(path)) == JOINED
    assert texts(map(json.loads, cli("predict", folder, path)[1].splitlines())) == JOINED
    assert texts(model.predict(MAIL[:1], read={"text_column": "body"})) == ["our plate"]
    assert texts(model.suggest([MAIL[0] | {"subject": "new"}], 1)) == ["new log our plate"]
    read = {"label_map": {"POS": "good", "NEG": "bad"}}
    assert model.evaluate(path, read=read)["per_class"]["good"]["support"] == 20
    assert texts(acclimate.fit(path, from_model=model, read=read, **QUICK).predict(MAIL)) == JOINED


def test_an_export_remembers_too(folder, tmp_path):
    acclimate.load(folder).export(served := tmp_path / "served", to="transformers")
    model = acclimate.load(served)
    assert texts(model.predict(MAIL)) == JOINED
    assert texts(model.suggest([*JOINED, "new"], 1)) == ["new"]
    makers.write_json(served / "config.json", json.loads((served / "config.json").read_text()) | {"seen_texts": 1})
    with pytest.raises(InputError, match="is damaged"):
        acclimate.load(served)


def test_a_column_name_that_could_be_a_text_stays_out_of_the_folder(folder, bert, tmp_path):
    path = write(tmp_path / "bare.csv", [["zorblat", "fine"], *([f"the {row['text']}", row["label"]] for row in ROWS)])
    with pytest.warns(AcclimateWarning, match="took 'zorblat', 'fine' for the header"):
        acclimate.fit(path, read={"label_column": 1}, backbone=bert, out=tmp_path / "m", **QUICK)
    files = [file for own in (folder, tmp_path / "m") for file in own.rglob("*") if file.is_file()]
    assert len(files) > 10
    assert not [file for file in files if b"zorblat" in file.read_bytes()]


def test_verify_remembers_the_label_map_and_lists_bad_rows_without_an_encoder(cli, folder, tmp_path, monkeypatch):
    with (folder.parent / "m.run" / "verify.csv").open(encoding="utf-8-sig", newline="") as stream:
        sheet, model = list(csv.DictReader(stream)), acclimate.load(folder)
    old, new = ([row | {"label": label} for row in sheet] for label in ("POS", "good"))
    assert model.verify(old) == model.verify(new)
    monkeypatch.delattr("acclimate._storage.model_folder.load_member")
    path = as_table(tmp_path / "bad.csv", [old[0] | {"label": "x\ny"}, old[1] | {"label": "z"}, *old[2:]])
    status, _, err = cli("verify", folder, path)
    heading, first, second = err.splitlines()
    assert (status, heading.endswith("has 2 rows to mend:"), "line 2" in first, "'z'" in second) == (2, *[True] * 3)


def test_an_error_names_the_flag_or_the_keyword(cli, folder, tmp_path):
    path = as_table(tmp_path / "mail.csv", MAIL)
    assert "Correct --text-column." in cli("evaluate", folder, path, "--text-column", "none")[2]
    with pytest.raises(InputError, match=r"Correct read=\{'text_column': ...\}"):
        acclimate.load(folder).evaluate(path, read={"text_column": "none"})


def test_a_users_own_classifier_says_that_it_reads_a_question_with_its_answer(bert, tmp_path):
    model = acclimate.load(makers.own_model(bert, tmp_path / "own", ("neg", "pos"), "Sequence"))
    rows = [{"question": "the soup", "answer": "fine"}]
    with pytest.warns(AcclimateWarning, match="as a pair"):
        assert model.predict(rows)[0]["text_pair"] == "fine"
    with warnings.catch_warnings(action="error", category=AcclimateWarning):
        assert model.predict(rows, read={"task": "match"})[0]["text_pair"] == "fine"
        assert "text_pair" not in model.predict(rows, read={"text_column": "question"})[0]
