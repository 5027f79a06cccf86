"""Back to transformers from a user's own model, and an export opened as one."""

from dataclasses import replace

import makers
import pytest
import toys
from exporting import built, joined, moved
from safetensors.torch import load_file
from transformers import AutoConfig, pipeline

import acclimate

TEXTS = [*(row["text"] for row in toys.examples("events", "target", 12)), "“we hit”, [SEP] and left."]
BIO = ("I-Move", "B-Attack", "O", "B-Move", "I-Attack")


def assert_same_scores(model, folder, inputs=TEXTS):
    found = pipeline("text-classification", str(folder), top_k=None, device="cpu")(inputs)
    expected = [pytest.approx(row["scores"], abs=1e-4) for row in model.predict(inputs)]
    assert [{item["label"]: item["score"] for item in row} for row in found] == expected


def pipeline_spans(folder):
    found = pipeline("token-classification", str(folder), aggregation_strategy="first", device="cpu")(TEXTS)
    return [[(item["start"], item["end"], item["entity_group"]) for item in row] for row in found]


def spans(model):
    return [[(item["start"], item["end"], item["type"]) for item in row["events"]] for row in model.predict(TEXTS)]


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
def test_a_classifier_goes_back_into_its_own_head(backbones, tmp_path, family):
    start = makers.own_model(backbones(family), tmp_path / "own", ("pos", "neg"))
    shots = toys.examples("classify", "target", 16)
    model = acclimate.fit(from_model=start, shots=shots, method="linear-probe", progress=False)
    assert model.predict(TEXTS) != acclimate.load(start).predict(TEXTS)
    assert model.export(tmp_path / "out", to="transformers") == 1
    assert_same_scores(model, tmp_path / "out")
    assert "This is the fitted network" in (tmp_path / "out/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("family", "kind"), [("roberta", "Sequence"), ("modernbert", "Sequence"), ("bert", "Token")])
def test_a_fully_tuned_model_keeps_its_architecture_and_depth(backbones, tmp_path, family, kind):
    task, names = ("events", BIO) if kind == "Token" else ("classify", ("neg", "pos"))
    start = makers.own_model(backbones(family), tmp_path / "own", names, kind)
    (member,) = acclimate.load(start)._contents.predictor.members
    encoder = replace(member.encoder, network=member.encoder.network.unfrozen("full"))
    assert joined(task, moved(replace(member, encoder=encoder))).export(tmp_path / "out", to="transformers") > 0.9
    before, after = (load_file(folder / "model.safetensors") for folder in (start, tmp_path / "out"))
    assert {name: value.shape for name, value in before.items()}.items() <= {
        name: value.shape for name, value in after.items()
    }.items()
    before, after = (AutoConfig.from_pretrained(folder) for folder in (start, tmp_path / "out"))
    assert (after.architectures, after.num_hidden_layers) == (before.architectures, before.num_hidden_layers)


def test_what_auto_makes_of_a_classifier_is_exported(bert, tmp_path):
    start = makers.own_model(bert, tmp_path / "own", ("pos", "neg"))
    data = {"shots": toys.examples("classify", "target", 24), "target": toys.examples("classify", "target", 100, 1)}
    model = acclimate.fit(from_model=start, **data, settings={"folds": 2}, progress=False)
    assert model.export(tmp_path / "out", to="transformers") == 1
    assert_same_scores(model, tmp_path / "out")


def test_a_tagger_goes_back_as_it_came(bert, tmp_path):
    start = makers.own_model(bert, tmp_path / "own", BIO, "Token")
    acclimate.load(start).export(tmp_path / "out", to="transformers")
    expected = pipeline_spans(start)[:-1]  # A "[SEP]" in a tagger's text is now text.
    assert pipeline_spans(tmp_path / "out")[:-1] == expected
    assert any(expected)


def test_a_tagger_with_other_tags_is_distilled(bert, tmp_path):
    model = acclimate.load(makers.own_model(bert, tmp_path / "own", ("O", "Attack", "Move"), "Token"))
    target = [{"text": row["text"]} for row in toys.examples("events", "target", 100, 1)]
    assert model.export(tmp_path / "out", to="transformers", target=target) > 0.9
    assert "distilled" in (tmp_path / "out/README.md").read_text(encoding="utf-8")


def test_predict_and_evaluate_take_an_export(backbones, bert, cli, tmp_path):
    """With a prompt, the tokens' mean and a renamed vocabulary, all of which an export builds in."""
    joined("classify", built(bert, "classify", tuning="full", prompt="our log ")).export(
        tmp_path / "texts", to="transformers"
    )
    assert_same_scores(acclimate.load(tmp_path / "texts"), tmp_path / "texts")
    joined("events", built(backbones("roberta"), "events", tuning="full")).export(tmp_path / "words", to="transformers")
    expected = pipeline_spans(tmp_path / "words")
    assert spans(acclimate.load(tmp_path / "words")) == expected
    events = [[{"start": start, "end": end, "type": kind} for start, end, kind in row] for row in expected]
    gold = [{"text": text, "events": own} for text, own in zip(TEXTS, events, strict=True)]
    status, out, _ = cli("evaluate", tmp_path / "words", toys.write_jsonl(tmp_path / "gold.jsonl", gold))
    assert (status, "f1: 1.0000" in out) == (0, True)
