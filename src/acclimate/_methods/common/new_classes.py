"""Teaching a trained network classes that it has not seen, without moving what it says of the others."""

from collections.abc import Sequence
from itertools import compress

from torch import Tensor

from acclimate._encoders.batch import unit_tags
from acclimate._heads.logistic import logits_of
from acclimate._heads.new_classes import fit_new_outputs, useful_names
from acclimate._heads.tags import unit_losses
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream
from acclimate._runtime.encoder import Head
from acclimate._runtime.rows import Row

_SOURCE_ROWS = 256


def teach_new_classes(context: Context, head: Head, shots: Sequence[Row]) -> tuple[Head, Tensor]:
    """The head with its outputs for the new tags solved for, and its loss."""
    encoder, new, rows = context.encoder, context.new_tags, list(shots)
    only_other = new == (context.other_tag,)
    if context.task.exclusive and not only_other:  # The shots miss old classes, whose texts a new one would take.
        if names := context.rows.get("names"):
            rows += compress(names, useful_names(logits_of(head, encoder.states(names)), unit_tags(names), new))
        source = context.rows.get("source", [])
        rows += source[:: 1 + len(source) // _SOURCE_ROWS]
    states, tags = encoder.states(rows), unit_tags(rows)
    head = fit_new_outputs(head, states, tags, encoder.network.feature_blocks, new, only_other=only_other)
    return head, unit_losses(logits_of(head, states), tags).mean()


class NewClassStage(Stage):
    def __init__(self, settings: Settings, context: Context) -> None:
        streams = {"shots": Stream(len(context.rows["shots"]))}
        super().__init__("new-classes", 1, streams, Settings(**settings.common()))

    def work(self, context: Context) -> float:
        return FORWARD_COST * super().work(context)

    def step(self, rows: Drawn, step: int) -> Numbers:
        head, loss = teach_new_classes(self.context, self.context.encoder.head, rows["shots"])
        self.context.network.set_head(head)
        return {"loss": loss}


def would_forget(context: Context) -> bool:
    """Whether the shots bring new classes and lack old ones, with no source to keep those in mind."""
    if not context.new_tags or "source" in context.rows:
        return False
    counts = context.tagset.count_tags(context.tags("shots")).tolist()
    groups = context.task.tag_groups
    shown = {group for tag, group in enumerate(groups) if counts[tag] or tag == context.other_tag}
    return shown != set(groups)


def with_new_classes(stages: list[Stage], settings: Settings, context: Context) -> list[Stage]:
    """The new outputs are fitted before any stage reads the shots, whose large loss would else move everything."""
    if not context.new_tags:
        return stages
    at = next((at for at, stage in enumerate(stages) if "shots" in stage.roles), len(stages))
    if not (context.fitted or any(stage.steps for stage in stages[:at])):  # It has learned nothing to keep.
        return stages
    later = [] if would_forget(context) else stages[at:]
    return [*stages[:at], NewClassStage(settings, context), *later]


def rehearsal(context: Context, size: int) -> dict[str, Stream]:
    """Examples of the old classes to train on beside shots that bring new ones, so that they are not forgotten."""
    if context.new_tags and "source" in context.rows:
        return {"source": Stream(size, balanced=True)}
    return {}
