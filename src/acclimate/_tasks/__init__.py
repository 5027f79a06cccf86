"""A task turns examples into units, the things that have a label and a loss, and units back into predictions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from acclimate._tasks.base import Task
from acclimate._tasks.events import EventTask
from acclimate._tasks.texts import SequenceTask

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["Task", "build_task"]


def build_task(
    name: str, labels: Sequence[str], tokenizer: "PreTrainedTokenizerBase", max_length: int, architecture: str
) -> Task:
    if name == "events":
        return EventTask(labels, tokenizer, max_length)
    return SequenceTask(labels, tokenizer, max_length, pairs=name == "match", joined=architecture == "cross-encoder")
