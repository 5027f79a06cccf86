"""Each engine against the network's own float32 pass."""

from functools import cache

import pytest
import torch
import toys

from acclimate._encoders import engines, products
from acclimate._encoders.engines import ENGINES, choose_engine, with_engine
from acclimate._encoders.passes import map_units
from acclimate._errors import InputError

CPU = torch.device("cpu")
TOLERANCE = {"float32": 1e-5, "bfloat16": 0.02, "int8": 0.05}
pytestmark = pytest.mark.skipif(not engines._has_onednn(CPU), reason="oneDNN's products need an x86 CPU")


@pytest.fixture(scope="module")
def contexts(backbones):
    @cache
    def build(family, task, tuning="full", pooling="mean"):
        context = toys.set_up(backbones(family), task, "source-only", tuning=tuning, pooling=pooling)[0].context
        for name, value in context.network.eval().encoder.named_parameters():
            value.data += 0.15 * torch.randn_like(value) * ("embeddings" not in name)  # Or the blocks do little.
        return context

    return build


def on(context, engine):
    return with_engine(context.network, context.encoder.tokenizer, engine)


def features(network, context, rows=slice(40)):
    return map_units(network, context.rows["source"][rows], network.features)


def error(found, expected):
    assert (found.dtype, found.shape) == (torch.float32, expected.shape)
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "case",
    [
        ("bert", "classify"),
        ("roberta", "match", "adapters", "first"),
        ("distilbert", "events"),
        ("deberta-v2", "match", "full", "first"),
        ("modernbert", "events", "adapters"),
    ],
    ids=lambda case: case[0],
)
def test_an_engine_gives_the_network_s_states_and_leaves_it_as_it_was(contexts, case, engine):
    context = contexts(*case)
    network = context.network
    expected, fingerprint = features(network, context), network.fingerprint()
    fast = on(context, engine)
    assert bool(fast.prepared) == network.packs
    least = 0 if engine == "float32" else 1e-4  # Or the engine did not run.
    assert least <= error(found := features(fast, context), expected) < TOLERANCE[engine]
    assert torch.equal(features(fast.fork(), context), found)
    assert torch.equal(features(network, context), expected)
    assert network.fingerprint() == fast.fingerprint() == fingerprint
    assert all(ours is theirs for ours, theirs in zip(fast.parameters(), network.parameters(), strict=True))


@pytest.mark.parametrize("engine", ENGINES)
def test_states_depend_neither_on_the_batch_nor_on_the_copy(contexts, engine):
    context = contexts("bert", "classify")
    fast, other = (on(context, engine) for _ in range(2))
    alone = torch.cat([features(other, context, slice(index, index + 1)) for index in range(40)])
    assert error(features(fast, context), alone) < (2e-3 if engine == "bfloat16" else 1e-6)


@pytest.mark.parametrize("count", [1, 191, 192, 256, 300, 720])
def test_the_convolution_is_a_linear_layer(count):
    torch.manual_seed(0)
    weight, bias, states = torch.randn(40, 24), torch.randn(40), torch.randn(count, 24)
    torch.testing.assert_close(products.convolved_product(weight, bias)(states), states @ weight.T + bias)


def test_int8_bears_large_channels_large_tokens_and_zeros():
    torch.manual_seed(0)
    weight, bias, states = torch.randn(16, 64), torch.randn(16), torch.randn(96, 64)
    states[:, 3] += 300
    weight[5] = weight[:, 3] = weight[:, 7] = 0
    product, states = products.int8_product(weight, bias, states[:64]), states[64:]
    states[0] *= 1000
    assert error(product(states)[1:], (states @ weight.T + bias)[1:]) < 0.02


def test_int8_bears_a_large_channel_that_its_sample_did_not_show():
    torch.manual_seed(0)
    weight, bias, sample, states = torch.randn(16, 64), torch.zeros(16), torch.randn(64, 64), torch.randn(32, 64)
    weight[:, 3], states[:, 3] = 0.01, 30
    # Unrotated, that channel makes each step 33/255, which alone is an error of 0.037.
    assert error(products.int8_product(weight, bias, sample)(states), states @ weight.T) < 0.03


@pytest.mark.skipif(not torch._C._cpu._get_cpu_capability().get("avx512_vnni"), reason="needs VNNI")
def test_int8_has_a_bit_more_with_vnni(monkeypatch):
    torch.manual_seed(0)
    weight, bias, states = torch.randn(16, 64), torch.zeros(16), torch.randn(96, 64)
    without = error(products.int8_product(weight, bias, states)(states), states @ weight.T)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": True})
    assert error(products.int8_product(weight, bias, states)(states), states @ weight.T) < 0.75 * without


@pytest.mark.parametrize(
    ("capabilities", "for_default", "for_others"),
    [
        ({"architecture": "x86_64", "avx512_bf16": True, "avx512_vnni": True}, "int8", "bfloat16"),
        ({"architecture": "x86_64", "avx512_bf16": False, "avx_vnni": True}, "int8", "float32"),
        ({"architecture": "x86_64", "avx512_bf16": False, "avx512_vnni": False}, "float32", "float32"),
        ({"architecture": "arm64", "bf16": True}, "float32", "float32"),
    ],
)
def test_auto_goes_by_the_cpu_and_the_backbone(monkeypatch, capabilities, for_default, for_others):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_engine("auto", CPU, "intfloat/e5-base-v2") == for_default
    assert choose_engine("auto", CPU, "someone/encoder") == choose_engine("auto", CPU) == for_others


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), "float32"), ((9, 0), "bfloat16")])
def test_auto_goes_by_the_gpu(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert choose_engine("auto", torch.device("cuda")) == expected


@pytest.mark.parametrize("engine", ["float32", "bfloat16"])
def test_the_paths_of_other_hardware_give_the_same_states(contexts, monkeypatch, engine):
    context = contexts("bert", "classify")
    expected = features(context.network, context)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64"})
    assert error(features(on(context, engine), context), expected) < TOLERANCE[engine]
    monkeypatch.setattr(engines, "_PACKED_ON", ())  # As on a GPU.
    assert error(features(on(context, engine), context), expected) < TOLERANCE[engine]


def test_an_engine_that_cannot_run_is_refused():
    with pytest.raises(InputError, match=r"Unknown engine 'fp8'\. Use auto, float32, bfloat16, int8"):
        choose_engine("fp8", CPU)
    with pytest.raises(InputError, match="int8 needs an x86 CPU"):
        choose_engine("int8", torch.device("cuda"))
