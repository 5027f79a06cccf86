"""A model holds none of its user's data. That is in the folder of its run, without which the model still works."""

import csv
import json
import pickle
import shutil

import pytest
import toys
import transformers

import acclimate
from acclimate import AcclimateWarning, InputError
from acclimate._data.hashes import SeenTexts
from acclimate._runtime.examples import Example

MARKER = "zorblat"
QUICK = {"device": "cpu", "progress": False}
TARGET = toys.examples("classify", "target", 30)
OLD = toys.FIXTURES / "release-2" / "models"


def marked(task, domain, count, seed=0):
    rows = toys.examples(task, domain, count, seed)
    fields = ("text", "text_pair")
    return [
        row | {name: f"{row[name]} {MARKER}" for name in fields if name in row} | {"id": f"{MARKER}{seed}-{at}"}
        for at, row in enumerate(rows)
    ]


def leaks(folder, marker=MARKER):
    return [path.name for path in folder.rglob("*") if path.is_file() and marker.encode() in path.read_bytes()]


def sheet_of(run):
    with (run / "verify.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def fit(bert, out=None, **options):
    source = toys.examples("classify", "source", 20)
    return acclimate.fit(source, target=TARGET, method="linear-probe", backbone=bert, out=out, **QUICK, **options)


@pytest.fixture(scope="module")
def model(bert):
    return fit(bert)


@pytest.fixture
def home(tmp_path):
    (tmp_path / MARKER).mkdir()
    return tmp_path / MARKER


@pytest.mark.parametrize("task", toys.TASKS)
def test_no_text_id_or_path_reaches_a_folder_or_a_pickle(bert, home, tmp_path, task):
    backbones = [shutil.copytree(bert, home / f"{MARKER}-{name}") for name in "ab"]
    vocabulary = transformers.AutoTokenizer.from_pretrained(bert).get_vocab()
    (backbones[0] / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    for name in ("config.json", "tokenizer_config.json"):  # As older releases of transformers saved them.
        stored = json.loads((path := backbones[0] / name).read_text())
        path.write_text(json.dumps(stored | {"_name_or_path" if name == "config.json" else "name_or_path": str(path)}))
    sources = [toys.write_jsonl(home / f"{MARKER}{at}.jsonl", marked(task, "source", 20, at)) for at in (0, 1)]
    target, shots = marked(task, "target", 30, 2), marked(task, "target", 12, 3)
    options = {"target": [*target, *target[:1] * 9], "settings": {"tune": False, "folds": 2}, **QUICK}
    model = acclimate.fit(sources, shots=shots, backbone=backbones, out=tmp_path / "m", **options)
    assert {"report.json", "report.html", "verify.csv", "weights.csv"} <= set(leaks(tmp_path / "m.run"))

    label = "none" if task == "events" else "pos"
    verdict = model.verify([row | {"label": label} for row in sheet_of(tmp_path / "m.run")[1:]])
    assert any("the target repeats it" in note for note in verdict["notes"])
    acclimate.load(tmp_path / "m", device="cpu").save(tmp_path / "again")
    acclimate.fit(from_model=tmp_path / "m", out=tmp_path / "later", **options)
    assert [leaks(tmp_path / name) for name in ("m", "again", "later")] == [[], [], []]
    assert MARKER.encode() not in (pickled := pickle.dumps(model))
    assert pickle.loads(pickled).predict(target) == model.predict(target)
    seen = SeenTexts.of(json.loads((tmp_path / "later" / "acclimate.json").read_text()))
    assert all(Example(row["text"], row.get("text_pair")) in seen for row in shots)
    assert Example("a new text") not in seen


def test_a_file_of_word_vectors_is_not_named(home, tmp_path):
    (vectors := home / f"{MARKER}.txt").write_text("".join(f"{w} {at} 1\n" for at, w in enumerate(toys._WORDS)))
    options = {"architecture": "siamese-lstm", "word_vectors": vectors, "settings": {"max_steps": 1}, **QUICK}
    acclimate.fit(toys.examples("match", "source", 20), method="source-only", out=tmp_path / "m", **options)
    assert leaks(tmp_path / "m") == []
    assert MARKER in (tmp_path / "m.run" / "report.html").read_text()


def test_a_model_knows_its_source_by_fingerprints_of_its_own(bert, model):
    ours, theirs = (SeenTexts.of(item._contents.description) for item in (model, fit(bert, seed=1)))
    assert sum(Example(row["text"]) in ours for row in toys.examples("classify", "source", 20)) >= 18
    assert not ours.fingerprints & theirs.fingerprints


def test_a_model_works_without_its_run_and_its_report(model, tmp_path):
    model.save(tmp_path / "m", run=tmp_path / "elsewhere")
    alone = acclimate.load(tmp_path / "m", device="cpu")
    assert model.report.keys() - alone.report.keys() == {"influence"}
    alone.save(tmp_path / "again")
    assert not (tmp_path / "again.run").exists()
    (tmp_path / "m" / "report.json").unlink()
    bare = acclimate.load(tmp_path / "m", device="cpu")
    assert (bare.report, bare.predict(TARGET)) == ({}, model.predict(TARGET))


def test_verify_takes_the_run_from_where_it_is_told(cli, bert, model, tmp_path):
    model.save(tmp_path / "m", run=tmp_path / "records")
    fit(bert, tmp_path / "other", seed=1)
    (tmp_path / "other.run").rename(tmp_path / "m.run")  # Another model's run is never taken for its own.
    sheet = toys.write_jsonl(tmp_path / "s.jsonl", [row | {"label": "pos"} for row in sheet_of(tmp_path / "records")])
    assert "Give their folder with --run" in cli("verify", tmp_path / "m", sheet)[2]
    assert "does not hold the run" in cli("verify", tmp_path / "m", sheet, "--run", tmp_path / "m.run")[2]
    assert cli("verify", tmp_path / "m", sheet, "--run", tmp_path / "records")[0] == 0
    for name in ("m", "records"):
        assert json.loads((tmp_path / name / "report.json").read_text())["verdict"]["evidence"] == "verify"


def test_fit_gives_the_model_where_the_run_cannot_be_kept(bert, tmp_path):
    (tmp_path / "m.run").write_text("mine")
    with pytest.warns(AcclimateWarning, match="give --run a folder"):
        fit(bert, tmp_path / "m")
    assert acclimate.load(tmp_path / "m").labels == ["neg", "pos"]
    assert (tmp_path / "m.run").read_text() == "mine"
    for run, message in ((tmp_path / "m.run", "already exists"), (tmp_path / "n" / "run", "must lie apart")):
        with pytest.raises(InputError, match=message):
            fit(bert, tmp_path / "n", run=run)


def test_the_labels_in_an_earlier_runs_folder_are_not_lost(model, tmp_path):
    model.save(tmp_path / "m")
    (tmp_path / "m.run" / "verify.csv").write_text("my labels")
    shutil.rmtree(tmp_path / "m")
    with pytest.warns(AcclimateWarning, match="records of an earlier run"):
        model.save(tmp_path / "m")
    assert (tmp_path / "m.run-1" / "verify.csv").read_text() == "my labels"
    assert sheet_of(tmp_path / "m.run")


@pytest.mark.parametrize("name", ["tuned", "other"])
def test_an_old_folder_that_is_saved_again_is_split(tmp_path, name):
    acclimate.load(OLD / name, device="cpu").save(tmp_path / "m")
    assert json.loads((tmp_path / "m" / "acclimate.json").read_text())["format_version"] == 3
    text = json.loads((OLD / name / "report.json").read_text())["influence"]["helped"][0]["text"]
    for private in (text, "encoders/"):
        assert leaks(OLD / name, private)
        assert leaks(tmp_path / "m", private) == []
    assert (tmp_path / "m.run" / "texts.jsonl").read_bytes() == (OLD / name / "texts.jsonl").read_bytes()
