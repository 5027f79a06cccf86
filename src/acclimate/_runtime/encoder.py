"""The encoder and the linear head, which are all that a member of a model is made of."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .examples import Example
from .preprocessing import InputSpec, Preprocessor, Tokenizer
from .rows import Row
from .tasks import Array, SpanTask, Task
from .text_rows import PairPreprocessor, TextPreprocessor
from .word_rows import WordPreprocessor


class Head(NamedTuple):
    weight: Array  # [tags, features]
    bias: Array  # [tags]

    def logits(self, states: Array) -> Array:
        return states @ self.weight.T + self.bias

    def shifted(self, offsets: ArrayLike) -> "Head":
        """With `offsets` [tags] added to its logits."""
        return Head(self.weight, self.bias + np.asarray(offsets, np.float32))

    def scaled(self, factor: float) -> "Head":
        return Head(self.weight * np.float32(factor), self.bias * np.float32(factor))


class States(NamedTuple):
    values: Array  # [units, features]
    rows: list[Row]  # That the examples were read as.


class Encoder(Protocol):
    @property
    def preprocessor(self) -> Preprocessor: ...

    def encode(self, examples: Sequence[Example], head: Head | None = None) -> States:
        """Each unit's state. With a `head`, its logits instead, so that the states need not all be in memory."""


def build_preprocessor(task: Task, tokenizer: Tokenizer, spec: InputSpec) -> Preprocessor:
    if isinstance(task, SpanTask):
        return WordPreprocessor(tokenizer, spec, task.words)
    return (PairPreprocessor if task.unit == "pair" else TextPreprocessor)(tokenizer, spec)
