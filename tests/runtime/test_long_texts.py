import makers
import pytest
import torch
import toys

import acclimate
from acclimate._encoders.backbone import load_tokenizer
from acclimate._errors import InputError
from acclimate._runtime.examples import Example

LONG = " ".join(row["text"] for row in toys.examples("classify", "source", 400))


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_a_clipped_text_has_the_tokens_of_the_whole(backbones, family, side):
    tokenizer = load_tokenizer(str(backbones(family)))
    tokenizer.truncation_side = side
    texts, pairs = (makers.preprocessor(name, tokenizer, 16) for name in ("classify", "match"))
    for text in (LONG, " " * 3000 + LONG, "x" * 3000 + " soup", "soup"):
        (row,) = texts.rows([Example(text)])
        assert row.views[0].ids == tokenizer(text, truncation=True, max_length=16)["input_ids"]
    for pair in ((LONG, "soup"), (LONG, LONG[:900]), (LONG[:900], LONG)):
        (row,) = pairs.rows([Example(*pair)])
        assert row.cut
        assert row.views[0].ids == tokenizer(*pair, truncation=True, max_length=16)["input_ids"]


@pytest.mark.parametrize("windows", [1, 3])
def test_what_is_not_read_is_not_tokenised(bert, windows):
    reader = makers.preprocessor("classify", load_tokenizer(str(bert)), 16, windows=windows)
    sizes, encode = [], reader.tokenizer.encode
    reader.tokenizer.encode = lambda texts, **options: sizes.extend(map(len, texts)) or encode(texts, **options)
    (row,) = reader.rows([Example(LONG * 100)])
    assert (row.cut, len(row.later)) == (True, windows - 1)
    assert max(sizes) < 5000


def test_windows_are_pooled_and_saved(bert, tmp_path):
    arguments = {"method": "linear-probe", "backbone": bert, "progress": False}
    arguments["settings"] = {"windows": 3, "max_length": 8, "prompt": "the ", "explain": False}
    acclimate.fit(toys.examples("classify", "source", 40), out=tmp_path / "m", **arguments)
    model, parts = acclimate.load(tmp_path / "m"), ["the soup was our menu", "great fine"]
    first, second, whole = makers.logits(
        model._contents.predictor.members[0], [*map(Example, [*parts, " ".join(parts)])]
    )
    torch.testing.assert_close(whole, (8 * first + 5 * second) / 13, atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="windows is for single texts"):
        acclimate.fit(toys.examples("match", "source", 8), **arguments)
