"""An encoder with its adapters and head: a batch in, logits for each unit out."""

import copy
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._models.backbone import find_blocks, hash_weights
from acclimate._models.layers import Adapter, feed_forward
from acclimate._seeds import digest
from acclimate._tasks.batch import NO_LABEL, Batch, Chunk, View

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_COSINE_SCALE = 10.0  # One cosine stands beside hundreds of other features, and would be learned last.


@dataclass(frozen=True)
class Shape:
    """What it takes to build a network again around its backbone."""

    architecture: str
    tuning: str  # adapters, full, or frozen: the head alone.
    adapter_size: int
    pooling: str
    compares: bool  # The head sees a vector for each text of a pair, not one for both.
    head: tuple[int, ...]  # Widths of the hidden layers.
    max_length: int


class Output(NamedTuple):
    logits: Tensor  # [units, tags]
    layers: Tensor  # [layers, units, layer_width]: each adapter's bottleneck, or without adapters each layer's output


def _compare(first: Tensor, second: Tensor) -> Tensor:
    """Features of a pair [units, 4 * width + 1], from the states of its texts [units, width]."""
    cosine = functional.cosine_similarity(first, second).unsqueeze(-1)
    return torch.cat([first, second, (first - second).abs(), first * second, _COSINE_SCALE * (cosine - 0.5)], dim=-1)


class Network(nn.Module):
    def __init__(self, encoder: "PreTrainedModel", shape: Shape, tag_count: int, *, dropout: bool = False) -> None:
        super().__init__()
        width = encoder.config.hidden_size
        adapted = shape.tuning == "adapters"
        self.shape = shape
        self.layer_count: int = encoder.config.num_hidden_layers
        self.layer_width: int = shape.adapter_size if adapted else width
        self.encoder = encoder.requires_grad_(shape.tuning == "full")
        self.adapters = nn.ModuleList(Adapter(width, shape.adapter_size) for _ in range(self.layer_count * adapted))
        features = 4 * width + 1 if shape.compares else width
        self.head = feed_forward([features, *shape.head, tag_count])
        self.uses_dropout = dropout
        self._layer_states: list[Tensor] = []
        for block in find_blocks(encoder):
            block.register_forward_hook(self._after_block)

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    @property
    def last_layer(self) -> nn.Linear:
        last = self.head[-1]
        assert isinstance(last, nn.Linear)
        return last

    @property
    def feature_blocks(self) -> list[tuple[int, float]]:
        """The width of each kind of input to the last layer, and the spread that it deserves beside the others."""
        if self.shape.head or not self.shape.compares:
            return [(self.last_layer.in_features, 1.0)]
        width = self.encoder.config.hidden_size
        return [(2 * width, 0.5), (width, 0.5), (width, 0.5), (1, 1.0)]

    def fork(self) -> Self:
        """A copy to train apart. It shares the frozen weights."""
        return copy.deepcopy(self, {id(value): value for value in self.parameters() if not value.requires_grad})

    def fingerprint(self) -> str:
        """A hash of its shape and of every weight."""
        return digest(asdict(self.shape), hash_weights(self))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and self.uses_dropout)
        return self

    @torch.no_grad()
    def start_at_prior(self, tag_counts: Tensor) -> None:
        """Predict the training shares at first, so that no steps go to learning that triggers are rare."""
        last = self.last_layer
        if not self.shape.head:
            last.weight.zero_()
        last.bias.copy_(((tag_counts + 1) / (tag_counts + 1).sum()).log())

    @torch.no_grad()
    def rescale(self, factor: float, offsets: Tensor) -> None:
        """From now on give `factor` times the logits, plus `offsets` [tags]."""
        self.last_layer.weight.mul_(factor)
        self.last_layer.bias.mul_(factor).add_(offsets.to(self.last_layer.bias))

    def _after_block(self, block: nn.Module, inputs: Any, output: Any) -> Any:
        states = kept = output[0] if isinstance(output, tuple) else output
        if self.adapters:
            states, kept = self.adapters[len(self._layer_states)](states)
        self._layer_states.append(kept)
        return (states, *output[1:]) if isinstance(output, tuple) else states

    def _encode(self, view: View) -> tuple[Tensor, list[Tensor]]:
        """Final token states [rows, tokens, width], and those kept at each layer."""
        types = {} if view.types is None else {"token_type_ids": view.types}
        try:
            return self.encoder(input_ids=view.ids, attention_mask=view.mask, **types)[0], self._layer_states
        finally:
            self._layer_states = []

    def _pool(self, chunk: Chunk, states: list[Tensor]) -> Tensor:
        units = [
            chunk.pool(item, part, self.shape.pooling)
            for item, view in zip(states, chunk.views, strict=True)
            for part in (view.halves() if self.shape.compares else [view])
        ]
        return _compare(*units) if self.shape.compares else units[0]

    def tokens(self, view: View) -> Tensor:
        """Final token states [rows, tokens, width]."""
        return self._encode(view)[0]

    def features(self, chunk: Chunk) -> Tensor:
        """What the head reads: [units, features]."""
        return self._pool(chunk, [self.tokens(view) for view in chunk.views])

    def last_features(self, chunk: Chunk) -> Tensor:
        """What the head's last layer reads: [units, features]."""
        return self.head[:-1](self.features(chunk))

    def logits(self, chunk: Chunk) -> Tensor:
        """[units, tags]"""
        return self.head(self.features(chunk))

    def losses(self, chunk: Chunk) -> Tensor:
        """Cross-entropy of each unit, and 0 for one with no label: [units]."""
        return functional.cross_entropy(self.logits(chunk), chunk.labels, reduction="none", ignore_index=NO_LABEL)

    def forward(self, batch: Batch) -> Output:
        logits, layers = [], []
        for chunk in batch.chunks:
            encoded = [self._encode(view) for view in chunk.views]
            logits.append(self.head(self._pool(chunk, [final for final, _ in encoded])))
            by_view = [
                torch.stack([chunk.pool(states, view, self.shape.pooling) for states in kept])
                for (_, kept), view in zip(encoded, chunk.views, strict=True)
            ]
            layers.append(torch.stack(by_view).mean(0))
        return Output(torch.cat(logits), torch.cat(layers, dim=1))
