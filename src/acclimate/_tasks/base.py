"""What every task offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from acclimate._data.examples import Example
from acclimate._tasks.batch import Row, to_device, unit_tags

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Task(ABC):
    """Three words: a *label* is the user's class or event type, a *tag* is one output of the head, and a *group* is
    a set of tags that count as one class. On events, B-Attack and I-Attack are one group, and "no trigger" another.
    """

    tag_groups: list[int]
    first_label_group: int  # Groups before this one stand for no label.
    usual_epochs: int  # Passes over a source of ordinary size.
    shot_epochs: int
    shot_rate_factor: float
    usual_drift: float  # How far a shift alone moves the predicted class shares from the source's.
    replay_share: float  # Of a self-training batch, drawn from the source.
    reversal_strength: float  # That suits a domain classifier on the final features.

    def __init__(self, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int) -> None:
        self.labels = list(labels)
        self.tokenizer = tokenizer
        self.max_length = max_length

    @property
    def tag_count(self) -> int:
        return len(self.tag_groups)

    @property
    def group_count(self) -> int:
        return self.first_label_group + len(self.labels)

    @property
    def logit_offset(self) -> tuple[float, ...]:
        """Added to the logits before decoding, where the likeliest tag is not the best choice for the task's score."""
        return (0.0,) * self.tag_count

    def groups(self, tags: Tensor) -> Tensor:
        return to_device(self.tag_groups, tags.device)[tags]

    def count_tags(self, rows: Sequence[Row]) -> Tensor:
        """Units by tag in labelled rows: [tags]."""
        return torch.bincount(unit_tags(rows), minlength=self.tag_count)

    def group_shares(self, rows: Sequence[Row]) -> Tensor:
        """The share [groups] of the units of labelled rows that is in each group."""
        counts = self.count_tags(rows).double()
        return torch.bincount(torch.tensor(self.tag_groups), counts / counts.sum())

    @property
    def pad_id(self) -> int:
        return int(self.tokenizer.pad_token_id or 0)

    @property
    def blank_id(self) -> int:
        """The token that stands for a hidden one."""
        tokenizer = self.tokenizer
        return int((tokenizer.unk_token_id if tokenizer.mask_token_id is None else tokenizer.mask_token_id) or 0)

    @abstractmethod
    def encode(self, examples: Sequence[Example]) -> list[Row]:
        """Rows in example order; an example's units keep their order across its rows."""

    @abstractmethod
    def decode(self, example: Example, probabilities: Tensor) -> dict[str, Any]:
        """The predicted fields of an example, from its units' probabilities [units, tags]."""

    def count_unreachable(self, examples: Sequence[Example]) -> int:
        """Labels that no sequence of tags can express."""
        return 0
