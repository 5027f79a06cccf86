"""One model, used from several threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch
import toys

import acclimate
from acclimate._meta import align, trainable

SETTINGS = {"max_steps": 3, "learning_rate": 0.02, "dropout": True, "explain": False}
PATIENCE = 30  # Seconds at a barrier, so that a failure does not hang.


def fit(backbone, task, method="source-only", **options):
    data = toys.data(task, method) | options
    return acclimate.fit(**data, method=method, backbone=backbone, settings=SETTINGS, progress=False)


def networks(model):
    return [member.encoder.network for member in model._contents.predictor.members]


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize(("family", "packs"), [("electra", False), ("bert", True)])
def test_calls_that_overlap_give_what_each_gives_alone(backbones, family, packs, task, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_CACHE", "off")  # Or suggest would find its states, and enter no block.
    model = fit(backbones(family), task)
    (network,) = networks(model)
    assert network.packs == packs
    first, second, third = (toys.examples(task, "target", 6 + seed, seed) for seed in range(3))
    calls = [lambda: model.predict(first), lambda: model.evaluate(second), lambda: model.suggest(third, 4)]
    alone = [call() for call in calls]
    barrier, met = threading.Barrier(len(calls), timeout=PATIENCE), set()

    def meet(layer, inputs, output):
        """No call leaves a block of its first pass until all are inside it."""
        if (place := (threading.get_ident(), layer)) not in met:
            met.add(place)
            with suppress(threading.BrokenBarrierError):  # Let the call that failed report its own error.
                barrier.wait()

    # The engine is a copy of the network, and `suggest` makes another.
    for own in (network, model._contents.predictor.members[0].encoder._runner):
        for block in own.encoder.encoder.layer:
            block.attention.output.LayerNorm.register_forward_hook(meet)
    with ThreadPoolExecutor(len(calls)) as pool:
        running = [pool.submit(call) for call in calls]
        for future in running:
            future.add_done_callback(lambda done: done.exception() and barrier.abort())
    assert [future.result() for future in running] == alone
    assert not barrier.broken
    assert len(met) == 2 * len(calls)


@pytest.mark.parametrize(
    ("task", "method", "options"),
    [
        ("events", "source-only", {}),
        ("classify", "linear-probe", {}),
        ("classify", "auto", {}),
        ("classify", "auto", {"shots": None}),
        ("classify", "bert-masker", {}),
        ("classify", "daea", {}),
        ("match", "source-only", {"architecture": "match-pyramid"}),
    ],
)
def test_predicting_sets_no_attribute_of_any_module(bert, monkeypatch, task, method, options):
    model, written = fit(bert, task, method, **options), []
    model.predict(toys.examples(task, "target", 1))  # It makes the engine.
    assert not any(module.training for network in networks(model) for module in network.modules())
    monkeypatch.setattr("torch.nn.Module.__setattr__", lambda module, name, value: written.append(name))
    assert len(model.predict(toys.examples(task, "target", 4))) == 4
    assert not written


def test_alignments_in_several_threads_leave_the_attention_kernels_on():
    def work(_):
        layer, x = torch.nn.Linear(64, 64), torch.ones(3, 64)
        direction = {name: torch.ones_like(value) for name, value in trainable(layer).items()}
        return [align(layer, [lambda: layer(x).sum(1)], direction, "forward").products.tolist() for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[[64 * 65] * 3] * 50] * 4
    assert torch.backends.cuda.flash_sdp_enabled()
