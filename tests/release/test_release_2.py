"""What the second release computed and stored. Its code wrote fixtures/release-2: never write those files again.

Only the public API and the command line are used, so these tests need no change when the inside does.
"""

import json
import shutil
from pathlib import Path

import pinned_default as pinned
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import acclimate

RUNS, EXPECTED = (json.loads((pinned.STORED / name).read_text()) for name in ("runs.json", "expected.json"))
MODELS = [name for name in EXPECTED if name.startswith("models/")]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    pinned.lay_out(folder := tmp_path_factory.mktemp("release-2"))
    return folder


@pytest.fixture(autouse=True)
def _in_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def assert_matches(found, expected, tolerance=1e-4):
    for key, value in found.items():
        is_exact = key in ("labels", "outcome", "chosen") or expected[key] is None
        assert value == (expected[key] if is_exact else pytest.approx(expected[key], abs=tolerance)), key


def assert_predicts(model, kind, expected):
    assert_matches(pinned.predictions(model.predict(pinned.new_texts(kind))), expected)


def test_every_fixture_has_its_test():
    assert list(RUNS) == list(pinned.RUNS)
    stored = [*pinned.STORED.glob("models/*"), *pinned.STORED.glob("exports/*"), *pinned.STORED.glob("checkpoints/*")]
    assert {f"{path.parent.name}/{path.stem}" for path in stored} == {name for name in EXPECTED if "/" in name}


@pytest.mark.parametrize("name", RUNS)
def test_a_default_run_gives_what_it_did(name):
    kind, arguments = pinned.RUNS[name]
    # With shots alone, each fold now sets its own temperature, which moves the calibration a little.
    tolerance = 1e-2 if name == "shots alone" else 2e-3
    assert_matches(pinned.outcome(pinned.fit(arguments), kind), RUNS[name], tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_folder_opens_whole(name):
    model, expected = acclimate.load(name, device="cpu"), EXPECTED[name]
    assert (model.task, model.labels) == (expected["task"], expected["classes"])
    assert_predicts(model, expected["kind"], expected)
    report = json.loads(Path(name, "report.json").read_text())
    assert {key: model.report[key] for key in report} == report
    assert model.history == [json.loads(line) for line in Path(name, "history.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["models/classify", "models/own-tagger-kept", "models/tuned"])
def test_a_model_folder_can_be_saved_again(name, tmp_path):
    acclimate.load(name, device="cpu").save(tmp_path / "model")
    expected = EXPECTED[name]
    assert_matches(pinned.outcome(acclimate.load(tmp_path / "model", device="cpu"), expected["kind"]), expected)


def test_a_model_folder_marks_the_same_rows_as_sure():
    model, expected = acclimate.load("models/classify", device="cpu"), EXPECTED["sure"]
    rows = model.predict(pinned.new_texts("classify"), precision=expected["precision"])
    assert [row["sure"] for row in rows] == expected["sure"]


def test_a_model_folder_does_not_suggest_the_shots_that_it_has_seen():
    seen = [row["text"] for row in pinned.data("classify", "shots")["shots"]]
    picks = acclimate.load("models/classify", device="cpu").suggest([*seen, "our log was fine ."], 5)
    assert [row["text"] for row in picks] == ["our log was fine ."]


@pytest.mark.parametrize("kind", ["classify", "events"])
def test_a_filled_sheet_gives_the_verdict_that_it_did(cli, tmp_path, kind):
    folder = shutil.copytree(f"models/{kind}", tmp_path / "model")
    status, output, errors = cli("verify", folder, f"filled/{kind}.csv", "--json")
    assert status == 0, errors
    verdict = json.loads(output)
    assert_matches(pinned.verdict_of(verdict) | {"labelled": verdict["labelled"]}, EXPECTED[f"verify {kind}"])
    assert acclimate.load(folder, device="cpu").report["verdict"] == verdict


def test_a_model_folder_is_distilled_from_the_texts_that_it_holds(cli, tmp_path):
    status, _, errors = cli("export", "models/classify", "--to", "transformers", "--out", tmp_path / "export")
    assert status == 0, errors
    rows = acclimate.load(tmp_path / "export", device="cpu").predict(pinned.new_texts("classify"))
    with_a_cue = slice(8)
    assert pinned.predictions(rows)["labels"][with_a_cue] == EXPECTED["models/classify"]["labels"][with_a_cue]


@pytest.mark.parametrize("kind", ["classify", "events"])
def test_an_onnx_export_opens(kind):
    assert_predicts(acclimate.load(f"exports/{kind}"), kind, EXPECTED[f"exports/{kind}"])


def resume(name, folder, alter):
    """Finish an interrupted run, after `alter` has changed the tensors or metadata of each of its files in place."""
    shutil.copytree(f"checkpoints/{name}.partial", folder / "model.partial")
    for path in folder.glob("model.partial/checkpoints/*.safetensors"):
        with safe_open(path, "pt") as stored:
            metadata = stored.metadata()
        tensors = {key: value.clone() for key, value in load_file(path).items()}
        alter(tensors, metadata)
        save_file(tensors, path, metadata)
    kind, arguments = pinned.INTERRUPTED[name]
    model = pinned.fit(arguments, out=folder / "model", resume=True)
    assert not (folder / "model.partial").exists()
    return model, pinned.outcome(model, kind)


def mark_history(tensors, metadata):
    """A stage that is trained again logs its own loss, so the mark survives only if the stored stage is used."""
    if "facts" in metadata:
        facts = json.loads(metadata["facts"])
        facts["history"] = [row | {"loss": -1.0} for row in facts["history"]]
        metadata["facts"] = json.dumps(facts)


@pytest.mark.parametrize(("name", "finished"), [("mwr", "warmup"), ("auto-tune", "source"), ("auto", None)])
def test_an_interrupted_run_finishes_and_reuses_its_finished_stage(tmp_path, name, finished):
    model, found = resume(name, tmp_path, mark_history)
    if name == "mwr":  # `auto` has changed since, and need not end in the same model.
        assert_matches(found, EXPECTED[f"checkpoints/{name}"], tolerance=2e-3)
    assert len(found["labels"]) == len(EXPECTED[f"checkpoints/{name}"]["labels"])
    if finished:  # Heads on frozen encoders have no stage, and store only states.
        assert {row["loss"] for row in model.history if row["stage"] == finished} == {-1.0}


def test_bench_makes_the_same_tables_of_stored_runs(cli):
    flags = ["--out", "bench", "--backbone", pinned.FIRST, "--set", "tune=false", "--tables-only"]
    status, output, errors = cli("bench", "shifts", *flags)
    assert status == 0, errors
    assert [line for line in output.splitlines() if line.startswith("|")] == EXPECTED["bench"]
