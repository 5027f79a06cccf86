"""Teaching a trained network classes that it has not seen, without moving what it says of the others."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acclimate._encoders.logistic import Head, solve, standardise
from acclimate._inference.units import predict_logits, unit_features
from acclimate._methods.settings import Settings
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream
from acclimate._tasks.batch import Row, unit_tags
from acclimate._tasks.tags import log_loss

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


def _against_old(context: Context, logits: Tensor, tags: Tensor, scaled: Tensor) -> tuple[Head, Tensor]:
    """How the new logits differ from the mean of the old `logits`, whose tags count as one, and the loss."""
    new = torch.tensor(context.new_tags)
    offsets = functional.pad((logits.logsumexp(-1) - logits.mean(-1))[:, None], (0, len(new)))
    tags = (tags[:, None] == new).long() @ torch.arange(1, len(new) + 1)
    weight, bias = solve(scaled, offsets, tags, _OTHER_PENALTY if context.only_other_is_new else _PENALTY)
    loss = log_loss(offsets + functional.linear(scaled, weight, bias), tags, "mean")
    return (weight[1:] - weight[0], bias[1:] - bias[0]), loss


@torch.no_grad()
def fit_new_outputs(context: Context, shots: Sequence[Row]) -> Tensor:
    """Solve for the last layer's rows of the new tags, and leave every other weight. Returns the loss."""
    network, task, new, rows = context.network, context.task, list(context.new_tags), list(shots)
    if (
        task.exclusive and not context.only_other_is_new
    ):  # The shots miss old classes, whose texts a new one would take.
        source = context.rows.get("source", [])
        rows += [*_names(context), *source[:: 1 + len(source) // _SOURCE_ROWS]]
    features = network.head[:-1](unit_features(network, task, rows).to(network.device)).cpu()
    mean, factors = standardise(features, network.feature_blocks)
    last, scaled, tags = network.last_layer, (features - mean) * factors, unit_tags(rows)
    old = [tag for tag in range(task.tag_count) if tag not in new]
    weight, bias = last.weight.cpu()[old], last.bias.cpu()[old]
    if task.exclusive:
        head, loss = _against_old(context, functional.linear(features, weight, bias), tags, scaled)
    else:
        head = solve(scaled, torch.zeros(len(tags), len(new)), tags[:, new], _PENALTY)
        weight, bias, loss = 0 * weight, 0 * bias, log_loss(functional.linear(scaled, *head), tags[:, new], "mean")
    last.weight[new] = (weight.mean(0) + head[0] * factors).to(last.weight)
    last.bias[new] = (bias.mean() + head[1] - (head[0] * factors) @ mean).to(last.bias)
    return loss


class NewClassStage(Stage):
    def __init__(self, settings: Settings, context: Context) -> None:
        streams = {"shots": Stream(len(context.rows["shots"]))}
        super().__init__("new-classes", 1, streams, Settings(**settings.common()))

    def work(self, context: Context) -> float:
        return FORWARD_COST * super().work(context)

    def step(self, rows: Drawn, step: int) -> Numbers:
        return {"loss": fit_new_outputs(self.context, rows["shots"])}


def would_forget(context: Context) -> bool:
    """Whether the shots bring new classes and lack old ones, with no source to keep those in mind."""
    if not context.new_tags or "source" in context.rows:
        return False
    counts = context.task.count_tags(context.rows["shots"]).tolist()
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
