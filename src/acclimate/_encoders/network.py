"""What every network offers: a chunk of rows in, logits for each unit out."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from acclimate._distributed import ONE_PROCESS, ProcessGroup
from acclimate._encoders.backbone import hash_weights
from acclimate._encoders.dense import DenseShape
from acclimate._encoders.states import FrozenStates
from acclimate._seeds import digest, hash_code
from acclimate._tasks import Task, build_task
from acclimate._tasks.base import unit_losses as unit_losses  # Methods written from the docs import it here.
from acclimate._tasks.batch import Batch, Chunk, Row, collate

FORMAT_2_FIELDS = (
    "layers",
    "prompt",
    "projection",
    "own_head",
    "whole_sentences",
    "unit_length",
    "label_sets",
    "windows",
    "special_tokens",
)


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
    domains: int = 0  # That it was trained on, the target among them.
    layers: int | None = None  # How many of the encoder's layers are kept, if not all.
    prompt: str = ""  # Put before each text.
    projection: DenseShape = ()  # The encoder's own Dense layers, or those of its classifier before the last.
    own_head: DenseShape = ()  # A pretrained cross-encoder's or tagger's classifier, whose outputs are features.
    whole_sentences: bool = False  # Words are found by their offsets in a sentence's tokens, not tokenised one by one.
    unit_length: bool = False  # Each pooled text is scaled to length 1.
    windows: int | None = None  # The most that a long text is read in, if more than one.
    label_sets: bool = False  # A text may have several labels, so each output is a yes or no of its own.
    special_tokens: bool = False  # A "[SEP]" in a text is that token, since the network came trained so.

    def stored(self) -> dict[str, Any]:
        """Its fields, less the later ones that it does not use: what the first release could build keeps its form."""
        return {name: value for name, value in asdict(self).items() if value or name not in FORMAT_2_FIELDS}

    def build_task(self, name: str, labels: Sequence[str], tokenizer: Any) -> Task:
        return build_task(
            name,
            labels,
            tokenizer,
            self.max_length,
            self.architecture,
            prompt=self.prompt,
            whole_sentences=self.whole_sentences,
            windows=self.windows or 1,
            label_sets=self.label_sets,
            special_tokens=self.special_tokens,
        )


class Network(ABC, nn.Module):
    """A subclass is built from (encoder, shape, task), and sets `encoder` and `head`."""

    encoder: nn.Module
    head: nn.Sequential
    epoch_factor = 1  # Multiplies the usual passes over the data: what starts from nothing needs more.
    packs = False  # Only attention sees the padding.
    unit_losses = staticmethod(unit_losses)  # `build_network` sets the task's own.
    states: FrozenStates | None = None  # Kept while a frozen network is being fitted.
    processes = ONE_PROCESS  # That train it together.

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        # How it is being trained. None of this is saved.
        self.uses_dropout = False
        self.uses_bfloat16 = False

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    @property
    def feature_count(self) -> int:
        return self.head[0].get_parameter("weight").shape[1]

    @property
    def last_layer(self) -> nn.Linear:
        last = self.head[-1]
        assert isinstance(last, nn.Linear)
        return last

    @property
    def feature_blocks(self) -> list[tuple[int, float]]:
        """The width of each kind of input to the last layer, and the spread that it deserves beside the others."""
        return [(self.last_layer.in_features, 1.0)]

    @property
    def cost(self) -> int:
        """Of reading a token: the encoder's weights outside its embedding tables."""
        tables = (module.weight for module in self.encoder.modules() if isinstance(module, nn.Embedding))
        return sum(value.numel() for value in self.encoder.parameters()) - sum(table.numel() for table in tables)

    def collate(self, task: Task, rows: Sequence[Row], processes: ProcessGroup | None = None) -> Batch:
        return collate(rows, task.pad_id, self.device, processes or self.processes, cheap_padding=self.packs)

    def fork(self) -> Self:
        """A copy to train apart. It shares the frozen weights."""
        return copy.deepcopy(self, {id(value): value for value in self.parameters() if not value.requires_grad})

    def fingerprint(self) -> str:
        """A hash of its shape and of every weight. Checkpoints hold it, so what it covers must not change."""
        shape = {name: value for name, value in self.shape.stored().items() if name != "domains"}
        return digest(shape, hash_weights(self))

    def fingerprint_states(self) -> str:
        """A hash of all that decides its features, given the tokens."""
        frozen = [hash_weights(module) for module in self.children() if module is not self.head]
        return digest(hash_code(), self.device.type, replace(self.shape, domains=0).stored(), frozen)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and self.uses_dropout)
        return self

    @torch.no_grad()
    def start_at_prior(self, tag_counts: Tensor) -> None:
        """Predict the training shares at first, so that no steps go to learning that triggers are rare."""
        last = self.last_layer
        if len(self.head) == 1:
            last.weight.zero_()
        last.bias.copy_(((tag_counts + 1) / (tag_counts + 1).sum()).log())

    @torch.no_grad()
    def rescale(self, factor: float, offsets: Tensor) -> None:
        """From now on give `factor` times the logits, plus `offsets` [tags]."""
        self.last_layer.weight.mul_(factor)
        self.last_layer.bias.mul_(factor).add_(offsets.to(self.last_layer.bias))

    @abstractmethod
    def features(self, chunk: Chunk) -> Tensor:
        """What the head reads: [units, features]."""

    def read(self, chunk: Chunk) -> Tensor:
        """The chunk's features, with no pass through the encoder if it brings them."""
        return self.features(chunk) if chunk.states is None else chunk.states

    def logits(self, chunk: Chunk) -> Tensor:
        """[units, tags]"""
        return self.head(self.read(chunk))

    def losses(self, chunk: Chunk) -> Tensor:
        """[units]"""
        return self.unit_losses(self.logits(chunk), chunk.labels)
