"""Models that transformers cannot hold as they are: rebuilt from standard layers, or distilled."""

import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import makers
import pytest
import torch
import toys
from exporting import fitted
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import pipeline

import acclimate
from acclimate._export import distilling
from acclimate._export.checking import _SENTENCES
from acclimate._export.measuring import agreement_of, expected_cost
from acclimate._export.texts import keep_texts, split_texts
from acclimate._export.word_pieces import mark_words
from acclimate._runtime.examples import Example
from acclimate._runtime.words import split_words


def unlabelled(task, count, seed):
    return [{key: row[key] for key in row if "text" in key} for row in toys.examples(task, "target", count, seed)]


def scores(model, folder, rows):
    """[rows, labels] twice: the model's, and those of a plain pipeline."""
    predict = pipeline("text-classification", model=str(folder), top_k=None, device="cpu")
    found = predict(rows if model.task == "match" else [row["text"] for row in rows], batch_size=8)
    theirs = [{item["label"]: item["score"] for item in row} for row in found]
    ours = [row["scores"] for row in model.predict(rows)]
    return (torch.tensor([[row[label] for label in model.labels] for row in side]) for side in (ours, theirs))


def assert_close(model, folder, rows, share):
    """Against the spread of the scores, so that a constant would fail."""
    ours, theirs = scores(model, folder, rows)
    assert (ours - theirs).abs().mean() < share * ours.std(0).mean()


def joined(*parts):
    members = [replace(part._contents.members[0], adds_logits=True) for part in parts]
    return acclimate.Model(replace(parts[0]._contents, members=members))


@pytest.fixture(autouse=True)
def _little_tuning(monkeypatch):
    monkeypatch.setattr(distilling, "_MOST_PASSES", 4)


@pytest.fixture(scope="module")
def auto(bert, tmp_path_factory):
    """As the default for texts: a prompt, the mean of the tokens and unit length."""
    folder = tmp_path_factory.mktemp("auto")
    backbone = makers.sentence_encoder(bert, folder / "backbone", prompt="our log ")
    source, target = toys.examples("classify", "source", 40), unlabelled("classify", 100, 0)
    options = {"backbone": backbone, "settings": {"tune": False}, "progress": False}
    acclimate.fit(source, target=target, out=folder / "model", **options)
    return folder / "model"


def test_the_command_exports_a_default_model_and_prints_the_agreement(auto, cli, tmp_path):
    status, out, err = cli("export", auto, "--to", "transformers", "--out", tmp_path)
    model, card = acclimate.load(auto), (tmp_path / "README.md").read_text(encoding="utf-8")
    shape = model._contents.members[0].network.shape
    assert (status, out, shape.unit_length, shape.prompt) == (0, "", True, "our log ")
    assert re.search(r"On \d+ target texts .* the same label for 100.0%", err)[0] in card
    assert_close(model, tmp_path, unlabelled("classify", 30, 5), 0.01)
    kept = [json.loads(line)["text"] for line in (auto / "texts.jsonl").read_text(encoding="utf-8").splitlines()]
    assert len(kept) > 100
    assert not any(text.encode() in file.read_bytes() for file in tmp_path.iterdir() for text in kept)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_a_cross_encoder_shares_its_own_head(backbones, tmp_path, family):
    model = fitted(makers.cross_encoder(backbones(family), tmp_path / "b"), "match", tuning="full")
    assert model._contents.members[0].network.shape.own_head
    model.export(tmp_path / "out", to="transformers", target=unlabelled("match", 80, 0))
    assert_close(model, tmp_path / "out", unlabelled("match", 30, 5), 0.02)


@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_adapters_become_layers(backbones, tmp_path, family):
    model, rows = fitted(backbones(family), "classify"), unlabelled("classify", 30, 5)
    model.export(tmp_path, to="transformers", target=unlabelled("classify", 160, 0))
    assert_close(model, tmp_path, rows, 0.2)
    model._contents.members[0].network.adapters = torch.nn.ModuleList()
    with pytest.raises(AssertionError):
        assert_close(model, tmp_path, rows, 0.2)


def test_members_on_one_encoder_need_only_a_new_head(bert, tmp_path):
    first, second = (fitted(bert, "classify", tuning="full") for _ in range(2))
    second._contents.members[0].network.last_layer.weight.data.normal_(std=0.3)
    model = joined(first, second)
    assert model.export(tmp_path, to="transformers", target=unlabelled("classify", 160, 0)) == 1
    assert_close(model, tmp_path, unlabelled("classify", 30, 5), 0.02)
    assert "was not tuned" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_tuning_brings_a_student_closer_and_a_shortfall_is_told(bert, tmp_path, monkeypatch):
    model, target = fitted(bert, "match", architecture="bi-encoder"), unlabelled("match", 400, 0)
    (member,) = model._contents.members
    logits = member.logits([Example(**row) for row in target]) + torch.tensor(member.logit_offset)
    member.network.rescale(1, -logits.median(0).values)  # So that both labels are common.
    monkeypatch.setitem(distilling._ENOUGH, "cpu", 0)  # So that the expected cost alone decides.
    tuned = model.export(tmp_path / "tuned", to="transformers", target=target)
    monkeypatch.setattr(distilling, "_MOST_COST", 1)
    with pytest.warns(acclimate.AcclimateWarning, match="short of the 97%"):
        solved = model.export(tmp_path / "solved", to="transformers", target=target)
    assert tuned > solved


def test_the_expected_cost_is_the_accuracy_lost_on_labels_drawn_from_the_scores():
    rng = torch.Generator().manual_seed(0)
    chances = (2 * torch.randn(50, 3, generator=rng)).softmax(1)
    ours, theirs = chances.argmax(1), torch.randint(3, (50,), generator=rng)
    gold = torch.multinomial(chances, 4000, replacement=True, generator=rng).T
    lost = (gold == ours).float().mean() - (gold == theirs).float().mean()
    expected = [
        {"label": "abc"[row.argmax()], "scores": dict(zip("abc", row.tolist(), strict=True))} for row in chances
    ]
    assert expected_cost(expected, [{"label": "abc"[tag]} for tag in theirs]) == pytest.approx(float(lost), abs=0.01)


def test_a_model_with_no_texts_is_exported_with_a_warning(bert, tmp_path, monkeypatch):
    monkeypatch.setitem(distilling._ENOUGH, "cpu", 0)
    model = fitted(bert, "events", head_layers=1)
    assert "texts.jsonl" not in model._contents.files
    with pytest.warns(acclimate.AcclimateWarning, match="random words.* --target"):
        model.export(tmp_path, to="transformers")
    assert "33 model-written texts" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_the_texts_that_are_measured_are_not_learned_from():
    target, source = ([Example(f"{role} {at}", label="x", id=at) for at in range(2500)] for role in "ts")
    kept = keep_texts({"target": target, "source": source}, 0)
    assert (kept.count('"target"'), kept.count('"source"')) == (2000, 0)
    files = {"texts.jsonl": keep_texts({"target": target[:799], "source": source}, 0)}
    texts = split_texts(files, [*target[:50], Example("new")])
    assert (len(texts.learned), len(texts.held_out), texts.role) == (801, 200, "target")
    assert not {*texts.learned} & {*texts.held_out}
    assert not any(example.text.startswith("s") for example in texts.held_out)
    assert "label" not in files["texts.jsonl"]
    with pytest.raises(acclimate.InputError, match=r"texts\.jsonl is damaged"):
        split_texts({"texts.jsonl": files["texts.jsonl"][:-9]}, [])


def test_the_agreement_of_spans_is_their_f1(bert):
    task = fitted(bert, "events")._task
    ours, theirs = (
        [{"events": [{"start": at, "end": at + 1, "type": "x"} for at in own]}] for own in ((1, 2, 3), (3,))
    )
    assert agreement_of(task, ours, theirs) == 0.5
    assert agreement_of(task, [{"events": []}], [{"events": []}]) == 1


def test_a_byte_level_tokenizer_keeps_its_tokens_and_shows_its_words():
    old = Tokenizer(models.BPE())
    old.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = [*_SENTENCES[:5], "They said “well-made” twice."]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    old.train_from_iterator(texts * 2, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    new, copied = mark_words(json.loads(old.to_str()), old.get_vocab_size())
    rows = [*range(old.get_vocab_size()), *copied]
    for text in (*texts, "The soups broker, and the cityfire at the café."):
        found = new.encode(text)
        assert [rows[token] for token in found.ids] == old.encode(text).ids
        assert new.decode(found.ids) == text
        starts = [
            start for name, (start, end) in zip(found.tokens, found.offsets, strict=True) if len(name) == end - start
        ]
        assert starts == [start for start, _ in split_words(text)]


def test_the_benchmark_holds_an_export_against_its_model(bert, tmp_path, capsys):
    (shift := tmp_path / "data/a-to-b").mkdir(parents=True)
    for seed, name in enumerate(("source", "target", "dev")):
        toys.write_jsonl(shift / f"{name}.jsonl", toys.examples("classify", "source", 30, seed))
    main = runpy.run_path(Path(__file__).parents[2] / "benchmarks/exporting.py")["main"]
    main([str(shift.parent), f"--backbone={bert}", f"--work={tmp_path / 'work'}", "--set", "tune=false"])
    assert re.search(r"a-to-b . auto . 1 . 3 . 100.0 . 100.0 .* \+0.0", " ".join(capsys.readouterr().out.split()))
