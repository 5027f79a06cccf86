"""The command, the card and the transformers format."""

import json
import sys
from dataclasses import replace

import pytest
import torch
import toys
import transformers
from exporting import built, card_script, fitted, inputs, joined, rows_to_predict
from markdown_it import MarkdownIt

import acclimate
from acclimate._export import standard
from acclimate._runtime.predictor import Calibration

CALIBRATION = Calibration(0.6, (0.5, -0.3))
PLAIN = {"tuning": "full", "pooling": "first"}


def cards_pipeline(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(card_script(folder), names := {})
    return names["predict"]


@pytest.mark.parametrize(
    ("family", "task", "pooling"),
    [
        *((family, "classify", "first") for family in ("distilbert", "albert", "electra", "mpnet")),
        *((family, "match", "first") for family in ("bert", "roberta", "modernbert")),
        *((family, "classify", "mean") for family in ("modernbert", "bert", "distilbert", "deberta-v2")),
    ],
)
def test_a_pipeline_gives_the_same_scores(backbones, tmp_path, monkeypatch, family, task, pooling):
    model = joined(task, built(backbones(family), task, tuning="full", pooling=pooling), calibration=CALIBRATION)
    model.export(tmp_path, to="transformers")
    rows = [row for row in rows_to_predict(task) if all(text and text == text.strip() for text in row.values())]
    predict, expected = cards_pipeline(tmp_path, monkeypatch), model.predict(rows)
    for dtype, within in ((torch.float32, 2e-4), (torch.float16, 0.01)):
        predict.model.to(dtype)
        found = predict(rows if task == "match" else inputs(rows), batch_size=8)
        for ours, theirs in zip(found, expected, strict=True):
            assert {item["label"]: item["score"] for item in ours} == pytest.approx(theirs["scores"], abs=within)
    for file in tmp_path.iterdir():
        assert str(tmp_path.parent).encode() not in file.read_bytes()
        assert b"auto_map" not in file.read_bytes()


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_a_pipeline_finds_the_same_triggers(backbones, tmp_path, monkeypatch, family):
    model = joined("events", built(backbones(family), "events", tuning="full", max_length=128))
    model.export(tmp_path, to="transformers")
    # No sign follows a space: real vocabularies have a token for the two, and the tiny one has none.
    rows = [{"text": "“{text}” {text}, {text}.".format_map(row)} for row in rows_to_predict("events")[:20]]
    expected = [
        [(event["start"], event["end"], event["type"]) for event in row["events"]] for row in model.predict(rows)
    ]
    predict = cards_pipeline(tmp_path, monkeypatch)
    assert [
        [(event["start"], event["end"], event["entity_group"]) for event in row] for row in predict(inputs(rows))
    ] == expected
    assert any(expected)


def test_other_networks_and_wrong_heads_are_refused(backbones, bert, tmp_path, monkeypatch):
    model = joined("classify", member := built(bert, "classify", **PLAIN))
    with pytest.raises(acclimate.InputError, match=r"a longformer, not one of.* `to` onnx"):
        joined("classify", built(backbones("longformer"), "classify")).export(tmp_path / "out", to="transformers")
    monkeypatch.setattr(standard, "set_head", lambda *_, **__: None)
    with pytest.raises(acclimate.InputError, match="differ from the model's"):
        model.export(tmp_path / "out", to="transformers")
    member.encoder.network.shape = replace(member.encoder.network.shape, architecture="masker")
    with pytest.raises(acclimate.InputError, match="A masker network cannot be exported"):
        model.export(tmp_path / "out", to="onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("no_onnx_graphs")
def test_the_command_exports_auto_with_its_verdict_and_its_fingerprints(cli, bert, tmp_path):
    source, shots = toys.examples("classify", "source", 24), toys.examples("classify", "target", 8)
    settings = {"tune": False, "folds": 2, "explain": False}
    model = acclimate.fit(source, shots=shots, backbone=bert, settings=settings, out=tmp_path / "m", progress=False)
    command = ("export", tmp_path / "m", "--to", "onnx", "--out", tmp_path / "out")
    status, out, err = cli(*command)
    assert (status, out, len(err.splitlines())) == (0, "", 1)
    card = (tmp_path / "out/README.md").read_text(encoding="utf-8")
    for part in (
        "library_name: onnx",
        model.report["verdict"]["outcome"],
        "| shots | 8 | neg: 4, pos: 4 |",
        "The method was auto",
    ):
        assert part in card
    seen = json.loads((tmp_path / "m/acclimate.json").read_bytes())["seen_texts"]
    model.export(tmp_path / "plain", to="transformers")
    assert seen["fingerprints"]
    for file in ("out/export.json", "plain/config.json"):
        assert json.loads((tmp_path / file).read_bytes())["seen_texts"] == seen
    status, _, err = cli(*command, "--int8")
    assert status == 2
    assert "already exists" in err
    assert (tmp_path / "out/README.md").read_text(encoding="utf-8") == card


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["gguf"], "'onnx', 'transformers'"), (["transformers", "--int8"], "Only an ONNX"), (["onnx"], "onnx extra")],
)
def test_a_bad_request_is_refused_before_the_model_is_opened(cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, _, err = cli("export", tmp_path / "absent", "--out", tmp_path / "out", "--to", *flags)
    assert status == 2
    assert cause in err


def test_labels_stay_text_in_the_card(bert, tmp_path):
    names = {"pos": "<b>x</b> | *y* &lt;", "neg": "[a](b)\n# `c` {{ 1 }}"}
    source = [row | {"label": names[row["label"]]} for row in toys.examples("classify", "source", 24)]
    fitted(bert, "classify", source=source, **PLAIN).export(tmp_path, to="transformers")
    tokens = MarkdownIt().enable("table").parse((tmp_path / "README.md").read_text(encoding="utf-8"))
    texts = [child.content for token in tokens for child in token.children or () if child.type == "text"]
    for name in names.values():
        assert sum(name.replace("\n", " ") in text for text in texts) >= 2  # In the list and in the table.
    assert set(transformers.AutoConfig.from_pretrained(tmp_path).label2id) == set(names.values())
