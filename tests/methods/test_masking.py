"""Hiding tokens, and learning to fill them in."""

import pytest
import torch
import toys

import acclimate
from acclimate._methods.common.masking import mask_rows


def test_masking_hides_its_share_and_spares_special_tokens(bert):
    context = toys.set_up(bert, "match", "source-only")[0].context
    rows = context.rows["source"]
    plain, masked = (
        torch.tensor([token for row in some for token in row.views[0].ids])
        for some in (rows, mask_rows(rows, context.encoder.tokenizer, 0.3, torch.Generator()))
    )
    words, hidden = plain > 3, plain != masked
    assert masked[hidden].unique().tolist() == [context.encoder.tokenizer.mask_id]
    assert not hidden[~words].any()
    assert hidden[words].float().mean() == pytest.approx(0.3, abs=0.08)


def test_target_mlm_learns_the_hidden_words_and_they_reach_the_adapters(bert):
    def run(weight):
        settings = {"warmup_steps": 0, "max_steps": 40, "learning_rate": 0.01, "word_weight": weight}
        source, target = toys.examples("classify", "source", 20), ["our server log was the build cache"] * 8
        model = acclimate.fit(source, target=target, method="target-mlm", backbone=bert, settings=settings)
        return model.history[-1]["word_loss"], model.predict(target[:1])

    (learned, ours), (unlearned, theirs) = run(1), run(0)
    assert learned < unlearned / 2
    assert ours != theirs
