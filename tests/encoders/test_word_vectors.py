"""Reading GloVe files, and the models that hold their vectors."""

import json
import shutil
import warnings

import pytest
import torch
import toys

import acclimate
from acclimate._encoders.baselines.glove import read_glove
from acclimate._encoders.baselines.word_vectors import borrow_word_vectors, load_word_vectors

QUICK = {"max_steps": 3, "explain": False}
ROWS = "the 1 2 3\ncat -1 0.5 2e-1\n"


def write(tmp_path, content, name="vectors.txt"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def toy_glove(path, seed=0, words=toys._WORDS):
    table = torch.randn(len(words), 8, generator=torch.Generator().manual_seed(seed)).tolist()
    path.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, table, strict=True)))
    return path


def fit(settings=(), **changes):
    arguments = toys.data("match", "source-only") | {"method": "source-only", "architecture": "match-pyramid"} | changes
    return acclimate.fit(**arguments, settings=QUICK | dict(settings), device="cpu", progress=False)


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("acclimate._report.page.render_report", lambda *args: "")


@pytest.mark.parametrize(
    "content", [ROWS, f"2 3\n{ROWS}", f"\ufeff{ROWS}\n", ROWS.replace("\n", " \r\n"), f"{ROWS}cat 9 9 9", ROWS.strip()]
)
def test_the_usual_variants_read_alike(tmp_path, content):
    vectors = read_glove(write(tmp_path, content), ()).vectors
    assert {word: row.tolist() for word, row in vectors.items()} == {
        "the": [1, 2, 3],
        "cat": pytest.approx([-1, 0.5, 0.2]),
    }


def test_a_word_may_hold_spaces_or_be_a_number(tmp_path):
    words = [". . .", "at name@domain.com", ".\xa0.", "\x85", "1999", "nan"]
    vectors = read_glove(write(tmp_path, ROWS + "".join(f"{word} 4 5 6\n" for word in words)), ()).vectors
    assert [vectors[word].tolist() for word in words] == [[4, 5, 6]] * len(words)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{ROWS}dog 1 2\n", "line 3: expected a word and 3 numbers, but 2 follow 'dog'"),
        (f"{ROWS}dog 1 2 3 4\n", "line 3: expected a word and 3 numbers, but 4 follow"),
        (f"{ROWS}dog\n", "line 3: expected a word and 3 numbers, but 0 follow"),
        (f"2 4\n{ROWS}", "line 2: expected a word and 4 numbers"),
        (f"{ROWS}\ndog 1 two 3\n", "line 4: 'two' is not a number"),
        (f"{ROWS}dog 1 nan 3\n", "line 3: 'nan' is not a finite number"),
        (f"{ROWS}dog 1 2 1e39\n", "line 3: '1e39' is not a finite number"),
        ("the,1,2,3\n", "line 1: found no numbers"),
        ("\n", "holds no word vectors"),
        ("0 300\n", "holds no word vectors"),
        (b"1 2\nthe \x9a\x99\x99\xbe\xcd\xcc\xcc=", "line 2: this is binary"),
        (b"PK\x03\x04\x14\x00", "line 1: this is binary"),
        ("chat 1 2 3\n", "no word of the data"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(acclimate.InputError, match=message):
        load_word_vectors(write(tmp_path, content), ["the cat"])


def test_the_first_words_and_those_of_the_data_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate._encoders.baselines.glove.COMMON_WORDS", 2)
    _, tokenizer = load_word_vectors(write(tmp_path, f"{ROWS}dog 1 1 1\nemu 2 0 2\n"), ["An Emu."])
    assert set(tokenizer.get_vocab()) == {"[PAD]", "[UNK]", "the", "cat", "emu"}


def test_text_is_split_as_glove_s_was_and_lower_cased_only_for_an_uncased_file(tmp_path):
    words = ["did", "n't", "cat", "'s", "3.5", "."]
    text = "Cat didn\N{RIGHT SINGLE QUOTATION MARK}t cat's 3.5 emu."
    rest = ["did", "n't", "cat", "'s", "3.5", "[UNK]", "."]
    for extra, first in (([], "cat"), (["Cat"], "Cat")):
        _, tokenizer = load_word_vectors(toy_glove(tmp_path / "v", words=words + extra), [text])
        assert tokenizer.tokenize(text) == [first, *rest]


def test_a_table_s_scale_and_centre_make_no_difference(tmp_path):
    small, large = (
        load_word_vectors(write(tmp_path, content), ["a b"])[0].weight
        for content in ("a .01 .02\nb .05 0\n", "a 11 12\nb 15 10\n")
    )
    torch.testing.assert_close(small, large)
    assert not small[:2].any()
    assert float(small[2:].square().mean()) == pytest.approx(1)


def test_low_coverage_warns_with_the_missing_words(tmp_path):
    with pytest.warns(acclimate.AcclimateWarning, match="only 25% of the words.*'dog', 'emu'"):
        load_word_vectors(write(tmp_path, ROWS), ["the emu dog dog"])
    with warnings.catch_warnings(action="error", category=acclimate.AcclimateWarning):
        load_word_vectors(write(tmp_path, ROWS), ["The cat"])


def test_the_real_file(shifts):
    path = shifts.parent / "data/glove/glove.6B.50d-relativized.txt"
    vectors, tokenizer = load_word_vectors(path, ["He said"])
    assert vectors.weight.shape == (8453 + 2, 50)
    he, she, money = vectors.eval()(torch.tensor(tokenizer("He she money")["input_ids"]))
    assert torch.cosine_similarity(he, she, 0) > 0.3 + torch.cosine_similarity(he, money, 0)


@pytest.mark.parametrize("tuning", ["adapters", "full"])
def test_a_model_holds_its_frozen_vectors_and_its_run_names_their_file(tmp_path, tuning):
    path, pairs = toy_glove(tmp_path / "toy.txt"), toys.examples("match", "target", 8)
    pairs.append({"text": "The [PAD] Didn't", "text_pair": "GREAT, unheard-of"})
    model = fit({"tuning": tuning}, word_vectors=path, backbone=tmp_path / "never read", out=tmp_path / "m")
    table = load_word_vectors(path, ["the"])[0].weight
    path.unlink()
    loaded = acclimate.load(tmp_path / "m", device="cpu")
    assert loaded.predict(pairs) == model.predict(pairs)
    assert torch.equal(loaded._contents.predictor.members[0].encoder.network.encoder.weight, table)
    later = fit(from_model=loaded, architecture=None)
    manifest = (tmp_path / "m/acclimate.json").read_text()
    assert json.loads(manifest)["word_vectors"] == {"file": "(local 1)"}
    assert later._contents.description["word_vectors"] == {"file": "toy.txt"}
    assert str(tmp_path) not in manifest


def test_without_a_file_the_backbone_s_embeddings_stand_in_and_are_kept(bert, tmp_path, monkeypatch):
    backbone, pairs = shutil.copytree(bert, tmp_path / "bert"), toys.examples("match", "target", 8)
    monkeypatch.setattr("acclimate._fitting.encoders.find_revision", lambda name: "0" * 40)  # As if from the hub.
    monkeypatch.setattr(
        "acclimate._fitting.encoders.borrow_word_vectors", lambda name, _: borrow_word_vectors(name, None)
    )
    with pytest.warns(acclimate.AcclimateWarning) as caught:
        model = fit(backbone=backbone, out=tmp_path / "m")
    assert sum("stand in for GloVe" in str(item.message) for item in caught) == 1
    assert model._contents.description["word_vectors"] == {"backbone": str(backbone)}
    shutil.rmtree(backbone)
    assert acclimate.load(tmp_path / "m", device="cpu").predict(pairs) == model.predict(pairs)


def test_resuming_takes_the_same_vectors_under_any_name_and_no_others(bert, tmp_path):
    model = fit(word_vectors=toy_glove(tmp_path / "a"), out=tmp_path / "m")
    assert fit(word_vectors=toy_glove(tmp_path / "b"), out=tmp_path / "m", resume=True).history == model.history
    for other in (toy_glove(tmp_path / "a", seed=1), toy_glove(tmp_path / "c", words=toys._WORDS[::-1]), None):
        with pytest.raises(acclimate.InputError, match="the word vectors differ"):
            fit(word_vectors=other, backbone=bert, out=tmp_path / "m", resume=True)
