from dataclasses import replace

import makers
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import acclimate
from acclimate._encoders.backbone import load_tokenizer
from acclimate._runtime.examples import Example
from acclimate._runtime.offsets import Token, place_words
from acclimate._runtime.words import split_words

PLAIN = [" ", "  ", "\n", " hit ", "soup", "don't", "é", "军队袭击了城市", "中文", "x" * 40, "."]
ODD = ["\u200b", "\u00ad", "[SEP]", "[CLS]", "[PAD]", "▁", "½", "😀"]
PLAIN_TEXTS = st.lists(st.sampled_from(PLAIN), max_size=12).map("".join)
TEXTS = st.lists(st.one_of(st.text(max_size=6), st.sampled_from(PLAIN + ODD)), max_size=25).map("".join)


@pytest.fixture(scope="module", params=["bert", "roberta", "unigram"])
def tokenizer(request, backbones):
    return makers.unigram_tokenizer() if request.param == "unigram" else load_tokenizer(str(backbones(request.param)))


def encode(tokenizer, text, max_length=4096, prompt=""):
    return makers.preprocessor("events", tokenizer, max_length, prompt=prompt, whole_sentences=True).rows(
        [Example(text)]
    )


def read_tokens(tokenizer, rows):
    return tokenizer.convert_ids_to_tokens([row.views[0].ids[at] for row in rows for at in row.positions])


@given(PLAIN_TEXTS.filter(str.strip))
def test_a_word_is_read_at_its_first_real_token_among_the_tokenizer_s_own(tokenizer, text):
    own = tokenizer(text, return_offsets_mapping=True)
    (row,) = encode(tokenizer, text)
    assert list(row.views[0].ids) == own["input_ids"]
    held = [set(range(*span)) for span in own["offset_mapping"]]
    real = [at for at, token in enumerate(own.tokens()) if token not in ("▁", "Ġ")]
    assert list(row.positions) == [
        next(at for at in real if held[at] & set(range(*word))) for word in split_words(text)
    ]


@given(TEXTS, st.integers(10, 24), st.sampled_from(["", "the "]))
def test_windows_read_every_word_once_at_the_same_token(tokenizer, text, max_length, prompt):
    rows = encode(tokenizer, text, max_length, prompt)
    found = read_tokens(tokenizer, rows)
    assert len(found) == len(split_words(text))
    assert found == read_tokens(tokenizer, encode(tokenizer, text))
    assert not {"▁", "Ġ"} & set(found)
    start = tokenizer(prompt.strip())["input_ids"][:-1]
    for row in rows:
        ids = list(row.views[0].ids)
        assert len(ids) <= max_length
        assert (ids[: len(start)], ids[-1]) == (start, tokenizer.sep_token_id)
        assert not {tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id} & set(ids[1:-1])
        assert len(start) <= min(row.positions) <= max(row.positions) < len(ids) - 1


def test_chinese_words_share_their_pieces():
    tokenizer = makers.unigram_tokenizer()
    assert tokenizer.tokenize("军队袭击了")[0] == "▁"
    assert read_tokens(tokenizer, encode(tokenizer, "军队袭击了")) == ["军队", "军队", "袭击", "袭击", "了"]


def test_a_dropped_word_gets_a_token_and_a_written_separator_is_spelt_out():
    tokenizer = makers.unigram_tokenizer()
    assert read_tokens(tokenizer, encode(tokenizer, "the \u200b [SEP] hit")) == ["▁the", "[UNK]", "[", "S", "]", "▁hit"]


def test_each_token_is_looked_at_a_bounded_number_of_times():
    class Counted(list):
        reads = 0

        def __getitem__(self, at):
            self.reads += 1
            return super().__getitem__(at)

    tokens = Counted(Token(5, "a", at, at + 1) for at in range(2000))
    assert place_words([(at, at + 1) for at in range(2000)], tokens, 0)[1] == [(at, at + 1) for at in range(2000)]
    assert tokens.reads < 5 * len(tokens)


@pytest.mark.parametrize("texts", [["军队袭击"], ["军队袭击了城市", "the soup hit", "中文"], ["军队军队军队了 hit"]])
def test_packed_layers_give_words_that_share_a_token_its_state(bert, tmp_path, texts):
    """The last has as many words as the row has tokens, which must not pass for reading each token once."""
    encoder = makers.member(makers.unigram_encoder(bert, tmp_path / "b"), "events").encoder
    network = encoder.network
    (chunk,) = network.collate(encoder.preprocessor.rows([Example(text) for text in texts])).chunks
    assert network.packs
    packed = network.features(chunk)
    network.packs = False
    torch.testing.assert_close(packed, network.features(chunk), atol=1e-5, rtol=0)


def test_msp_da_s_fast_path_follows_the_reference_when_words_share_tokens(bert, tmp_path):
    backbone = makers.unigram_encoder(bert, tmp_path / "b")
    texts = [f"{'城市' * (at % 3)}军队袭击了{'中文' * (at % 4)}" for at in range(24)]
    source = [
        {"text": text, "events": [{"start": text.index("袭"), "end": text.index("了"), "type": "Attack"}]}
        for text in texts
    ]
    settings = {"warmup_steps": 3, "max_steps": 3, "adapter_size": 4, "explain": False, "log_every": 1}
    options = {"target": [text[2:] for text in texts], "method": "msp-da", "backbone": backbone, "progress": False}
    fast, reference = (
        acclimate.fit(source, settings=settings | {"alignment": path}, **options).history[-1]
        for path in ("fast", "reference")
    )
    assert fast["stage"] == "msp-da"
    assert fast == pytest.approx(reference, abs=1e-4)


def test_a_trigger_whose_words_share_a_token_comes_out_whole(bert, tmp_path):
    member = makers.member(makers.unigram_encoder(bert, tmp_path / "b"), "events")
    member = replace(member, head=member.head.scaled(0).shifted([0, 9, 0, 0, 0]))  # Every token begins an attack.
    (row,) = makers.model_of(member, "events").predict(["军队袭击了"])
    assert [(event["start"], event["end"]) for event in row["events"]] == [(0, 2), (2, 4), (4, 5)]
