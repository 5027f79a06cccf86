"""Each fast path against the reference, and the reference against one backward pass for each term."""

import pytest
import torch
import toys
from torch import nn

from acclimate import AcclimateWarning
from acclimate._encoders import batch as batching
from acclimate._meta import align, choose_path, dot, gradient, trainable
from acclimate._meta.terms import NoFastRuleError
from acclimate._methods.common.alignment import loss_parts, pick_path

EXACT = {"rtol": 1e-8, "atol": 1e-10}


def problem(backbone, task, tuning, monkeypatch, **options):
    loop, _ = toys.set_up(backbone, task, "source-only", dtype=torch.float64, tuning=tuning, **options)
    monkeypatch.setitem(batching._CHUNK_OVERHEAD, "cpu", 4)
    monkeypatch.setattr(batching, "_CHEAP_PADDING", 1)
    network, batch = loop.context.network, loop.context.collate(loop.context.rows["source"][:9])
    assert len(batch.chunks) > 1
    assert any(not chunk.views[0].mask.all() for chunk in batch.chunks), "no padding to test"
    return network, batch, {name: torch.randn_like(value) for name, value in trainable(network).items()}


def seeded(network, batch, direction, path, seed=1):
    torch.manual_seed(seed)
    return align(network, loss_parts(network, batch), direction, path)


def assert_paths_agree(network, batch, direction, paths):
    weights = torch.rand(len(batch.labels), dtype=torch.float64) * (torch.arange(len(batch.labels)) % 3 > 0)
    reference = seeded(network, batch, direction, "reference")
    expected = reference.gradient(weights)
    assert reference.products.abs().min() > 1e-6
    assert not torch.allclose(reference.terms, seeded(network, batch, direction, "forward", seed=2).terms), "no dropout"
    for path in paths:
        found = seeded(network, batch, direction, path)
        torch.testing.assert_close(found.terms, reference.terms, **EXACT)
        torch.testing.assert_close(found.products, reference.products, **EXACT)
        torch.testing.assert_close(found.gradient(weights), expected, **EXACT)


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("family", toys.FAMILIES)
def test_fast_paths_equal_the_reference(backbones, monkeypatch, family, task, tuning):
    network, batch, direction = problem(backbones(family), task, tuning, monkeypatch)
    if family == "modernbert":  # Its rotary embedding computes in float32 whatever the model's type.
        monkeypatch.setitem(EXACT, "rtol", 1e-5)
        monkeypatch.setitem(EXACT, "atol", 1e-5)
    assert_paths_agree(network, batch, direction, ["forward"] if task == "events" else ["forward", "layerwise"])


@pytest.mark.parametrize("tuning", ["adapters", "full"])
def test_an_encoder_called_twice_counts_twice(bert, monkeypatch, tuning):
    network, batch, direction = problem(bert, "match", tuning, monkeypatch, architecture="bi-encoder")
    assert_paths_agree(network, batch, direction, ["forward", "layerwise"])


@pytest.mark.parametrize("task", toys.TASKS)
def test_reference_equals_a_loop_over_unpadded_rows_with_eager_attention(bert, monkeypatch, task):
    network, batch, direction = problem(bert, task, "full", monkeypatch, dropout=False)
    found = seeded(network, batch, direction, "reference").products
    network.encoder.set_attn_implementation("eager")
    expected = [
        dot(gradient(loss, trainable(network), retain_graph=True), direction)
        for row in batch.rows
        for loss in network.losses(batching.collate([row], 1, network.device).chunks[0])
    ]
    torch.testing.assert_close(found, torch.stack(expected), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize(("task", "path"), [("classify", "layerwise"), ("match", "layerwise"), ("events", "forward")])
@pytest.mark.parametrize("family", toys.FAMILIES)
def test_default_runs_take_a_fast_path(backbones, family, task, path, tuning):
    for method, expected in (("mwr", path), ("msp-da", "forward")):
        loop, stages = toys.set_up(backbones(family), task, method, tuning=tuning)
        stage = next(stage for stage in stages if stage.name == method)
        loop.begin(stage)
        assert stage.path == expected


def test_layerwise_refuses_terms_that_share_a_row(bert, monkeypatch):
    with pytest.raises(NoFastRuleError, match="rows for"):
        seeded(*problem(bert, "events", "adapters", monkeypatch), "layerwise")


def test_an_encoder_with_no_layerwise_rule_takes_forward_mode(backbones):
    loop, _ = toys.set_up(backbones("deberta-v2"), "classify", "mwr", tuning="full")
    assert pick_path(loop.context, "fast") == "forward"


def test_a_weight_used_outside_its_layer_is_noticed():
    layer, x = nn.Linear(4, 4), torch.randn(3, 4)
    parts = [lambda: (layer(x) @ layer.weight).square().sum(1)]
    assert choose_path(layer, parts, ["layerwise", "forward"]) == "forward"
    with pytest.warns(AcclimateWarning, match="reference path"):
        assert choose_path(layer, parts, ["layerwise"]) == "reference"
