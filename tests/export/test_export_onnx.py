import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace

import makers
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import toys
from exporting import card_script, fitted, inputs, rows_to_predict

import acclimate
from acclimate._export import onnx_folder, quantising
from acclimate._fitting.builder import NetworkSpec
from acclimate._tasks.words import split_words


def script_model(folder):
    return runpy.run_path(str(folder / "predict.py"))["Model"](folder, workers=2)


def assert_same_rows(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        if "events" in theirs:
            assert ours["events"] == [pytest.approx(event, abs=1e-4) for event in theirs["events"]]
        else:
            assert ours["label"] == theirs["label"]
            assert ours["scores"] == pytest.approx(theirs["scores"], abs=1e-4)


def joined(*models):
    members = [replace(model._contents.members[0], weight=1.0 + at) for at, model in enumerate(models)]
    return acclimate.Model(replace(models[0]._contents, members=members))


@pytest.mark.parametrize(
    ("task", "families", "options"),
    [
        ("classify", ("bert", "modernbert"), ({"head_layers": 1}, {"pooling": "first", "tuning": "full"})),
        ("match", ("bert", "roberta", "distilbert"), ({}, {"pooling": "first"}, {"architecture": "bi-encoder"})),
        ("events", ("bert", "roberta"), ({}, {"max_length": 24})),
    ],
)
def test_the_cards_script_reproduces_predict_for_unlike_members(backbones, tmp_path, task, families, options):
    model = joined(*(fitted(backbones(family), task, **own) for family, own in zip(families, options, strict=True)))
    rows = rows_to_predict(task)
    expected = model.predict(rows)
    model.export(tmp_path / "out", to="onnx")
    assert model.predict(rows) == expected
    assert len({json.dumps(row.get("events", row.get("scores"))) for row in expected}) > 10

    folder = (tmp_path / "out").rename(tmp_path / "moved")
    assert card_script(folder) == (folder / "predict.py").read_text(encoding="utf-8")
    absent = "sys.modules.update(dict.fromkeys(['acclimate', 'torch', 'transformers', 'regex', 'onnx']))"
    command = [sys.executable, "-c", f"import runpy, sys; {absent}; runpy.run_path(sys.argv[1], None, '__main__')"]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    run = subprocess.run([*command, folder / "predict.py"], input=lines, capture_output=True, text=True, check=True)
    found = [json.loads(line) for line in run.stdout.splitlines()]
    assert_same_rows(found, expected)
    assert [list(row) for row in found] == [list(row) for row in expected]
    assert script_model(folder).predict([]) == []
    for file in folder.rglob("*.*"):
        assert str(tmp_path.parent).encode() not in file.read_bytes()
        assert b"site-packages" not in file.read_bytes()
    if task == "events":
        odd = "".join(map(chr, [*range(0x3100), *range(0x4E00, 0x4E10), *range(0x1F600, 0x1F610)]))
        odd = "".join(item + "a" * (at % 2) for at, item in enumerate(odd) if item.isprintable() or item < "\u0100")
        assert runpy.run_path(str(folder / "predict.py"))["split_words"](odd) == split_words(odd)


def cut(backbone, task):
    member = (
        makers.builder(backbone, task).build(NetworkSpec(str(backbone), "cross-encoder", "frozen", 1), "cut").member
    )
    torch.nn.init.normal_(member.network.last_layer.weight, std=0.3)
    return makers.model_of(member, task)


@pytest.mark.parametrize("task", toys.TASKS)
def test_the_script_reads_each_member_s_encoder_as_the_model_does(backbones, bert, tmp_path, task):
    sentences = makers.sentence_encoder(
        backbones("roberta"), tmp_path / "s", {"pooling_mode": "cls"}, (12, 8), "menu: "
    )
    models = [fitted(sentences, task), cut(bert, task)]
    if task == "match":
        models += [fitted(sentences, task, "bi-encoder"), fitted(makers.cross_encoder(bert, tmp_path / "c"), task)]
    else:
        models.append(fitted(makers.unigram_encoder(bert, tmp_path / "u"), task))
    if task == "events":
        models.append(acclimate.load(toys.FIXTURES / "format-1-events", device="cpu"))
    model, rows = joined(*models), rows_to_predict(task)
    rows += [row | {"text": "军队袭击了城市 [SEP] \u200b 中文" * 6} for row in rows[:1]]
    model.export(tmp_path / "out", to="onnx")
    assert_same_rows(script_model(tmp_path / "out").predict(inputs(rows)), model.predict(rows))


def test_an_old_folder_is_exported_word_by_word(tmp_path):
    model, rows = acclimate.load(toys.FIXTURES / "format-1-events", device="cpu"), rows_to_predict("events")
    model.export(tmp_path, to="onnx")
    assert_same_rows(script_model(tmp_path).predict(inputs(rows)), model.predict(rows))


def test_int8_quantises_the_encoder_alone_and_once(bert, tmp_path):
    model = fitted(bert, "match", architecture="bi-encoder")
    model.export(tmp_path / "out", to="onnx", int8=True)
    graph = onnx.load(tmp_path / "out/member-0/model.onnx").graph
    square = [item.data_type for item in graph.initializer if list(item.dims) == [32, 32]]
    assert square == [onnx.TensorProto.INT8] * 12
    assert [len(node.input) for node in graph.node if node.op_type == "DynamicQuantizeMatMul"] == [5] * 24  # With bias.
    rows = rows_to_predict("match")[:20]
    found = [row["scores"]["pos"] for row in script_model(tmp_path / "out").predict(inputs(rows))]
    assert 0 < np.abs(np.subtract(found, [row["scores"]["pos"] for row in model.predict(rows)])).max() < 0.02
    assert re.search(r"in int8.*differed.* by\s0\.0", (tmp_path / "out/README.md").read_text(), re.DOTALL)


def test_int8_survives_a_large_channel(bert, tmp_path):
    model = fitted(bert, "classify", tuning="full")
    with torch.no_grad():
        for layer in model._contents.members[0].network.encoder.encoder.layer:
            layer.intermediate.dense.bias[0], layer.output.dense.weight[:, 0] = 300, 0
    model.export(tmp_path, to="onnx", int8=True)
    rows = rows_to_predict("classify")[:20]
    found = [row["scores"]["pos"] for row in script_model(tmp_path).predict(inputs(rows))]
    assert found == pytest.approx([row["scores"]["pos"] for row in model.predict(rows)], abs=0.02)


def test_int8_weights_do_not_saturate():
    weight = np.random.default_rng(0).uniform(0.1, 1, (65, 16)).astype(np.float32) * np.arange(16, dtype=np.float32)
    whole, scales = quantising.quantise_weight(weight)
    assert np.add.reduceat(np.abs(whole.astype(int)), np.arange(0, 65, 2)).max() <= 128
    assert whole.max() > 64
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[4, 65] x) => (float[4, 16] y) { y = MatMul(x, w) }'
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    quantising.quantise(graph)
    largest = np.ones((4, 65), np.float32)  # Each becomes 255.
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": largest})
    np.testing.assert_allclose(found, largest @ (whole * scales), rtol=1e-5)
    np.testing.assert_allclose(found, largest @ weight, rtol=1e-2)


def test_a_trace_that_ignores_padding_is_refused(bert, tmp_path, monkeypatch):
    model, trace = fitted(bert, "classify"), onnx_folder.trace

    def without_mask(member, *args, **options):
        member.network.encoder.register_forward_pre_hook(
            lambda _, given, named: (given, named | {"attention_mask": torch.ones_like(named["attention_mask"])}),
            with_kwargs=True,
        )
        return trace(member, *args, **options)

    monkeypatch.setattr(onnx_folder, "trace", without_mask)
    with pytest.raises(acclimate.InputError, match="differ from the model's by up to"):
        model.export(tmp_path / "out", to="onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_bad_int8_weights_are_refused(bert, tmp_path, monkeypatch):
    right = quantising.quantise_weight
    monkeypatch.setattr(quantising, "quantise_weight", lambda weight: (right(weight)[0], right(weight)[1] * 100))
    with pytest.raises(acclimate.InputError, match=r"by a mean of .* without --int8"):
        fitted(bert, "events").export(tmp_path / "out", to="onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_large_weights_go_beside_the_graph(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_folder, "_LARGEST_FILE", 0)
    fitted(bert, "classify").export(tmp_path / "out", to="onnx", int8=True)
    names = {file.name for file in (tmp_path / "out/member-0").iterdir()}
    assert names == {"model.onnx", "model.onnx.data", "tokenizer.json"}
