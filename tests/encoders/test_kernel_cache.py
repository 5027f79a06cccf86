"""oneDNN caches a kernel for each shape that it sees, so memory grows unless it sees few."""

import pytest
import torch
import toys

from acclimate._encoders import packing
from acclimate._meta import align, trainable
from acclimate._methods.common.alignment import loss_parts


def onednn_activations(capfd, work):
    """The lines of oneDNN's own log for the elementwise kernels that `work` runs."""
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        work()
    return [line for line in capfd.readouterr().out.splitlines() if ",eltwise," in line]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch was built without oneDNN")
@pytest.mark.parametrize("family", ["bert", "electra", "modernbert"])
def test_no_activation_reaches_onednn(backbones, capfd, family):
    context = toys.set_up(backbones(family), "events", "source-only", dropout=False, head_layers=2)[0].context
    network, rows = context.network, context.rows["source"][:9]

    def work():
        found = align(network, loss_parts(network, context.collate(rows)), trainable(network), "forward")
        found.gradient(torch.ones_like(found.terms))
        context.encoder.logits(rows)

    assert onednn_activations(capfd, lambda: torch.nn.functional.gelu(torch.ones(3, 5))), "the log shows nothing"
    assert not onednn_activations(capfd, work)
    assert torch.backends.mkldnn.enabled


@pytest.mark.parametrize(("tuning", "pooling"), [("adapters", "mean"), ("full", "first")])
def test_bfloat16_rounds_the_count_of_tokens_up_to_no_effect(bert, monkeypatch, tuning, pooling):
    settings = {"dtype": torch.float64, "dropout": False, "tuning": tuning, "pooling": pooling}
    context = toys.set_up(bert, "classify", "source-only", **settings)[0].context
    network, batch, counts = context.network, context.collate(context.rows["source"][:9]), []
    for layer in network.encoder.encoder.layer:
        layer.intermediate.dense.register_forward_hook(lambda _, inputs, output: counts.append(len(output)))

    @torch.autocast("cpu", torch.bfloat16)  # It leaves float64 alone, which makes the comparison tight.
    def results():
        found = align(network, loss_parts(network, batch), trainable(network), "layerwise")
        return found.terms, found.products, found.gradient(torch.ones_like(found.terms))

    rounded = results()
    assert {count % packing._ROUND_TO for count in counts} == {0}
    monkeypatch.setattr(packing, "_ROUND_TO", 1)
    torch.testing.assert_close(results(), rounded)
    assert counts[-1] < counts[1]
