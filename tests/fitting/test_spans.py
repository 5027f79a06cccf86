"""The features, the words and the decoder of span models, from a fit to its folder and its exports."""

import json
import logging
from dataclasses import replace

import pytest
import torch
import toys
import transformers

import acclimate
from acclimate._encoders.engines import with_engine
from acclimate._encoders.passes import map_units
from acclimate._export import distilling
from acclimate._fitting import spans
from acclimate._fitting.shortlist import build_frozen
from acclimate._runtime.examples import Example, Trigger
from acclimate._runtime.words import split_words

SOURCE, TARGET = toys.examples("events", "source", 120), toys.examples("events", "target", 160)


def fit(source=None, **options):
    frozen = {} if "method" in options else {"settings": {"tune": False, "explain": False}}
    return acclimate.fit(source, progress=False, device="cpu", **frozen, **options)


def marked(text, *found):
    events = [{"start": text.index(part), "end": text.index(part) + len(part), "type": kind} for part, kind in found]
    return {"text": text, "events": events}


def spelt(row):
    return [(row["text"][item["start"] : item["end"]], item["type"]) for item in row["events"]]


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_a_word_is_the_mean_of_its_tokens_last_states_and_embeddings(backbones, family):
    texts, folder = ["the zebra was hit, twice", "our quiz"], backbones(family)
    encoder = build_frozen(toys.problem(folder, "events"), str(folder))
    model, expected = transformers.AutoModel.from_pretrained(folder), []
    for text in texts:
        tokens = encoder.tokenizer.pretrained(text, return_tensors="pt", return_offsets_mapping=True)
        starts, ends = tokens.pop("offset_mapping")[0].T
        hidden = model(**tokens, output_hidden_states=True).hidden_states
        states = torch.cat([hidden[-1][0], hidden[0][0]], dim=1).detach()
        expected += [states[(starts < end) & (ends > start)].mean(0) for start, end in split_words(text)]
    rows, expected = encoder.preprocessor.rows(list(map(Example, texts))), torch.stack(expected)
    tunable = encoder.network.unfrozen("adapters")
    for network in (encoder.network, with_engine(encoder.network, encoder.tokenizer, "float32"), tunable):
        assert torch.allclose(map_units(network, rows, network.features), expected, atol=1e-4)
    second = [row.with_units([at == 1 for at in range(len(row.labels))]) for row in rows[:1]]
    assert torch.allclose(tunable.features_and_layers(tunable.collate(second))[0], expected[1:2], atol=1e-4)


def test_a_shut_gate_keeps_the_source_model_and_says_why(bert, monkeypatch):
    verdict = fit(SOURCE, target=TARGET, backbone=bert).report["verdict"]
    assert verdict["chosen"] == "source"
    assert any("trusted only from +40% on" in note for note in verdict["notes"])
    monkeypatch.setattr(spans, "_MIN_GROWTH", 0)
    assert fit(SOURCE, target=TARGET, backbone=bert).report["verdict"]["chosen"] == "self-trained-tagger"


def test_no_shot_sets_the_cost_that_decodes_it(bert):
    problem = toys.problem(bert, "events", "auto")
    touching = Example("hit left went", events=(Trigger(0, 3, "Attack"), Trigger(4, 8, "Move"), Trigger(9, 13, "Move")))
    shots = problem.examples["shots"]
    more = replace(problem, examples={**problem.examples, "shots": [touching, *shots]})
    assert more.task_without({0}).split_cost == problem.task.split_cost > more.task_without(()).split_cost


def test_fine_words_stay_with_a_model(backbones, cli, tmp_path):
    rows = [marked(f"{word} 5x was", ("5", "Dose"), ("x", "Unit")) for word in toys.FILLER["source"]] * 2
    fit(rows, backbone=backbones("roberta"), out=tmp_path / "m")
    (tmp_path / "new.txt").write_text("the 5x was")
    assert cli("predict", tmp_path / "m", tmp_path / "new.txt", "--out", tmp_path / "out.conll")[0] == 0
    assert "5\tB-Dose\nx\tB-Unit\n" in (tmp_path / "out.conll").read_text()
    again = fit(
        shots=[marked(f"{word} 5 was", ("5", "Dose")) for word in toys.FILLER["target"]], from_model=tmp_path / "m"
    )
    assert again._task.options == acclimate.load(tmp_path / "m")._task.options
    assert spelt(again.predict(["the 5x was"])[0])[0] == ("5", "Dose")


def test_a_name_is_not_cut_by_splitting_sentences_but_by_an_old_folder(bert, tmp_path):
    rows = [marked(f"{word} Intl. Patch Log was", ("Intl. Patch Log", "Org")) for word in toys.FILLER["source"]] * 2
    model, text = fit(rows, backbone=bert, out=tmp_path / "m"), "the Intl. Patch Log was"
    assert spelt(model.predict([text])[0]) == [("Intl. Patch Log", "Org")]
    manifest = json.loads((path := tmp_path / "m" / "acclimate.json").read_text())
    path.write_text(json.dumps(manifest | {"task_options": {"label_sets": False}}))
    assert ("Intl. Patch Log", "Org") not in spelt(acclimate.load(tmp_path / "m").predict([text])[0])


def test_the_default_model_is_exact_in_onnx_and_distilled_for_transformers(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])  # Or PyTorch logs each graph.
    model = fit(SOURCE, target=TARGET, backbone=bert)
    model.export(tmp_path / "onnx", to="onnx")
    rows = [*TARGET[:20], {"text": "zebras opened fire, " * 30}, {"text": ""}]
    exported, expected = acclimate.load(tmp_path / "onnx"), model.predict(rows)
    assert exported._task.options == model._task.options
    assert any(row["events"] for row in expected)
    for ours, theirs in zip(exported.predict(rows), expected, strict=True):
        assert ours["events"] == [pytest.approx(event, abs=1e-4) for event in theirs["events"]]
    monkeypatch.setattr(distilling, "_MOST_PASSES", 1)
    assert model.export(tmp_path / "plain", to="transformers", target=TARGET) > 0.8
    assert "distil" in (tmp_path / "plain" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("method", "role"), [("msp-da", "target"), ("mwr", "shots")])
def test_a_named_method_goes_on_from_the_default_s_features(bert, method, role):
    start, settings = fit(SOURCE[:30], backbone=bert), {"max_steps": 2, "explain": False}
    model = fit(SOURCE[:30], from_model=start, method=method, settings=settings, **{role: TARGET[:20]})
    shape = model._contents.predictor.members[0].encoder.network.shape
    assert (shape.pools_words, shape.tuning) == (True, "adapters")
    assert model.evaluate(SOURCE[30:])["f1"] > start.evaluate(SOURCE[30:])["f1"] - 0.1 > 0.5
