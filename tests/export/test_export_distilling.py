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
from exporting import built, joined
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import pipeline

import acclimate
from acclimate._encoders.sample_sentences import SENTENCES
from acclimate._export import distilling
from acclimate._export.measuring import agreement_of, expected_cost
from acclimate._export.texts import keep_texts, read_texts, split_texts
from acclimate._export.word_pieces import mark_words
from acclimate._runtime.examples import Example
from acclimate._runtime.tasks import SpanTask, build_task
from acclimate._runtime.words import split_words


def unlabelled(task, count, seed):
    return [{key: row[key] for key in row if "text" in key} for row in toys.examples(task, "target", count, seed)]


def scores(model, folder, rows, dtype):
    """[rows, labels] twice: the model's, and those of a plain pipeline."""
    predict = pipeline("text-classification", model=str(folder), top_k=None, device="cpu", dtype=dtype)
    found = predict(rows if model.task == "match" else [row["text"] for row in rows], batch_size=8)
    theirs = [{item["label"]: item["score"] for item in row} for row in found]
    ours = [row["scores"] for row in model.predict(rows)]
    return (torch.tensor([[row[label] for label in model.labels] for row in side]) for side in (ours, theirs))


def assert_close(model, folder, rows, share):
    """Against the spread of the scores, so that a constant would fail."""
    for dtype in (torch.float32, torch.float16):
        ours, theirs = scores(model, folder, rows, dtype)
        assert (ours - theirs).abs().mean() < share * ours.std(0).mean()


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
    shape = model._contents.predictor.members[0].encoder.network.shape
    assert (status, out, shape.unit_length, shape.prompt) == (0, "", True, "our log ")
    assert re.search(r"On \d+ held-out texts, .* the same label for 100.0%", err)[0] in card
    assert_close(model, tmp_path, unlabelled("classify", 30, 5), 0.01)
    kept = [example.text for example in read_texts(model._contents.files)]
    assert len(kept) > 100
    assert not any(text.encode() in file.read_bytes() for file in tmp_path.iterdir() for text in kept)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_a_cross_encoder_shares_its_own_head(backbones, tmp_path, family):
    member = built(makers.cross_encoder(backbones(family), tmp_path / "b"), "match", tuning="full")
    assert member.encoder.network.shape.own_head
    (model := joined("match", member)).export(tmp_path / "out", to="transformers", target=unlabelled("match", 80, 0))
    assert_close(model, tmp_path / "out", unlabelled("match", 30, 5), 0.03)


def test_members_on_one_encoder_need_only_a_new_head(bert, tmp_path):
    first = built(bert, "classify", tuning="full")
    second = replace(first, head=first.head._replace(weight=first.head.weight[:, ::-1].copy()))
    model = joined("classify", first, second, adds_logits=True)
    assert model.export(tmp_path, to="transformers", target=unlabelled("classify", 160, 0)) == 1
    assert_close(model, tmp_path, unlabelled("classify", 30, 5), 0.02)
    assert "was not tuned" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_tuning_brings_a_student_closer_and_a_shortfall_is_told(bert, tmp_path, monkeypatch):
    member, target = built(bert, "match", "bi-encoder"), unlabelled("match", 400, 0)
    logits = makers.logits(member, [Example(**row) for row in target])
    model = joined("match", replace(member, head=member.head.shifted(-logits.median(0).values.numpy())))  # Even shares.
    monkeypatch.setitem(distilling._ENOUGH, "cpu", 0)  # So that the expected cost alone decides.
    tuned = model.export(tmp_path / "tuned", to="transformers", target=target)
    monkeypatch.setattr(distilling, "_MOST_COST", 1)
    with pytest.warns(acclimate.AcclimateWarning, match="short of the 97%"):
        solved = model.export(tmp_path / "solved", to="transformers", target=target)
    assert tuned > solved


class NoMoves(SpanTask):
    """A decoder with an option, which takes other tags than the likeliest."""

    options = property(lambda self: {"label_sets": False, "banned": "Move"})

    def decode_all(self, examples, probabilities, factor=1.0):
        allowed = probabilities.copy()
        allowed[:, 3:] = 0
        return super().decode_all(examples, allowed, factor)


def test_a_student_learns_what_the_decoder_gives(bert, tmp_path):
    plain, target = joined("events", built(bert, "events", tuning="full")), unlabelled("events", 100, 0)
    task = NoMoves("events", plain.labels)
    model = acclimate.Model(replace(plain._contents, predictor=replace(plain._contents.predictor, task=task)))
    undecoded = agreement_of(task, model.predict(target), plain.predict(target))
    assert model.export(tmp_path, to="transformers", target=target) > undecoded + 0.1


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


def test_a_model_that_must_be_distilled_is_refused_without_texts(bert, tmp_path):
    with pytest.raises(acclimate.InputError, match=r"too few texts.* `target`"):
        joined("classify", built(bert, "classify", tuning="adapters")).export(tmp_path / "out", to="transformers")
    assert not list(tmp_path.iterdir())


def test_the_texts_that_are_measured_are_not_learned_from():
    target, source = ([Example(f"{role} {at}", label="x", id=at) for at in range(2500)] for role in "ts")
    kept = keep_texts({"target": target, "source": source}, 0)
    assert (kept.count('"target"'), kept.count('"source"')) == (2000, 0)
    files = {"texts.jsonl": keep_texts({"target": target[:799], "source": source}, 0)}
    learned, held_out = split_texts([*target[:50], Example("new"), *read_texts(files)])
    assert (len(learned), len(held_out)) == (751, 250)
    assert not {*learned} & {*held_out}
    assert not any(example.text.startswith("s") for example in held_out)
    assert "label" not in files["texts.jsonl"]
    with pytest.raises(acclimate.InputError, match=r"texts\.jsonl is damaged"):
        read_texts({"texts.jsonl": files["texts.jsonl"][:-9]})


def test_the_agreement_of_spans_is_their_f1():
    task = build_task("events", ["x"])
    ours, theirs = (
        [{"events": [{"start": at, "end": at + 1, "type": "x"} for at in own]}] for own in ((1, 2, 3), (3,))
    )
    assert agreement_of(task, ours, theirs) == 0.5
    assert agreement_of(task, [{"events": []}], [{"events": []}]) == 1


def test_a_byte_level_tokenizer_keeps_its_tokens_and_shows_its_words():
    old = Tokenizer(models.BPE())
    old.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = [*SENTENCES[:5], "They said “well-made” twice."]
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
    assert re.search(
        r"a-to-b . auto . 1 . 3 . \d+ . 100.0 . 100.0 . 100.0 .* \+0.0", " ".join(capsys.readouterr().out.split())
    )
