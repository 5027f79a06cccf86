"""Encoders that are not built like BERT work, or are refused before training."""

import math

import pytest
import toys
import transformers

from acclimate._encoders.backbone import load_encoder
from acclimate._errors import InputError


@pytest.mark.parametrize(
    ("family", "precision"), [("albert", "bfloat16"), ("electra", "bfloat16"), ("longformer", "float32")]
)
def test_msp_da_takes_a_step(backbones, family, precision):
    loop, (*_, stage) = toys.set_up(backbones(family), "classify", "msp-da", precision=precision, dropout=False)
    loop.begin(stage)
    numbers = stage.step({role: rows[:6] for role, rows in loop.context.rows.items()}, 0)
    assert math.isfinite(numbers["loss"].item())


def test_t5_s_encoder_is_refused_by_its_kind(tmp_path):
    config = transformers.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    transformers.T5EncoderModel(config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is a t5 model, not a text encoder"):
        load_encoder(str(tmp_path))
