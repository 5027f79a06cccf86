"""Engines: the forward pass of a transformer that is not being trained, in float32, bfloat16 or int8."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import chain, groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.backbone import find_blocks
from acclimate._encoders.batch import View
from acclimate._encoders.network import Network
from acclimate._encoders.packing import Block
from acclimate._encoders.products import (
    TILE,
    Product,
    convolved_product,
    has_vnni,
    in_tiles,
    int8_product,
    plain_product,
)
from acclimate._encoders.sample_sentences import SENTENCES
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._encoders.transformer import Pass, TransformerNetwork
from acclimate._errors import InputError

ENGINES = ("float32", "bfloat16", "int8")
# By benchmarks/engines.py, these keep 99% of their labels.
_BEAR_INT8 = (
    "intfloat/e5-base-v2",
    "FacebookAI/roberta-base",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "cross-encoder/nli-deberta-v3-xsmall",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
_PACKED_ON = ("cpu",)  # A GPU prefers one padded call of attention to a call for each length.
_SAMPLE_LENGTH = 24  # Tokens.
_MOST_TOKENS = 2048  # That go through a block's last layers at once, so that their activations stay in the cache.


def _has_onednn(device: torch.device) -> bool:
    is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def check_engine(name: str, device: torch.device) -> str:
    if name not in ("auto", *ENGINES):
        raise InputError(f"Unknown engine {name!r}. Use auto, {', '.join(ENGINES)}.")
    if name == "int8" and not _has_onednn(device):
        raise InputError("The engine int8 needs an x86 CPU as the device. Use auto, float32 or bfloat16.")
    return name


def choose_engine(name: str, device: torch.device, frozen_backbone: str | None = None) -> str:
    """`auto` is the fastest that the hardware computes in. int8 harms some networks, so it must be known to suit."""
    if check_engine(name, device) != "auto":
        return name
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float32"
    if not _has_onednn(device):
        return "float32"
    if has_vnni() and frozen_backbone in _BEAR_INT8:
        return "int8"
    return "bfloat16" if torch.cpu.get_capabilities()["avx512_bf16"] else "float32"


def _round_up(states: Tensor) -> Tensor:
    """oneDNN compiles and keeps a kernel for each count of tokens, so spare ones make the counts few."""
    spare = -len(states) % (8 if len(states) < 64 else 32)
    return functional.pad(states, (0, 0, 0, spare)) if spare and states.is_cpu else states


def _as_linear(product: Product, states: Tensor) -> Tensor:
    flat = states.reshape(-1, states.shape[-1]).contiguous()
    return product(_round_up(flat))[: len(flat)].unflatten(0, states.shape[:-1])


def _attend(projected: Tensor, heads: int, lengths: tuple[int, ...]) -> Tensor:
    """[tokens, 3 * width] to [tokens, width]. Neighbouring rows of one length go together, so none needs padding."""
    mixed, start = projected.new_zeros(len(projected), projected.shape[1] // 3), 0
    for length, rows in groupby(lengths):
        count = len(list(rows))
        own = slice(start, start := start + count * length)
        parts = projected[own].view(count, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        mixed[own].view(count, length, heads, -1).copy_(functional.scaled_dot_product_attention(*parts).transpose(1, 2))
    return mixed


class _PreparedBlock:
    """A block on packed tokens, with one product for query, key and value."""

    def __init__(self, block: Block, prepare: Callable[..., Product], tile: int) -> None:
        self.block, self.tile = block, tile
        self.project = prepare(*block.projections)
        self.mix, self.widen, self.narrow = map(prepare, (block.mix, block.widen, block.narrow))

    def __call__(self, states: Tensor, lengths: tuple[int, ...], kept: Tensor | None) -> Tensor:
        """After attention it goes on with the `kept` tokens alone."""
        mixed = _attend(self.project(states), self.block.heads, lengths)
        if kept is not None:
            states, mixed = _round_up(states[kept]), _round_up(mixed[kept])
        return in_tiles(self._after_attention, self.tile, states, mixed)

    def _after_attention(self, states: Tensor, mixed: Tensor) -> Tensor:
        states = self.block.first_norm(states + self.mix(mixed))
        return self.block.last_norm(states + self.narrow(torch.ops.aten.gelu_(self.widen(states))))


def _sample_inputs(
    network: TransformerNetwork, tokenizer: TransformersTokenizer, layers: list[nn.Linear]
) -> dict[nn.Module, Tensor]:
    """Each layer's input [tokens, inputs] for fixed texts. No user's text may shape an engine."""
    found: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        found.setdefault(layer, inputs[0].flatten(0, -2).clone())

    texts = [" ".join((SENTENCES * 2)[first : first + 8]) for first in range(0, len(SENTENCES), 2)]
    length = min(_SAMPLE_LENGTH, network.shape.max_length)
    ids = torch.tensor([text.ids for text in tokenizer.encode(texts, max_length=length)])
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    network.tokens(View(ids, torch.ones_like(ids), None, None))
    for hook in hooks:
        hook.remove()
    return found


class _EngineNetwork(TransformerNetwork):
    """It takes over `network`'s modules. Their float32 parameters stay, beside the products that stand in for them."""

    @torch.no_grad()
    def __init__(self, network: TransformerNetwork, tokenizer: TransformersTokenizer, engine: str) -> None:
        vars(self).update(vars(network))
        self.engine, blocks = engine, find_blocks(self.encoder)
        layers = [layer for layer in blocks.modules() if type(layer) is nn.Linear]
        samples = _sample_inputs(network, tokenizer, layers) if engine == "int8" else {}

        # Only AMD has SSE4a. Elsewhere MKL picks its best kernels.
        convolves = engine == "float32" and _has_onednn(self.device) and torch.cpu.get_capabilities()["sse4a"]

        def prepare(*fused: nn.Linear) -> Product:
            weight = torch.cat([layer.weight for layer in fused]) if fused[1:] else fused[0].weight
            bias = weight.new_zeros(len(weight)) if fused[0].bias is None else torch.cat([one.bias for one in fused])
            if fused[0] in samples:
                return int8_product(weight, bias, samples[fused[0]])
            if engine == "bfloat16":
                return plain_product(weight.bfloat16(), bias.bfloat16())
            return (convolved_product if convolves else plain_product)(weight, bias)

        self.prepared: list[_PreparedBlock] = []
        if self._layout and self.packs and self.device.type in _PACKED_ON:
            # int8 has more temporaries. Large ones go back to the system, and are slow to get again.
            tile = TILE if convolves or engine == "int8" else _MOST_TOKENS
            self.prepared = [_PreparedBlock(self._layout(block), prepare, tile) for block in blocks]
        else:
            for layer in layers:
                vars(layer)["forward"] = partial(_as_linear, prepare(layer))

    @torch.no_grad()
    def tokens(self, view: View, run: Pass | None = None) -> Tensor:
        run = run or Pass()
        if not self.prepared or view.real is None or run.keeps_layers:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.engine == "bfloat16"):
                return super().tokens(view, run).float()
        run.embedded = embedded = self.encoder.get_submodule("embeddings")(**self._inputs(view, run))
        states = _round_up((embedded := embedded.flatten(0, 1))[view.real])
        kept = None if run.read is None else torch.searchsorted(view.real, run.read)
        for block in self.prepared:
            states = self._adapt(block(states, view.lengths, kept if block is self.prepared[-1] else None), run)[0]
        places = view.real if run.read is None else run.read
        return embedded.index_copy(0, places, states[: len(places)]).unflatten(0, view.ids.shape)


def with_engine(network: Network, tokenizer: TransformersTokenizer, engine: str) -> Network:
    """A copy for inference that shares every parameter. It must be made again if the encoder is tuned or moved.

    A network that is no plain transformer is returned as it is, and computes in float32.
    """
    if type(network) is not TransformerNetwork or (engine == "float32" and network.device.type != "cpu"):
        return network
    shared = {id(value): value for value in chain(network.parameters(), network.buffers())}
    return _EngineNetwork(deepcopy(network, shared).eval(), tokenizer, engine)
