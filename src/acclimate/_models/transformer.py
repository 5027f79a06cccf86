"""A Hugging Face encoder with adapters and a head."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._models.backbone import find_blocks
from acclimate._models.layers import Adapter, feed_forward
from acclimate._models.network import Network, Shape
from acclimate._models.packing import LAYOUTS, Packing, attend
from acclimate._tasks import Task
from acclimate._tasks.batch import Batch, Chunk, View

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_COSINE_SCALE = 10.0  # One cosine stands beside hundreds of other features, and would be learned last.


class Output(NamedTuple):
    logits: Tensor  # [units, tags]
    layers: Tensor  # [layers, units, layer_width]: each adapter's bottleneck, or without adapters each layer's output


@dataclass
class Pass:
    """One run of the encoder: how it differs from the usual one, and what it keeps."""

    adapters: nn.ModuleList | None = None  # In place of the network's own.
    vectors: Tensor | None = None  # [rows, tokens, width], in place of the tokens' input embeddings.
    read: Tensor | None = None  # The places in the flattened rows whose last states are needed, if not all.
    keeps_layers: bool = False
    layers: list[Tensor] = field(default_factory=list)  # [rows, tokens, layer_width] for each layer
    depth: int = 0


def _compare(first: Tensor, second: Tensor) -> Tensor:
    """Features of a pair [units, 4 * width + 1], from the states of its texts [units, width]."""
    cosine = functional.cosine_similarity(first, second).unsqueeze(-1)
    return torch.cat([first, second, (first - second).abs(), first * second, _COSINE_SCALE * (cosine - 0.5)], dim=-1)


class TransformerNetwork(Network):
    encoder: "PreTrainedModel"

    def __init__(self, encoder: "PreTrainedModel", shape: Shape, task: Task) -> None:
        super().__init__(shape)
        self.width: int = encoder.config.hidden_size
        self.layer_count: int = encoder.config.num_hidden_layers
        self.layer_width = shape.adapter_size if shape.tuning == "adapters" else self.width
        self.encoder = encoder.requires_grad_(shape.tuning == "full").eval()
        self.adapters = self.new_adapters() if shape.tuning == "adapters" else nn.ModuleList()
        self.head = feed_forward([self._count_features(), *shape.head, task.tag_count])
        self.token_rows: tuple[int, Tensor] | None = None  # For layer-wise alignment, while tokens are packed.
        self._pass: Pass | None = None
        for block in find_blocks(encoder):
            block.register_forward_hook(self._after_block)
        self.packs = encoder.config.model_type in LAYOUTS and self._packing_agrees()

    def _count_features(self) -> int:
        return 4 * self.width + 1 if self.shape.compares else self.width

    def new_adapters(self) -> nn.ModuleList:
        return nn.ModuleList(Adapter(self.width, self.shape.adapter_size) for _ in range(self.layer_count))

    @property
    def feature_blocks(self) -> list[tuple[int, float]]:
        if self.shape.head or not self.shape.compares:
            return super().feature_blocks
        return [(2 * self.width, 0.5), (self.width, 0.5), (self.width, 0.5), (1, 1.0)]

    @torch.no_grad()
    def _packing_agrees(self) -> bool:
        """A configuration, or another release of transformers, may give a block what the layout does not know of."""
        mask = torch.tensor([[1, 1, 0], [1, 1, 1]])
        view = View(torch.tensor([[2, 3, 0], [4, 2, 3]]), mask, None, None, (2, 3), torch.tensor([0, 1, 3, 4, 5]))
        try:
            found = self._run_packed(view, Pass())
        except (AttributeError, TypeError):
            return False
        return torch.allclose(found[mask.bool()], self._run_padded(view, Pass())[mask.bool()], atol=1e-3)

    def _adapt(self, states: Tensor, run: Pass) -> tuple[Tensor, Tensor]:
        """A block's output after its adapter, and what stands for that layer."""
        adapters = run.adapters or self.adapters
        run.depth += 1
        return adapters[run.depth - 1](states) if adapters else (states, states)

    def _after_block(self, block: nn.Module, inputs: Any, output: Any) -> Any:
        if self._pass is None:
            return None
        states, kept = self._adapt(output[0] if isinstance(output, tuple) else output, self._pass)
        self._pass.layers += [kept] * self._pass.keeps_layers
        return (states, *output[1:]) if isinstance(output, tuple) else states

    @staticmethod
    def _inputs(view: View, run: Pass) -> dict[str, Tensor]:
        words = {"input_ids": view.ids} if run.vectors is None else {"inputs_embeds": run.vectors}
        return words if view.types is None else words | {"token_type_ids": view.types}

    def _run_padded(self, view: View, run: Pass) -> Tensor:
        self._pass = run
        try:
            return self.encoder(**self._inputs(view, run), attention_mask=view.mask)[0]
        finally:
            self._pass = None

    def _run_packed(self, view: View, run: Pass) -> Tensor:
        assert view.real is not None
        packing = Packing(view, view.real)
        states = packing.pack(self.encoder.get_submodule("embeddings")(**self._inputs(view, run)))
        blocks = [LAYOUTS[self.encoder.config.model_type](layer) for layer in self._blocks]
        try:
            for block in blocks:
                self.token_rows = packing.owners
                mixed = attend(block, states, view, packing)
                if block is blocks[-1] and run.read is not None:
                    padded, packing = packing.pad(states), Packing(view, run.read)
                    states, self.token_rows = packing.pack(padded), packing.owners
                states, kept = self._adapt(block.finish(packing.pack(mixed), states), run)
                if run.keeps_layers:
                    run.layers.append(packing.pad(kept))
        finally:
            self.token_rows = None
        return packing.pad(states)

    @property
    def _blocks(self) -> nn.ModuleList:
        return find_blocks(self.encoder)

    def tokens(self, view: View, run: Pass | None = None) -> Tensor:
        """Final token states [rows, tokens, width]. Those of the padding mean nothing."""
        run = run or Pass()
        encode = self._run_packed if self.packs and view.real is not None else self._run_padded
        if not (self.uses_bfloat16 and self.training):
            return encode(view, run)
        # Cached casts would outlive a change of the parameters by `call_with`.
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            states = encode(view, run)
        run.layers = [kept.float() for kept in run.layers]
        return states.float()

    def _read_places(self, chunk: Chunk, view: View) -> Tensor | None:
        if view.real is None or (chunk.unit_positions is None and self.shape.pooling == "mean"):
            return None
        return chunk.unit_rows * view.ids.shape[1] + (0 if chunk.unit_positions is None else chunk.unit_positions)

    def _pool(self, chunk: Chunk, states: list[Tensor]) -> Tensor:
        units = [
            chunk.pool(item, part, self.shape.pooling)
            for item, view in zip(states, chunk.views, strict=True)
            for part in (view.halves() if self.shape.compares else [view])
        ]
        return _compare(*units) if self.shape.compares else units[0]

    def features(self, chunk: Chunk, adapters: nn.ModuleList | None = None) -> Tensor:
        states = [self.tokens(view, Pass(adapters, read=self._read_places(chunk, view))) for view in chunk.views]
        return self._pool(chunk, states)

    def features_and_layers(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[units, features] and [layers, units, layer_width]"""
        features, layers = [], []
        for chunk in batch.chunks:
            runs = [(view, Pass(read=self._read_places(chunk, view), keeps_layers=True)) for view in chunk.views]
            features.append(self._pool(chunk, [self.tokens(view, run) for view, run in runs]))
            by_view = [
                torch.stack([chunk.pool(states, view, self.shape.pooling) for states in run.layers])
                for view, run in runs
            ]
            layers.append(torch.stack(by_view).mean(0))
        return torch.cat(features), torch.cat(layers, dim=1)

    def forward(self, batch: Batch) -> Output:
        features, layers = self.features_and_layers(batch)
        return Output(self.head(features), layers)
