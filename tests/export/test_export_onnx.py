"""PyTorch's exporter takes seconds for each network, so there are few, and members that share one read texts unlike."""

import json
import logging
import re
import runpy
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import cache

import makers
import numpy as np
import onnx
import pytest
import torch
import toys
import transformers
from exporting import built, card_script, inputs, joined, moved, rows_to_predict

import acclimate
from acclimate._encoders.backbone import hash_weights
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._export import onnx_folder
from acclimate._runtime.predictor import Calibration
from acclimate._runtime.tasks import build_task

ODD = "军队袭击了城市 [SEP] \u200b 中文" * 6


def reconfigured(backbone, folder, **changes):
    config = transformers.AutoConfig.from_pretrained(shutil.copytree(backbone, folder))
    config.update(changes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


def own(backbone, folder, names, kind, **options):
    return acclimate.load(makers.own_model(backbone, folder, names, kind, **options))._contents.predictor.members[0]


def reading(member, task, tokenizer=None, **changes):
    """The same network behind another preprocessor."""
    old, network = member.encoder, member.encoder.network.fork()
    network.shape = replace(network.shape, **changes)
    tokenizer = TransformersTokenizer(tokenizer) if tokenizer else old.tokenizer
    return replace(member, encoder=NetworkEncoder.build(network, build_task(task, []), tokenizer, old.backbone, None))


@pytest.fixture(scope="module", autouse=True)
def _each_network_is_traced_once():
    graphs, trace = {}, onnx_folder.trace

    def remembered(encoder):
        if (key := hash_weights(encoder.network)) not in graphs:
            with pytest.MonkeyPatch.context() as inner:  # Under pytest's handlers, PyTorch would log each graph.
                inner.setattr(logging.getLogger("torch.__trace"), "handlers", [])
                graphs[key] = trace(encoder)
        return deepcopy(graphs[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_folder, "trace", remembered)
        yield


@pytest.fixture(scope="module")
def models(backbones, bert, tmp_path_factory):
    scratch, unigram = tmp_path_factory.mktemp("encoders"), makers.unigram_tokenizer()
    modern = moved(own(backbones("modernbert"), scratch / "modern", ("neg", "pos"), "Sequence"))
    text = reading(modern, "classify", max_length=32, special_tokens=False)
    texts = [text, reading(text, "classify", prompt="menu: ", max_length=16), reading(text, "classify", unigram)]
    sets = [reading(text, "classify", label_sets=True, prompt=prompt) for prompt in ("", "our log ")]
    third = {"position_buckets": 8, "share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
    deberta = reconfigured(backbones("deberta-v2"), scratch / "deberta-v3", num_hidden_layers=1, **third)
    cross = makers.cross_encoder(reconfigured(bert, scratch / "short", num_hidden_layers=1), scratch / "cross")
    pairs = [built(cross, "match", tuning="full"), built(deberta, "match", tuning="full", head_layers=1)]
    tagger = own(backbones("roberta"), scratch / "tagger", ("O", "Attack", "Move"), "Token", num_hidden_layers=1)
    adapted = replace(tagger.encoder, network=tagger.encoder.network.unfrozen("adapters"))
    words = reading(moved(replace(tagger, encoder=adapted)), "events", max_length=32)
    ways = [{"prompt": "menu: ", "max_length": 24}, {"whole_sentences": False}, {"tokenizer": unigram}]
    calibration = Calibration(0.6, (0.5, -0.3))
    return {
        "classify": joined("classify", *texts, modern, calibration=calibration),
        "windows": joined("classify", reading(text, "classify", windows=3, max_length=8, prompt="the ")),
        "label sets": joined("classify", *sets, label_sets=True, calibration=calibration),
        "label sets by logits": joined("classify", *sets, label_sets=True, adds_logits=True),
        "match": joined("match", *pairs, adds_logits=True, calibration=calibration),
        "events": joined("events", words, *(reading(words, "events", **way) for way in ways)),
        "word by word": joined("events", reading(words, "events", whole_sentences=False)),
    }


@pytest.fixture(scope="module")
def exports(models, tmp_path_factory):
    def export(name):
        models[name].export(folder := tmp_path_factory.mktemp("exports") / "first", to="onnx")
        return folder.rename(folder.with_name("moved"))

    return cache(export)


@pytest.fixture(scope="module")
def bi_encoder(backbones, tmp_path_factory):
    """It runs its layers twice. Its feed-forward weights are above the size that the exporter treats as small."""
    plain = reconfigured(backbones("distilbert"), tmp_path_factory.mktemp("wide") / "plain", hidden_dim=300, n_layers=1)
    sentences = makers.sentence_encoder(plain, plain.with_name("s"), {"pooling_mode": "cls"}, (12, 8), "menu: ")
    member = built(sentences, "match", "bi-encoder", tuning="adapters")
    with torch.no_grad():  # One large channel, which would leave the others no precision.
        layer = member.encoder.network.encoder.transformer.layer[0].ffn
        layer.lin1.bias[0], layer.lin2.weight[:, 0] = 300, 0
    return joined("match", member)


@pytest.fixture(scope="module")
def int8(bi_encoder, tmp_path_factory):
    bi_encoder.export(folder := tmp_path_factory.mktemp("int8"), to="onnx", int8=True)
    return folder


@pytest.fixture
def copied(exports, tmp_path):
    return shutil.copytree(exports("windows"), tmp_path / "export")


def script_model(folder):
    return runpy.run_path(str(folder / "predict.py"))["Model"](folder, workers=2)


def assert_same_rows(found, expected, within=1e-4):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        if "events" in theirs:
            assert ours["events"] == [pytest.approx(event, abs=within) for event in theirs["events"]]
        else:
            assert (ours.get("label"), ours.get("labels")) == (theirs.get("label"), theirs.get("labels"))
            assert ours["scores"] == pytest.approx(theirs["scores"], abs=within)


@pytest.mark.parametrize(
    "name", ["classify", "windows", "label sets", "label sets by logits", "match", "events", "word by word"]
)
def test_the_script_and_load_both_reproduce_predict(models, exports, name):
    model, rows = models[name], rows_to_predict(models[name].task)
    rows.append(rows[0] | {"text": ODD})
    expected, folder = model.predict(rows), exports(name)
    assert model.predict(rows) == expected
    assert len({json.dumps(row.get("events", row.get("scores"))) for row in expected}) > 5
    script, loaded = script_model(folder), acclimate.load(folder)
    assert_same_rows(script.predict(inputs(rows)), expected)
    assert_same_rows(loaded.predict(rows), expected)
    assert (script.predict([]), loaded.task, loaded.labels) == ([], model.task, model.labels)
    for file in (file for file in folder.rglob("*.*") if file.suffix != ".pyc"):
        assert not re.search(rb"site-packages|tracing\.py|" + re.escape(bytes(folder.parents[1])), file.read_bytes())


def run_without(modules, code, *arguments, lines=""):
    command = [sys.executable, "-c", f"import runpy, sys; sys.modules.update(dict.fromkeys({modules})); {code}"]
    return subprocess.run([*command, *arguments], input=lines, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("task", ["match", "events"])
def test_the_script_runs_with_only_its_requirements(models, exports, task):
    rows, absent = rows_to_predict(task), ["acclimate", "torch", "transformers", "onnx", "scipy", "sklearn"]
    lines, script = "".join(json.dumps(row) + "\n" for row in rows), exports(task) / "predict.py"
    out = run_without(absent, "runpy.run_path(sys.argv[1], None, '__main__')", script, lines=lines)
    found, expected = [json.loads(line) for line in out.splitlines()], models[task].predict(rows)
    assert_same_rows(found, expected)
    assert [list(row) for row in found] == [list(row) for row in expected]
    code = "".join(file.read_text(encoding="utf-8") for file in exports(task).rglob("*.py"))
    imported = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)) - sys.stdlib_module_names
    assert imported == set(re.findall(r"^\w+", (exports(task) / "requirements.txt").read_text(), re.MULTILINE))


def test_load_needs_neither_torch_nor_transformers(models, exports):
    code = "import acclimate; print(acclimate.load(sys.argv[1]).predict(['fine'])[0]['score'])"
    score = run_without(["torch", "transformers"], code, exports("windows"))
    assert float(score) == pytest.approx(models["windows"].predict(["fine"])[0]["score"], abs=1e-4)


def test_the_script_in_the_card_runs(exports, monkeypatch, capsys):
    monkeypatch.chdir(folder := exports("match"))
    exec(card_script(folder), {})
    assert "scores" in capsys.readouterr().out


def test_the_graphs_have_the_documented_inputs_and_outputs(exports, int8):
    def axes(folder):
        graph = onnx.load(folder / "model.onnx").graph
        shapes = {item.name: item.type.tensor_type.shape.dim for item in (*graph.input, *graph.output)}
        return {name: [size.dim_param or size.dim_value for size in shape] for name, shape in shapes.items()}

    tokens, others = ["batch", "tokens"], ["batch", "pair_tokens"]
    usual = {"input_ids": tokens, "attention_mask": tokens, "logits": ["batch", 2]}
    assert axes(exports("windows") / "member-0") == usual
    assert axes(exports("events") / "member-0") == usual | {"logits": [*tokens, 5]}
    assert axes(exports("match") / "member-0") == usual | {"token_type_ids": tokens}
    assert axes(exports("match") / "member-1") == usual | {"pair_start": ["batch", 1]}
    assert axes(int8 / "member-0") == usual | {"pair_input_ids": others, "pair_attention_mask": others}
    assert "3 windows of 8 tokens" in (exports("windows") / "README.md").read_text()


def test_int8_quantises_the_encoder_alone_and_once(int8):
    matrices = [item for item in onnx.load(int8 / "member-0/model.onnx").graph.initializer if len(item.dims) == 2]
    whole = [item for item in matrices if item.data_type == onnx.TensorProto.INT8]
    assert sorted(tuple(item.dims) for item in whole) == [*[(32, 32)] * 4, (32, 300), (300, 32)]
    assert not [item for item in matrices if 300 in item.dims and item not in whole]
    for weight in map(onnx.numpy_helper.to_array, whole):  # Or x86 without VNNI would saturate.
        assert np.abs(weight.astype(int)).reshape(-1, 2, weight.shape[1]).sum(1).max() <= 128
    assert re.search(r"in int8.*differed.* by\s0\.0", (int8 / "README.md").read_text(), re.DOTALL)


def test_int8_survives_a_large_channel_and_is_scored_as_it_is_served(bi_encoder, int8):
    rows, script, loaded = rows_to_predict("match")[:20], script_model(int8), acclimate.load(int8)
    exact, rough = ([row["scores"]["pos"] for row in side.predict(rows)] for side in (bi_encoder, loaded))
    assert 1e-4 < np.abs(np.subtract(exact, rough)).max() < 0.02
    for row in rows[:5]:
        assert_same_rows(loaded.predict([row]), script.predict(inputs([row])), within=1e-6)


def test_a_graph_that_ignores_padding_is_refused(bi_encoder, tmp_path, monkeypatch):
    def without_mask(encoder, trace=onnx_folder.trace):
        model = trace(encoder)
        for node in model.graph.node:
            node.input[:] = ["ones" if name == "attention_mask" else name for name in node.input]
        model.graph.node.insert(0, onnx.helper.make_node("Pow", ["attention_mask", "zero"], ["ones"]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0), "zero"))
        return model

    monkeypatch.setattr(onnx_folder, "trace", without_mask)
    with pytest.raises(acclimate.InputError, match="differ from the model's by up to"):
        bi_encoder.export(tmp_path / "out", to="onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_an_encoder_that_branches_on_its_input_is_refused(bert, tmp_path):
    member = built(bert, "events")
    member.encoder.network.encoder.register_forward_pre_hook(
        lambda _, given, named: (given, named) if named["input_ids"].sum() > 0 else None, with_kwargs=True
    )
    with pytest.raises(acclimate.InputError, match=r"cannot put this bert encoder into ONNX \(.*data-dependent"):
        joined("events", member).export(tmp_path / "out", to="onnx")
    assert not list(tmp_path.iterdir())


def test_bad_int8_weights_are_refused(models, tmp_path, monkeypatch):
    def wrong(file, quantise=onnx_folder.quantise):
        model = quantise(file)
        for item in model.graph.initializer:
            if item.name.endswith("_scale"):
                item.CopyFrom(onnx.numpy_helper.from_array(100 * onnx.numpy_helper.to_array(item), item.name))
        return model

    monkeypatch.setattr(onnx_folder, "smooth", lambda *_: None)  # So that the network is one that has been traced.
    monkeypatch.setattr(onnx_folder, "quantise", wrong)
    with pytest.raises(acclimate.InputError, match=r"by a mean of .* without `int8`"):
        models["word by word"].export(tmp_path / "out", to="onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_the_quantiser_prints_nothing_and_leaves_logging_as_it_was(copied, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        onnx_folder.quantise(copied / "member-0/model.onnx")
        assert (logging.root.handlers, *capsys.readouterr()) == ([], "", "")


def test_large_weights_go_beside_the_graph(bi_encoder, int8, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_folder, "_LARGEST_FILE", 0)
    bi_encoder.export(tmp_path, to="onnx", int8=True)
    names = {file.name for file in (tmp_path / "member-0").iterdir()}
    assert names == {"model.onnx", "model.onnx.data", "tokenizer.json"}
    rows = rows_to_predict("match")
    assert acclimate.load(tmp_path).predict(rows) == acclimate.load(int8).predict(rows)


def test_the_commands_score_an_export_and_never_run_its_script(cli, models, copied, tmp_path):
    for file in copied.rglob("*.py"):
        file.write_text("raise SystemExit('It was run.')")
    models["windows"].save(tmp_path / "model")
    rows = toys.examples("classify", "target", 30)
    data = toys.write_jsonl(tmp_path / "rows.jsonl", rows)
    status, out, _ = cli("predict", copied, data)
    assert status == 0
    assert_same_rows([json.loads(line) for line in out.splitlines()], models["windows"].predict(rows))
    for first, second in ((copied, tmp_path / "model"), (tmp_path / "model", copied)):
        scores = json.loads(cli("evaluate", first, data, "--against", second, "--json")[1])
        assert (scores["accuracy"], scores["against"]["difference"]) == (
            models["windows"].evaluate(rows)["accuracy"],
            0,
        )


def test_what_needs_the_model_folder_is_refused(cli, copied, tmp_path):
    data, out = toys.write_jsonl(tmp_path / "rows.jsonl", toys.examples("classify", "target", 8)), tmp_path / "out.csv"
    commands = {
        "suggest needs": ("suggest", copied, data, "--out", out),
        "--from needs": ("fit", "--from", copied, "--shots", data, "--out", out),
        "Exporting needs": ("export", copied, "--to", "onnx", "--int8", "--out", out),
        "--precision needs": ("predict", copied, data, "--precision", "0.9", "--out", out),
    }
    for cause, command in commands.items():
        status, _, err = cli(*command)
        assert (status, cause in err, "Use the model folder that it was exported from" in err) == (2, True, True)
    with pytest.warns(acclimate.AcclimateWarning, match="runs on the CPU"):
        model = acclimate.load(copied, device="cuda")
    for call in (model.save, model.verify):
        with pytest.raises(acclimate.InputError, match="is an ONNX export"):
            call(out)
    assert sorted(tmp_path.iterdir()) == [copied, data]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 4}, "Upgrade Acclimate"),
        ({"format_version": 1}, "between two releases.* export the model again"),
        ({"task": {"name": "classify", "labels": ["a", "b", "c"]}}, "damaged: member-0/model.onnx does not fit"),
        ({"task": {"name": "classify", "labels": ["a", "a"]}}, "damaged: the labels in export.json"),
        ({"task": "events"}, "damaged"),
        ({"members": []}, "damaged: export.json must list members"),
        ({"members": [{"folder": "member-0"}]}, "damaged: export.json lacks 'sha256'"),
        ({"calibration": {"factor": 1, "offsets": [0]}}, "damaged: the calibration"),
        ({"calibration": {"factor": 1, "offsets": [0, float("nan")]}}, "damaged: .* give no scores"),
        ("export.json", "damaged: export.json is not the JSON"),
        ("member-0/model.onnx", "damaged: member-0/model.onnx is not the file that was exported"),
        ("member-0/tokenizer.json", "damaged: member-0/tokenizer.json is not the file"),
    ],
)
def test_a_damaged_export_is_refused(copied, change, cause):
    if isinstance(change, str):
        data = bytearray((copied / change).read_bytes())
        data[len(data) // 2] ^= 0x80  # In the graph it is a weight's, so onnxruntime would not notice.
        (copied / change).write_bytes(data)
    else:
        makers.write_json(copied / "export.json", json.loads((copied / "export.json").read_bytes()) | change)
    with pytest.raises(acclimate.InputError, match=cause):
        acclimate.load(copied)


def test_the_script_refuses_a_damaged_graph(copied):
    (graph := copied / "member-0/model.onnx").write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"model\.onnx is not the file"):
        script_model(copied)


def test_opening_an_export_names_the_missing_package(copied, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(acclimate.InputError, match="pip install onnxruntime"):
        acclimate.load(copied)


@pytest.mark.parametrize(("task", "within"), [("events", 1e-4), ("match", 0.02)])
def test_the_first_release_s_exports_open(task, within):
    """It exported the folders `format-1-*`, and the one for match in int8."""
    expected = json.loads((toys.FIXTURES / f"format-1-{task}.json").read_bytes())
    model = acclimate.load(toys.FIXTURES / f"export-1-{task}")
    assert_same_rows(model.predict(inputs(expected)), expected, within)
