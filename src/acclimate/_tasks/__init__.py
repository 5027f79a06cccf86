"""A task turns examples into units, the things that have a label and a loss, and units back into predictions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from acclimate._tasks.base import Task
from acclimate._tasks.events import EventTask
from acclimate._tasks.label_sets import LabelSetTask, PairLabelSetTask
from acclimate._tasks.texts import PairTask, TextTask

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["TASKS", "Task", "build_task", "task_type"]

TASKS: dict[str, type[Task]] = {"classify": TextTask, "match": PairTask, "events": EventTask}
_WITH_LABEL_SETS: dict[str, type[Task]] = {"classify": LabelSetTask, "match": PairLabelSetTask}


def task_type(name: str, *, label_sets: bool) -> type[Task]:
    return (_WITH_LABEL_SETS if label_sets else TASKS)[name]


def build_task(
    name: str,
    labels: Sequence[str],
    tokenizer: "PreTrainedTokenizerBase",
    max_length: int,
    architecture: str,
    *,
    prompt: str = "",
    whole_sentences: bool = False,
    label_sets: bool = False,
    windows: int = 1,
    special_tokens: bool = False,
) -> Task:
    task = task_type(name, label_sets=label_sets)(labels, tokenizer, max_length, architecture)
    task.whole_sentences, task.windows, task.special_tokens = whole_sentences, windows, special_tokens
    if prompt:
        task.set_prompt(prompt)
    return task
