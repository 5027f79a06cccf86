"""Each shortcut against the plain way. test_alignment.py has those of the alignment."""

import pytest
import torch
import toys
from torch.utils._python_dispatch import TorchDispatchMode

import acclimate
from acclimate._encoders import packing, passes, transformer
from acclimate._meta import align, trainable
from acclimate._methods.common.alignment import loss_parts
from acclimate._methods.stage import mean_loss_gradient


@pytest.mark.parametrize(("tuning", "pooling"), [("adapters", "mean"), ("full", "first")])
@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_packed_layers_equal_the_library_s_own(backbones, family, task, tuning, pooling):
    settings = {"dtype": torch.float64, "dropout": False, "tuning": tuning, "pooling": pooling}
    context = toys.set_up(backbones(family), task, "source-only", **settings)[0].context
    network, batch = context.network, context.collate(context.rows["source"][:9])
    assert network.packs
    assert not batch.chunks[0].views[0].mask.all()
    packed = network(batch), mean_loss_gradient(network, batch)
    network.packs = False
    torch.testing.assert_close(packed, (network(batch), mean_loss_gradient(network, batch)))


@pytest.mark.parametrize(("pooling", "last"), [("mean", None), ("first", 9)])
def test_linear_layers_see_no_padding_and_the_last_only_what_is_read(bert, pooling, last):
    context = toys.set_up(bert, "classify", "source-only", pooling=pooling)[0].context
    rows, seen = context.rows["source"][:9], []
    for layer in context.network.encoder.encoder.layer:
        layer.intermediate.dense.register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    context.network(context.collate(rows))
    tokens = sum(row.length for row in rows)
    assert seen == [tokens, last or tokens]


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_the_block_s_own_forward_rule_equals_double_backward(backbones, monkeypatch, family, task):
    context = toys.set_up(backbones(family), task, "source-only", dtype=torch.float64, dropout=False)[0].context
    network, batch, pushed = context.network, context.collate(context.rows["source"][:9]), []
    for name, value in network.encoder.named_parameters():
        value.data += 0.3 * torch.randn_like(value) * ("embeddings" not in name)  # Or norms and attention are bland.
    push = transformer.push_tangent
    monkeypatch.setattr(transformer, "push_tangent", lambda *args: pushed.append(1) or push(*args))
    direction = {name: torch.randn_like(value) for name, value in trainable(network).items()}
    fast, slow = (align(network, loss_parts(network, batch), direction, path) for path in ("forward", "reference"))
    assert pushed
    torch.testing.assert_close(fast.products, slow.products)
    weights = torch.rand_like(slow.products)
    torch.testing.assert_close(fast.gradient(weights), slow.gradient(weights))


@pytest.mark.parametrize(("task", "architecture"), [("events", None), ("match", "bi-encoder")])
def test_msp_da_s_alignment_runs_no_block_again_and_equals_the_reference(bert, monkeypatch, task, architecture):
    options = {"dtype": torch.float64, "dropout": False, "balance_labels": False, "architecture": architecture}
    loop, (*_, stage) = toys.set_up(bert, task, "msp-da", **options)
    loop.begin(stage)
    batch, run = (
        loop.context.collate(loop.context.rows["source"][:10] + loop.context.rows["target"][:8]),
        transformer.run_block,
    )

    def gradients(with_pacing):
        blocks = []
        monkeypatch.setattr(transformer, "run_block", lambda *args: blocks.append(1) or run(*args))
        return stage.gradients(batch, with_pacing=with_pacing).pacing, len(blocks)

    fast, blocks = gradients(True)
    assert blocks == gradients(False)[1]
    stage.path = "reference"
    torch.testing.assert_close(fast, gradients(True)[0], rtol=1e-8, atol=1e-14)


def test_a_layout_that_does_not_fit_is_noticed(bert, monkeypatch):
    fitting = packing.LAYOUTS["bert"]
    monkeypatch.setitem(
        packing.LAYOUTS, "bert", lambda layer: fitting(layer)._replace(heads=1, mix=torch.nn.Identity())
    )
    assert not toys.set_up(bert, "classify", "source-only")[0].context.network.packs


def test_predictions_do_not_depend_on_how_rows_are_grouped(bert, monkeypatch):
    context = toys.set_up(bert, "events", "source-only")[0].context
    together = context.encoder.logits(context.rows["source"][:30])
    monkeypatch.setitem(passes._TOKENS_AT_ONCE, "cpu", 1)
    alone = context.encoder.logits(context.rows["source"][:30])
    torch.testing.assert_close(alone, together)


@pytest.mark.parametrize("tuning", ["adapters", "full"])
@pytest.mark.parametrize("path", ["layerwise", "forward"])
def test_alignments_under_bfloat16_are_float32_and_near_the_exact_ones(bert, path, tuning):
    context = toys.set_up(bert, "match", "source-only", dropout=False, tuning=tuning)[0].context
    network, batch, found = context.network, context.collate(context.rows["source"][:16]), []
    direction = {name: torch.randn_like(value) for name, value in trainable(network).items()}
    for network.uses_bfloat16 in (False, True):
        result = align(network, loss_parts(network, batch), direction, path)
        found.append(
            (result.products, torch.cat([part.flatten() for part in result.gradient(torch.ones(16)).values()]))
        )
    for exact, rough in zip(*found, strict=True):
        assert rough.dtype == torch.float32
        assert 1e-5 < (rough - exact).norm() / exact.norm() < 0.1


@pytest.mark.parametrize(("method", "task"), [("msp-da", "events"), ("mwr", "classify")])
def test_the_papers_methods_learn_in_bfloat16(bert, method, task):
    settings = {"epochs": 8, "learning_rate": 5e-3, "precision": "bfloat16", "explain": False}
    model = acclimate.fit(**toys.data(task, method), method=method, backbone=bert, settings=settings, progress=False)
    scores = model.evaluate(toys.examples(task, "target", 100, seed=2))
    assert scores["f1" if task == "events" else "accuracy"] > 0.85


class Counted(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.operations += getattr(result, "is_meta", False)
        return result


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("method", ["source-only", "mwr", "uniform"])
def test_a_step_never_reads_a_value_from_its_device(bert, method, task):
    """The meta device has no values, so whatever would make the host wait for a GPU raises there."""
    loop, (stage, *_) = toys.set_up(bert, task, method, warmup_steps=0)
    loop.begin(stage)
    for module in (loop.context.network, stage.source_weights, getattr(stage, "helpers", None)):
        if module is not None:
            module.to("meta")
    stage.optimiser.parameters = trainable(loop.context.network)
    stage.update = lambda *args: None  # The fused optimiser has no kernel there.
    with Counted() as counted:
        numbers = stage.step({role: loop.context.rows[role][:4] for role in stage.streams}, 0)
    assert numbers["loss"].is_meta
    assert counted.operations > 100
