"""The Python API and the model folder."""

import json
import shutil
import subprocess
import sys

import pytest
import toys

import acclimate

SETTINGS = {"warmup_steps": 30, "max_steps": 5, "learning_rate": 5e-3}


def fit(backbone, task="classify", seed=0, **settings):
    data = toys.data(task, "msp-da")
    return acclimate.fit(
        **data, method="msp-da", backbone=backbone, settings=SETTINGS | settings, seed=seed, device="cpu"
    )


@pytest.fixture(scope="module")
def model(bert):
    return fit(bert)


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "m")
    return tmp_path / "m"


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def edit_manifest(folder, change):
    manifest = json.loads((folder / "acclimate.json").read_text())
    change(manifest)
    (folder / "acclimate.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(("task", "tuning"), [("classify", "adapters"), ("match", "full"), ("events", "adapters")])
def test_a_new_process_gives_the_same_scores_without_the_backbone_s_folder(bert, tmp_path, task, tuning):
    model = fit(shutil.copytree(bert, tmp_path / "backbone"), task, tuning=tuning)
    model.save(tmp_path / "m")
    shutil.rmtree(tmp_path / "backbone")
    path = toys.write_jsonl(tmp_path / "in.jsonl", toys.examples(task, "target", 20))
    command = [sys.executable, "-m", "acclimate", "predict", tmp_path / "m", path, "--device", "cpu"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines == [json.dumps(row) for row in model.predict(path)]
    assert '"score"' in "".join(lines)


def test_the_folder_holds_format_3_and_nothing_from_training(model, folder):
    manifest = json.loads((folder / "acclimate.json").read_text())
    assert (manifest["format_version"], manifest["task"], manifest["labels"]) == (3, "classify", ["neg", "pos"])
    assert manifest["inputs"].keys() == {"source", "target"}
    assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".jsonl", ".safetensors", ".md"}
    assert b"domain" not in (folder / "member-0" / "weights.safetensors").read_bytes()
    loaded = acclimate.load(folder)
    assert (loaded.history, loaded.report) == (model.history, model.report)
    loaded.save(folder.with_name("again"))
    assert json.loads((folder.with_name("again") / "acclimate.json").read_text()) == manifest
    for name in ("weights.csv", "report.html"):
        assert (folder.with_name("again.run") / name).read_bytes() == (folder.with_name("m.run") / name).read_bytes()


def test_members_are_averaged_by_weight_after_their_offsets(bert, model, folder, tmp_path):
    other = fit(bert, seed=1)
    other.save(tmp_path / "other")
    shutil.copytree(tmp_path / "other" / "member-0", folder / "member-1")
    changes = {"folder": "member-1", "weight": 3.0, "logit_offset": [0, -100], "weights_sha256": None}
    edit_manifest(folder, lambda manifest: manifest["members"].append(manifest["members"][0] | changes))
    (found,), (alone,) = (item.predict(["the log was fine"]) for item in (acclimate.load(folder), model))
    assert found["scores"]["pos"] == pytest.approx(alone["scores"]["pos"] / 4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_manifest(folder, lambda manifest: manifest.update(format_version=4)), "format_version 4"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest["labels"].append("x")), "does not fit"),
        (lambda folder: (folder / "member-0" / "weights.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder: flip_last_byte(folder / "member-0" / "weights.safetensors"), "not the file that was saved"),
        (lambda folder: (folder / "member-0" / "weights.safetensors").unlink(), "damaged.*weights.safetensors"),
        (lambda folder: (folder / "member-0" / "tokenizer.json").write_text("{}"), "damaged: the tokenizer"),
        (lambda folder: (folder / "member-0" / "config.json").write_text("[1"), "damaged: member-0/config.json"),
        (lambda folder: (folder / "acclimate.json").write_text("[1]"), "damaged: acclimate.json"),
        (lambda folder: (folder / "history.jsonl").write_bytes(b"\xff"), "damaged: history.jsonl"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest.update(members=[])), "lists no member"),
        (lambda folder: (folder / "acclimate.json").unlink(), "not a model folder"),
    ],
)
def test_a_folder_that_cannot_be_read_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(acclimate.InputError, match=message):
        acclimate.load(folder)


def test_loading_runs_no_code_that_the_folder_names(model, folder, tmp_path):
    member, mark = folder / "member-0", tmp_path / "ran"
    (member / "custom.py").write_text(f"open({str(mark)!r}, 'w')\nclass Custom: pass\n")
    loaders = {"AutoConfig": "custom.Custom", "AutoModel": "custom.Custom", "AutoTokenizer": ["custom.Custom"] * 2}
    kernel = dict.fromkeys(("attn_implementation", "_attn_implementation"), "not-an-attention")
    for name in ("config.json", "tokenizer_config.json"):
        (member / name).write_text(json.dumps(json.loads((member / name).read_text()) | kernel | {"auto_map": loaders}))
    assert acclimate.load(folder, device="cpu").predict(["the log was fine"]) == model.predict(["the log was fine"])
    assert not mark.exists()


def test_with_no_network_a_cached_backbone_loads_and_a_missing_one_is_named(bert, tmp_path, monkeypatch):
    commit, cached = "a" * 40, tmp_path / "hub" / "models--toys--bert"
    shutil.copytree(bert, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = fit("toys/bert")
    model.save(tmp_path / "m")
    assert acclimate.load(tmp_path / "m", device="cpu").predict(["fine"]) == model.predict(["fine"])
    shutil.rmtree(cached)
    with pytest.raises(acclimate.InputError, match=f"built on 'toys/bert' at revision {commit}, which is not in"):
        acclimate.load(tmp_path / "m")


def test_a_stored_folder_of_format_1_predicts_as_it_did():
    """The folder and its predictions stand for what users have stored: never write them again."""
    fixtures = toys.FIXTURES
    for task in ("match", "events"):
        expected = json.loads((fixtures / f"format-1-{task}.json").read_text())
        found = acclimate.load(fixtures / f"format-1-{task}").predict(expected)
        rows = list(zip(found, expected, strict=True))
        if task == "events":
            rows = [pair for row, old in rows for pair in zip(row["events"], old["events"], strict=True)]
        assert rows
        for row, old in rows:
            assert row.pop("scores", {}) == pytest.approx(old.pop("scores", {}), abs=1e-4)
            assert row == pytest.approx(old, abs=1e-4)


@pytest.mark.parametrize("task", ["match", "events"])
def test_a_stored_folder_of_format_1_can_be_saved_again_and_gone_on_from(tmp_path, task):
    stored = toys.FIXTURES / f"format-1-{task}"
    acclimate.load(stored).save(tmp_path / "m")
    model = acclimate.fit(shots=toys.examples(task, "target", 12), from_model=tmp_path / "m", progress=False)
    assert model.report["verdict"]["shots"] == 12


def test_a_backbone_with_missing_weights_is_refused(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "backbone")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(acclimate.InputError, match="lacks weights"):
        fit(folder)


def test_predict_keeps_order_ids_and_empty_rows(model):
    rows = [{"id": 3, "doc_id": "d", "text": "our server log was awful poor"}, {"text": " "}, {"text": "fine"}]
    first, empty, last = model.predict(rows)
    assert list(first) == ["id", "doc_id", "text", "label", "score", "scores"]
    assert list(first["scores"]) == model.labels
    assert first["score"] == max(first["scores"].values())
    assert (empty["label"], empty["score"]) == (None, None)
    assert last["scores"] == pytest.approx(model.predict(["fine"])[0]["scores"], abs=1e-5)
    assert model.predict([]) == []


def test_predict_reports_cut_texts(model):
    with pytest.warns(acclimate.AcclimateWarning, match="1 of 2 texts were cut at max_length, 128 tokens"):
        model.predict(["the " * 200, "the"])


def test_triggers_are_found_far_past_max_length(bert):
    settings = {"max_length": 12, "max_steps": 100, "learning_rate": 5e-3}
    model = acclimate.fit(
        toys.examples("events", "source", 300), method="source-only", backbone=bert, settings=settings
    )
    for before in range(150, 156):  # The trigger takes every place in a window, and lies across an edge.
        text = "the " * before + "opened fire" + " the" * 20
        (event,) = model.predict([text])[0]["events"]
        assert (event["start"], event["end"], event["type"]) == (4 * before, 4 * before + 11, "Attack")
    assert model.predict([""])[0]["events"] == []


def test_the_public_surface():
    public = {name for name in dir(acclimate) if not name.startswith("_")}
    classes = {"AcclimateClassifier", "AcclimateWarning", "InputError", "Model", "PredictedEvent", "Prediction"}
    assert public == {*classes, "Check", "Evaluation", "Report", "Suggestion", "Verdict", "fit", "load"}
