"""How to read one input. What is left as None is detected."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from acclimate._data.values import parse_label
from acclimate._errors import InputError, listed
from acclimate._runtime.examples import TASKS

ColumnNames = dict[str, Any]  # As JSON: {"text": ["subject", "body"], "pair": None, "label": "topic"}.
_TASK_ALIASES = {"ner": "events", "spans": "events"}


@dataclass(frozen=True)
class ReadOptions:
    task: str | None = None
    format: str | None = None
    encoding: str | None = None
    text_column: str | int | Sequence[str | int] | None = None  # Several are joined.
    pair_column: str | int | None = None
    label_column: str | int | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    label_sets: bool | None = None  # Whether a text may have several labels, or none.
    remembered: Sequence[ColumnNames] = ()  # The columns that a model was fitted on, the likeliest first.

    def __post_init__(self) -> None:
        if isinstance(self.task, str):
            object.__setattr__(self, "task", _TASK_ALIASES.get(self.task, self.task))
        if self.task is not None and self.task not in TASKS:
            raise InputError(f"Unknown task {self.task!r}. The tasks are {listed(TASKS)}; ner and spans mean events.")
        if not isinstance(self.label_sets, bool | None):
            raise InputError(f"The reading option label_sets is True, False or None, not {self.label_sets!r}.")

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        names = [item.name for item in fields(cls) if item.name != "remembered"]
        if unknown := [name for name in given or {} if name not in names]:
            raise InputError(f"Unknown reading option {listed(unknown)}. The options are {listed(names)}.")
        return cls(**given or {})

    @property
    def renames(self) -> dict[str, str]:
        """The label map, spelt as a file's labels are read. An empty name drops the label."""
        flag = "--label-map"
        return {parse_label(old, flag) or "": parse_label(new, flag) or "" for old, new in self.label_map.items()}

    def for_model(self, task: str) -> Self:
        if self.task not in (None, task):
            raise InputError(f"This model was fitted for the task {task!r}, not {self.task!r}.")
        return replace(self, task=task)


@dataclass(frozen=True)
class Request(ReadOptions):
    """The user's options, with what the command that reads needs."""

    labels: bool = True  # Without it, label fields are not even parsed.
    documents: bool = False  # A text file is wanted whole, not by lines or sentences.
    known_labels: Collection[str] = ()  # The model's, or those of the inputs read before.

    @property
    def text_columns(self) -> list[str | int]:
        chosen = self.text_column
        if isinstance(chosen, Sequence) and not isinstance(chosen, str):
            return list(chosen)
        return [] if chosen is None else [chosen]

    @property
    def choices(self) -> list[str | int]:
        """Every column that the user named."""
        return [choice for choice in (*self.text_columns, self.pair_column, self.label_column) if choice is not None]
