"""What every network offers: a chunk of rows in, logits for each unit out."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from acclimate._distributed import ONE_PROCESS, ProcessGroup
from acclimate._encoders.backbone import hash_weights
from acclimate._encoders.batch import Batch, Chunk, collate
from acclimate._encoders.dense import DenseShape
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._heads.tags import unit_losses
from acclimate._runtime.encoder import Head
from acclimate._runtime.preprocessing import InputSpec
from acclimate._runtime.rows import Row
from acclimate._seeds import digest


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
    pools_words: bool = False  # A word is the mean of its tokens' states and embeddings, not its first token's state.

    @property
    def came_fine_tuned(self) -> bool:
        """It is a user's own transformers model, or descends from one. Any that Acclimate builds has domains."""
        return not self.domains and (self.whole_sentences or self.special_tokens)

    @property
    def inputs(self) -> InputSpec:
        return InputSpec(
            max_length=self.max_length,
            prompt=self.prompt,
            joins_pairs=self.architecture == "cross-encoder",
            windows=self.windows or 1,
            whole_sentences=self.whole_sentences,
            special_tokens=self.special_tokens,
            pools_words=self.pools_words,
        )


class Network(ABC, nn.Module):
    """A subclass is built from (encoder, shape, task), and sets `encoder` and `head`."""

    encoder: nn.Module
    head: nn.Sequential
    epoch_factor = 1  # Multiplies the usual passes over the data: what starts from nothing needs more.
    packs = False  # Only attention sees the padding.
    pad_id = 0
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

    def use_tokenizer(self, tokenizer: TransformersTokenizer) -> None:
        """Take note of the token ids that have a role."""
        self.pad_id = tokenizer.pad_id

    def collate(self, rows: Sequence[Row], processes: ProcessGroup | None = None) -> Batch:
        return collate(rows, self.pad_id, self.device, processes or self.processes, cheap_padding=self.packs)

    def fork(self) -> Self:
        """A copy to train apart. It shares the frozen weights."""
        return copy.deepcopy(self, {id(value): value for value in self.parameters() if not value.requires_grad})

    def fingerprint(self) -> str:
        """A hash of its shape and of every weight."""
        return digest(asdict(replace(self.shape, domains=0)), hash_weights(self))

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
    def set_head(self, head: Head) -> None:
        """A step of training, which puts a head that was solved for into the last layer."""
        self.last_layer.load_state_dict({"weight": torch.tensor(head.weight), "bias": torch.tensor(head.bias)})

    @torch.no_grad()
    def shift(self, offsets: Tensor) -> None:
        """A step of training, which adds `offsets` [tags] to the logits."""
        self.last_layer.bias.add_(offsets.to(self.last_layer.bias))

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
        return unit_losses(self.logits(chunk), chunk.labels)
