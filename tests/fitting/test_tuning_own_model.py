"""Tuning a user's own model, keeping it, and dropping its labels."""

import json
from functools import cache

import makers
import numpy as np
import pytest
import torch
import toys

import acclimate
from acclimate import InputError
from acclimate._encoders.dropping import drop_labels
from acclimate._runtime.examples import Example

pytestmark = pytest.mark.filterwarnings("ignore::acclimate.AcclimateWarning")
SHOTS, TARGET = toys.examples("classify", "target", 24), ["the soup was great", "our server went", "the menu hit"]
BIO = ("O", "B-Misc", "I-Misc", "B-Attack", "I-Attack", "B-Move", "I-Move")
BIOES = (*BIO, "S-Misc", "S-Move")


@pytest.fixture(scope="module")
def own(backbones, tmp_path_factory):
    @cache
    def make(names=("pos", "neg")):
        kind = "Token" if "O" in names else "Sequence"
        return makers.own_model(backbones("bert"), tmp_path_factory.mktemp("own") / "m", names, kind)

    return make


def fit(start, settings=None, **arguments):
    settings = {"max_steps": 20, "learning_rate": 0.003, **(settings or {})}
    return acclimate.fit(from_model=start, settings=settings, progress=False, device="cpu", **arguments)


def network_of(model):
    (member,) = model._contents.predictor.members
    return member.encoder.network


def changed(before, after):
    old, new = network_of(before).state_dict(), network_of(after).state_dict()
    assert old.keys() == new.keys()
    parts = ("word_embeddings", "layer.0", "layer.1", "head")
    return {part for name in old for part in parts if part in name and not torch.equal(old[name], new[name])}


def test_the_default_tunes_its_own_weights_and_so_does_a_second_round(own, tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate._fitting.candidates.PooledProbe.applies", lambda *_: False)  # It wins on toys.
    start = acclimate.load(own(), device="cpu")
    accuracy, model = start.evaluate(SHOTS)["accuracy"], fit(start, shots=SHOTS, target=TARGET, out=tmp_path / "m")
    loaded = acclimate.load(tmp_path / "m", device="cpu")
    assert model.report["verdict"]["chosen"] == "fine-tune"
    assert "kept" not in model.report["verdict"]
    assert (tmp_path / "m.run/verify.csv").is_file()
    assert (network_of(loaded).shape.tuning, changed(start, loaded)) == ("full", {"layer.0", "layer.1", "head"})
    assert loaded.evaluate(SHOTS)["accuracy"] > accuracy + 0.15
    assert start.evaluate(SHOTS)["accuracy"] == accuracy
    assert changed(loaded, fit(loaded, {"max_steps": 2}, shots=SHOTS, method="fine-tune")) == {
        "layer.0",
        "layer.1",
        "head",
    }


def test_fine_tune_adds_adapters_only_if_asked(own):
    usual, asked = (
        fit(own(), {"max_steps": 1} | more, shots=SHOTS, method="fine-tune") for more in ({}, {"tuning": "adapters"})
    )
    assert (len(network_of(usual).adapters), len(network_of(asked).adapters)) == (0, 2)


@pytest.mark.parametrize("role", ["shots", "target"])
def test_a_model_that_is_kept_says_so_and_asks_for_no_labels(cli, own, tmp_path, monkeypatch, role):
    rows = toys.write_jsonl(tmp_path / "rows.jsonl", SHOTS)
    target = toys.write_jsonl(tmp_path / "target.jsonl", [{"text": text} for text in TARGET])
    monkeypatch.setattr("acclimate._fitting.verdict.pick_or_keep", lambda _, counts: np.zeros(len(counts), int))
    shots = ("--shots", rows) if role == "shots" else ()
    status, out, err = cli("fit", "--from", own(), "--target", target, *shots, "--out", tmp_path / "m")
    verdict, page = (
        json.loads((tmp_path / "m/report.json").read_text())["verdict"],
        (tmp_path / "m.run/report.html").read_text(),
    )
    assert (status, verdict["kept"], verdict.get("gain", 0)) == (0, True, 0)
    assert "is the one kept" in out.splitlines()[-1]
    assert "no gain to verify" in err.splitlines()[-1]
    assert "The model was kept" in page
    assert "verify.csv" not in out + err + page


def test_a_dropped_class_leaves_the_odds_of_the_others(own):
    predictor = acclimate.load(own(("pos", "mixed", "neg")), device="cpu")._contents.predictor
    examples, fewer = list(map(Example, TARGET)), drop_labels(predictor, ["mixed"])
    left = predictor.probabilities(examples)[:, [0, 2]]
    assert fewer.task.labels == ["pos", "neg"]
    np.testing.assert_allclose(fewer.probabilities(examples), left / left.sum(1, keepdims=True), atol=1e-5)
    with pytest.raises(InputError, match="nothing to choose"):
        drop_labels(fewer, ["pos"])


@pytest.mark.parametrize("names", [BIO, BIOES])
def test_a_dropped_type_leaves_the_model_and_its_baseline(own, tmp_path, names):
    shots, start = toys.examples("events", "target", 12), acclimate.load(own(names), device="cpu")
    model = fit(start, {"max_steps": 2}, shots=shots, read={"label_map": {"Misc": ""}}, out=tmp_path / "m")
    assert acclimate.load(tmp_path / "m").labels == model._contents.baseline.task.labels == ["Attack", "Move"]

    def spans(predictor):
        rows = predictor.predict([Example(shot["text"]) for shot in shots])
        return {
            (at, word, event["type"])
            for at, row in enumerate(rows)
            for event in row["events"]
            for word in range(event["start"], event["end"])
        }

    before = spans(start._contents.predictor)
    others = {span for span in before if span[2] != "Misc"}
    assert set() < others < before
    assert others <= spans(model._contents.baseline)


def test_a_dropped_class_is_not_predicted_and_needs_no_labelled_input(own):
    start, read = acclimate.load(own(("pos", "mixed", "neg")), device="cpu"), {"label_map": {"mixed": ""}}
    assert list(start.predict(TARGET, read=read)[0]["scores"]) == ["pos", "neg"]
    assert acclimate.fit(from_model=start, target=TARGET, read=read, progress=False).labels == ["pos", "neg"]
