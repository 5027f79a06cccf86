"""Teaching a trained network classes that it has not seen, without moving what it says of the others."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._inference.units import predict_logits, unit_features
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream
from acclimate._models.logistic import solve, standardise
from acclimate._tasks.batch import Row, unit_tags

_PENALTY = 0.1
_OTHER_PENALTY = 1.0  # Texts that fit no class have little in common, so their output stays near a threshold.
_SOURCE_ROWS = 256
_LEAST_RECOGNISED = 0.5


def useful_names(logits: Tensor, tags: Tensor, new_tags: Sequence[int]) -> Tensor:
    """Which of the classes' names [names] serve as examples: the new ones, and the old that a network gets right.

    None do unless it gets most of the old ones right, for then the names mean nothing to its encoder.
    """
    new = torch.tensor(new_tags)
    is_new, right = torch.isin(tags, new), logits.index_fill(1, new, -torch.inf).argmax(-1) == tags
    return (is_new | right) & (right.sum() > _LEAST_RECOGNISED * (~is_new).sum())


def _names(context: Context) -> list[Row]:
    if not (rows := context.rows.get("names")):
        return []
    kept = useful_names(predict_logits(context.network, context.task, rows), unit_tags(rows), context.new_tags)
    return [row for row, keep in zip(rows, kept.tolist(), strict=True) if keep]


@torch.no_grad()
def fit_new_outputs(context: Context, shots: Sequence[Row]) -> Tensor:
    """Solve for the last layer's rows of the new tags, and leave every other weight. Returns the loss."""
    network, new = context.network, torch.tensor(context.new_tags)
    rows, only_other = list(shots), context.new_tags == (context.other_tag,)
    if not only_other:  # The shots miss many old classes, whose texts a new one would take.
        source = context.rows.get("source", [])
        rows += [*_names(context), *source[:: 1 + len(source) // _SOURCE_ROWS]]
    features = network.head[:-1](unit_features(network, context.task, rows).to(network.device)).cpu()
    last, old = network.last_layer, ~torch.isin(torch.arange(context.task.tag_count), new)
    weight, bias = last.weight.cpu()[old], last.bias.cpu()[old]
    logits = functional.linear(features, weight, bias)
    # The old tags count as one, and each new logit is a change to the mean of theirs.
    offsets = functional.pad((logits.logsumexp(-1) - logits.mean(-1))[:, None], (0, len(new)))
    tags = (unit_tags(rows)[:, None] == new).long() @ torch.arange(1, len(new) + 1)
    mean, factors = standardise(features, network.feature_blocks)
    scaled = (features - mean) * factors
    head = solve(scaled, offsets, tags, _OTHER_PENALTY if only_other else _PENALTY)
    change, shift = (head[0][1:] - head[0][0]) * factors, head[1][1:] - head[1][0]
    last.weight[list(context.new_tags)] = (weight.mean(0) + change).to(last.weight)
    last.bias[list(context.new_tags)] = (bias.mean() + shift - change @ mean).to(last.bias)
    return functional.cross_entropy(offsets + functional.linear(scaled, *head), tags)


class NewClassStage(Stage):
    def __init__(self, settings: Settings, context: Context) -> None:
        streams = {"shots": Stream(len(context.rows["shots"]))}
        super().__init__("new-classes", 1, streams, Settings(**settings.common()))

    def work(self, context: Context) -> float:
        return FORWARD_COST * super().work(context)

    def step(self, rows: Drawn, step: int) -> Numbers:
        return {"loss": fit_new_outputs(self.context, rows["shots"])}


def with_new_classes(stages: list[Stage], settings: Settings, context: Context) -> list[Stage]:
    """The new outputs are fitted before any stage reads the shots, whose large loss would else move everything."""
    if not context.new_tags:
        return stages
    at = next((at for at, stage in enumerate(stages) if "shots" in stage.roles), len(stages))
    if not (context.fitted or any(stage.steps for stage in stages[:at])):  # It has learned nothing to keep.
        return stages
    return [*stages[:at], NewClassStage(settings, context), *stages[at:]]


def rehearsal(context: Context, size: int) -> dict[str, Stream]:
    """Examples of the old classes to train on beside shots that bring new ones, so that they are not forgotten."""
    if context.new_tags and "source" in context.rows:
        return {"source": Stream(size, balanced=True)}
    return {}
