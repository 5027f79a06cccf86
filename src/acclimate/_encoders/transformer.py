"""A Hugging Face encoder with adapters and a head."""

from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from acclimate._encoders.backbone import find_blocks, keep_layers
from acclimate._encoders.batch import Batch, Chunk, View
from acclimate._encoders.dense import build_dense
from acclimate._encoders.layers import Adapter, feed_forward, gelu
from acclimate._encoders.network import Network, Shape
from acclimate._encoders.packing import Block, Packing, Trace, find_layout, run_block
from acclimate._encoders.tangents import push_tangent
from acclimate._runtime.tasks import Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_COSINE_SCALE = 10.0  # Unscaled, the one cosine among hundreds of features would be learned last.
_EMBEDDING_SPREAD = 0.5  # Of a word's embeddings, beside its last states.
_ANY_KERNEL = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

Memory = dict[int, list[Trace]]


class Output(NamedTuple):
    logits: Tensor  # [units, tags]
    layers: Tensor  # [layers, units, layer_width]: each adapter's bottleneck, or without adapters each layer's output


@dataclass
class Pass:
    """The options and the state of one forward pass through the encoder."""

    adapters: nn.ModuleList | None = None  # In place of the network's own.
    vectors: Tensor | None = None  # [rows, tokens, width], in place of the tokens' input embeddings.
    read: Tensor | None = None  # The places in the flattened rows whose last states are needed, if not all.
    traces: list[Trace] | None = None  # Filled by a first pass, so that one in forward mode need not repeat it.
    embedded: Tensor | None = None  # [rows, tokens, width]: transformers' `hidden_states[0]`, once it has run.
    keeps_layers: bool = False
    layers: list[Tensor] = field(default_factory=list)  # [rows, tokens, layer_width] for each layer
    depth: int = 0  # How many blocks have run.
    token_rows: tuple[int, Tensor] | None = None  # The `Packing.owners` of the tokens that the layers see now.

    def announce(self, packing: Packing) -> None:
        self.token_rows = packing.owners


# Hooks take no arguments from the caller, so they find the pass here. Threads share a network, but not this.
_RUNNING: ContextVar[Pass | None] = ContextVar("running", default=None)


def _compare(first: Tensor, second: Tensor) -> Tensor:
    """Features of a pair [units, 4 * width + 1], from the states of its texts [units, width]."""
    cosine = functional.cosine_similarity(first, second).unsqueeze(-1)
    return torch.cat([first, second, (first - second).abs(), first * second, _COSINE_SCALE * (cosine - 0.5)], dim=-1)


class TransformerNetwork(Network):
    encoder: "PreTrainedModel"

    def __init__(self, encoder: "PreTrainedModel", shape: Shape, task: Task) -> None:
        super().__init__(shape)
        if shape.layers is not None:
            keep_layers(encoder, shape.layers)
        self.width: int = encoder.config.hidden_size
        self.layer_count: int = encoder.config.num_hidden_layers
        self.layer_width = shape.adapter_size if shape.tuning == "adapters" else self.width
        self.encoder = encoder.requires_grad_(shape.tuning == "full").eval()
        self.adapters = self.new_adapters() if shape.tuning == "adapters" else nn.ModuleList()
        self.projection = build_dense(self.width, shape.projection)
        self.own_head = build_dense(self._projected_width, shape.own_head)
        self.head = feed_forward([self._count_features(), *shape.head, task.tag_count])
        for block in find_blocks(encoder):
            block.register_forward_hook(self._after_block)
        for module in encoder.modules():
            if getattr(module, "act", None) is functional.gelu:  # transformers' GELUActivation
                vars(module)["act"] = gelu
        self._layout = find_layout(encoder.config)
        self.packs = self._layout is not None and self._packing_agrees()

    @property
    def _projected_width(self) -> int:
        return self.shape.projection[-1][0] if self.shape.projection else self.width

    def _blocks_of_features(self) -> list[tuple[int, float]]:
        shape, width = self.shape, self._projected_width
        if shape.pools_words:
            return [(width, 1.0), (width, _EMBEDDING_SPREAD)]
        if shape.compares and shape.unit_length:  # What each text is about carries over to no other domain.
            return [(2 * width, 0.0), (width, 0.7), (width, 0.7), (1, 1.0)]
        if shape.compares:
            return [(2 * width, 0.5), (width, 0.5), (width, 0.5), (1, 1.0)]
        return [(width, 1.0), (shape.own_head[-1][0], 1.0)] if shape.own_head else [(width, 1.0)]

    def _count_features(self) -> int:
        return sum(width for width, _ in self._blocks_of_features())

    def new_adapters(self) -> nn.ModuleList:
        return nn.ModuleList(Adapter(self.width, self.shape.adapter_size) for _ in range(self.layer_count))

    def unfrozen(self, tuning: str) -> Self:
        """A copy of a frozen network that can be tuned. It predicts the same, since adapters start as the identity."""
        network = deepcopy(self) if tuning == "full" else self.fork()
        network.shape = replace(self.shape, tuning=tuning)
        network.encoder.requires_grad_(tuning == "full")
        if tuning == "adapters":
            network.adapters, network.layer_width = self.new_adapters().to(self.device), self.shape.adapter_size
        return network

    @property
    def feature_blocks(self) -> list[tuple[int, float]]:
        blocks = self._blocks_of_features()
        return super().feature_blocks if self.shape.head or len(blocks) == 1 else blocks

    @property
    def token_rows(self) -> tuple[int, Tensor] | None:
        """For the hooks of layer-wise alignment, while tokens are packed."""
        return run.token_rows if (run := _RUNNING.get()) else None

    @torch.no_grad()
    def _packing_agrees(self) -> bool:
        """Whether packed blocks equal transformers' own. A configuration or a new release may change those."""
        mask = torch.tensor([[1, 1, 0], [1, 1, 1]])
        view = View(torch.tensor([[2, 3, 0], [4, 2, 3]]), mask, None, None, (2, 3), torch.tensor([0, 1, 3, 4, 5]))
        try:
            found = self._run_packed(view, Pass())
        except (AttributeError, TypeError):
            return False
        return torch.allclose(found[mask.bool()], self._encode(view, Pass(), packed=False)[mask.bool()], atol=1e-3)

    def _adapt(self, states: Tensor, run: Pass) -> tuple[Tensor, Tensor]:
        """A block's output after its adapter, and that layer's entry in `Output.layers`."""
        adapters = run.adapters or self.adapters
        run.depth += 1
        return adapters[run.depth - 1](states) if adapters else (states, states)

    def _after_block(self, block: nn.Module, inputs: Any, output: Any) -> Any:
        if (run := _RUNNING.get()) is None:
            return None
        states, kept = self._adapt(output[0] if isinstance(output, tuple) else output, run)
        run.layers += [kept] * run.keeps_layers
        return (states, *output[1:]) if isinstance(output, tuple) else states

    @staticmethod
    def _inputs(view: View, run: Pass) -> dict[str, Tensor]:
        words = {"input_ids": view.ids} if run.vectors is None else {"inputs_embeds": run.vectors}
        return words if view.types is None else words | {"token_type_ids": view.types}

    def _encode(self, view: View, run: Pass, *, packed: bool) -> Tensor:
        token = _RUNNING.set(run)
        try:
            if packed:
                return self._run_packed(view, run)
            asked = {"output_hidden_states": True} if self.shape.pools_words else {}
            output = self.encoder(**self._inputs(view, run), attention_mask=view.mask, **asked)
            run.embedded = output.hidden_states[0] if asked else None
            run.layers = [kept[:, : view.ids.shape[1]] for kept in run.layers]  # Longformer pads to its window.
            return output[0]
        finally:
            _RUNNING.reset(token)

    def _pushes_tangents(self) -> bool:
        """Whether this is a forward-mode pass that `push_tangent` can serve: frozen blocks, no dropout or autocast."""
        plain = not (
            self.shape.tuning == "full" or self.encoder.training or torch.is_autocast_enabled(self.device.type)
        )
        return plain and forward_ad.unpack_dual(self.last_layer.weight).tangent is not None

    def _dual_block(self, block: Block, states: Tensor, given: Packing, wanted: Packing, run: Pass) -> Tensor:
        primal, tangent = forward_ad.unpack_dual(states)
        if run.traces and not torch.is_grad_enabled():
            trace = run.traces[run.depth]
        else:
            with sdpa_kernel(_ANY_KERNEL):
                trace = run_block(block, primal, given, wanted, run.announce)
        if tangent is None:
            return trace.output
        return forward_ad.make_dual(trace.output, push_tangent(block, trace, tangent, given, wanted))

    def _run_packed(self, view: View, run: Pass) -> Tensor:
        assert view.real is not None
        assert self._layout is not None
        given = Packing(view, view.real)
        run.embedded = embedded = self.encoder.get_submodule("embeddings")(**self._inputs(view, run))
        states = given.pack(embedded)
        packings = [given] * (self.layer_count - 1) + [given if run.read is None else Packing(view, run.read)]
        dual = self._pushes_tangents()
        for block, wanted in zip(map(self._layout, find_blocks(self.encoder)), packings, strict=True):
            if dual:
                states = self._dual_block(block, states, given, wanted, run)
            else:
                trace = run_block(block, states, given, wanted, run.announce)
                states = trace.output
                if run.traces is not None and len(run.traces) == run.depth:
                    run.traces.append(trace)
            states, kept = self._adapt(states, run)
            if run.keeps_layers:
                run.layers.append(wanted.pad(kept))
        return wanted.pad(states)

    def tokens(self, view: View, run: Pass | None = None) -> Tensor:
        """Final token states [rows, tokens, width]. Those of the padding mean nothing."""
        run = run or Pass()
        packed = self.packs and view.real is not None
        if not (self.uses_bfloat16 and self.training):
            return self._encode(view, run, packed=packed)
        # Autocast's cache would keep the old weights after `call_with` swaps them.
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            states = self._encode(view, run, packed=packed)
        run.layers = [kept.float() for kept in run.layers]
        return states.float()

    def _token_features(self, view: View, run: Pass) -> Tensor:
        states = self.tokens(view, run)
        if not self.shape.pools_words:
            return states
        assert run.embedded is not None
        return torch.cat([states, run.embedded.to(states.dtype)], dim=-1)

    def _read_places(self, chunk: Chunk, view: View) -> Tensor | None:
        if view.real is None or (chunk.unit_positions is None and self.shape.pooling != "first"):
            return None
        return chunk.unit_rows * view.ids.shape[1] if chunk.unit_positions is None else chunk.word_places

    def _pool(self, chunk: Chunk, states: list[Tensor]) -> Tensor:
        units = [
            chunk.pool(item, part, self.shape.pooling)
            for item, view in zip(states, chunk.views, strict=True)
            for part in (view.halves() if self.shape.compares else [view])
        ]
        return self.head_inputs(*units)

    def head_inputs(self, *pooled: Tensor) -> Tensor:
        """[..., features], from the state [..., width] of each unit, or of both texts that it compares."""
        units = [self.projection(unit) for unit in pooled]
        if self.shape.unit_length:
            units = [functional.normalize(unit, dim=-1) for unit in units]
        if self.shape.own_head:
            return torch.cat([units[0], self.own_head(units[0])], dim=-1)
        return _compare(*units) if self.shape.compares else units[0]

    def features(self, chunk: Chunk, adapters: nn.ModuleList | None = None) -> Tensor:
        runs = ((view, Pass(adapters, read=self._read_places(chunk, view))) for view in chunk.views)
        return self._pool(chunk, [self._token_features(view, run) for view, run in runs])

    def features_and_layers(self, batch: Batch, memory: Memory | None = None) -> tuple[Tensor, Tensor]:
        """[units, features] and [layers, units, layer_width]. `memory` caches traces for one batch and weights."""
        features, layers = [], []
        for chunk in batch.chunks:
            runs = [(view, Pass(read=self._read_places(chunk, view), keeps_layers=True)) for view in chunk.views]
            for view, run in runs:
                run.traces = None if memory is None else memory.setdefault(id(view), [])
            features.append(self._pool(chunk, [self._token_features(view, run) for view, run in runs]))
            by_view = [
                torch.stack([chunk.pool(states, view, self.shape.pooling) for states in run.layers])
                for view, run in runs
            ]
            layers.append(torch.stack(by_view).mean(0))
        return torch.cat(features), torch.cat(layers, dim=1)

    def forward(self, batch: Batch, memory: Memory | None = None) -> Output:
        features, layers = self.features_and_layers(batch, memory)
        return Output(self.head(features), layers)
