"""What a task calls its outputs."""

from typing import NamedTuple


class Terms(NamedTuple):
    label: str = "class"
    labels: str = "classes"
    shares: str = "Class shares"
    background: tuple[str, ...] = ()  # The names of the groups that stand for no label.
    unreachable: str | None = None  # Labels that the model cannot express, where there can be any.


TERMS = {  # By the task's `field`.
    "label": Terms(),
    "labels": Terms("label", "labels", "Shares of the texts that have each label", ("no label",)),
    "events": Terms("type", "types", "Shares of the types among spans", ("no span",), "unreachable spans"),
}
