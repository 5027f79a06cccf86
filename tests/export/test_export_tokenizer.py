"""Version 1 of tokenizers gives no offsets. Those that the runtime works out are held against version 0's own."""

import makers
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

from acclimate._runtime.offsets import Token, place_words
from acclimate._runtime.tokenizer import FileTokenizer
from acclimate._runtime.words import split_words

PARTS = ["hit", "left", "soups", "Café", "e\u0301", "军队", "東京", "☃", "ﬁ", "7", ",", ".", "-", "#", "😀", "z" * 110]
TEXTS = st.lists(st.sampled_from([*PARTS, *[" "] * 8, "  ", "\n"]), max_size=12).map("".join)


@pytest.fixture(scope="module", params=["bert", "roberta", "unigram"])
def tokenizer(request, tmp_path_factory):
    own = makers.unigram_tokenizer() if request.param == "unigram" else toys._tokenizer(request.param)
    own.backend_tokenizer.save(str(file := tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"))
    return FileTokenizer(file, own.pad_token_id, own.unk_token_id, (), has_types=False)


@given(TEXTS)
def test_words_fall_on_the_same_tokens(tokenizer, text):
    (found,) = tokenizer.encode([text], framed=False)

    def placed(offsets):
        tokens = [Token(*token, *span) for *token, span in zip(found.ids, found.tokens, offsets, strict=True)]
        return place_words(split_words(text), tokens, tokenizer.unknown_id)

    assert placed(tokenizer.offset_finder.find(text, found.tokens)) == placed(found.offsets)
