"""Self-training: learn the source model's surest predictions on the target again, from text with words hidden."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from acclimate._inference.units import predict_logits
from acclimate._methods.common.masking import mask_rows
from acclimate._methods.common.shares import offsets_toward, shares_to_aim_at, won_shares
from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient
from acclimate._tasks import Task
from acclimate._tasks.batch import NO_LABEL, Row

_USUAL_STEPS = 48
_LEAST_DOUBT = 0.05  # A word with this probability of being a trigger, and not predicted as one, is in doubt.
_MOST_SPARED = 0.3  # Of the words that are not predicted as triggers.
_CHECKED_ROWS = 256


@dataclass(frozen=True)
class SelfTrainSettings(Settings):
    keep_share: float = setting(0.6, "share of each predicted class that is kept, surest first", above=0, most=1)
    mask_share: float = setting(0.15, "share of the tokens that are hidden", least=0, most=0.9)


def keep_surest(logits: Tensor, share: float) -> Tensor:
    """Tags [units], with NO_LABEL for all but the surest `share` of each class: one threshold would starve a class."""
    sureness, tags = logits.log_softmax(-1).max(-1)
    kept = torch.full_like(tags, NO_LABEL)
    for tag in tags.unique().tolist():
        (peers,) = (tags == tag).nonzero(as_tuple=True)
        kept[peers[sureness[peers].topk(math.ceil(share * len(peers))).indices]] = tag
    return kept


def _odds_of_trigger(logits: Tensor, task: Task) -> Tensor:
    """[units]: by how much the likeliest trigger tag beats "no trigger" in decoding."""
    shifted = logits + torch.tensor(task.logit_offset)
    return shifted[:, 1:].max(-1).values - shifted[:, 0]


def measure_doubt(logits: Tensor, task: Task) -> float:
    """Words in doubt for each predicted trigger. Above 1, the model is likely to be missing the target's triggers."""
    found = _odds_of_trigger(logits, task) > 0
    doubted = ~found & (logits.softmax(-1)[:, 0] < 1 - _LEAST_DOUBT)
    return float(doubted.sum() / found.sum().clamp(min=1))


def keep_triggers(logits: Tensor, task: Task) -> Tensor:
    """Tags [units], with NO_LABEL for the words that only just miss being triggers, lest they be learned as none.

    The more doubt there is, the more of them there are: its square for each trigger.
    """
    tags = (logits + torch.tensor(task.logit_offset)).argmax(-1)
    found = int((tags > 0).sum())
    spared = min(round(found * measure_doubt(logits, task) ** 2), int(_MOST_SPARED * (len(tags) - found)))
    nearest = _odds_of_trigger(logits, task).masked_fill(tags > 0, -math.inf).topk(spared).indices
    return tags.index_fill(0, nearest, NO_LABEL)


def hold_triggers(logits: Tensor, task: Task, most: float) -> Tensor:
    """Offsets [tags] that keep the triggers to the share `most` of the words. All are 0 if they already are."""
    odds = _odds_of_trigger(logits, task).sort(descending=True).values
    offsets, allowed = torch.zeros(task.tag_count), math.ceil(most * len(odds))
    if allowed < len(odds):
        offsets[0] = odds[allowed].clamp(min=0)
    return offsets


class SelfTrainStage(Stage):
    settings: SelfTrainSettings

    @property
    def _pool_size(self) -> int:
        return self.steps * self.streams["target"].size

    def setup(self, context: Context) -> None:
        super().setup(context)
        task, pool = context.task, context.sample("target", self._pool_size)
        logits = predict_logits(context.network, task, pool)
        if (shares := shares_to_aim_at(context, won_shares(logits, task))) is not None:
            logits = logits + offsets_toward(context, logits, shares)
        tags = keep_triggers(logits, task) if task.first_label_group else keep_surest(logits, self.settings.keep_share)
        self._checked, self._most_triggers = pool[:_CHECKED_ROWS], None
        if task.first_label_group and not context.target_prior:
            # Learning from noise makes a model bolder. Its triggers may grow only as far as its doubt calls for.
            before = tags[: sum(len(row.labels) for row in self._checked)]
            self._most_triggers = float((before > 0).float().mean()) * max(1, measure_doubt(logits, task) ** 2)
        by_row = zip(pool, tags.split([len(row.labels) for row in pool]), strict=True)
        self._labelled = [replace(row, labels=tuple(own.tolist())) for row, own in by_row if (own != NO_LABEL).any()]

    def rows(self, role: str) -> list[Row]:
        return self._labelled if role == "target" else super().rows(role)

    def work(self, context: Context) -> float:
        return super().work(context) + FORWARD_COST * context.tokens("target", self._pool_size)

    def step(self, rows: Drawn, step: int) -> Numbers:
        network, task = self.context.network, self.context.task
        drawn = mask_rows(
            [row for some in rows.values() for row in some], task, self.settings.mask_share, self.generator
        )
        loss, gradient = mean_loss_gradient(network, self.context.collate(drawn))
        self.update(gradient, step)
        if step == self.steps - 1 and self._most_triggers:
            network.rescale(1, hold_triggers(predict_logits(network, task, self._checked), task, self._most_triggers))
        return {"loss": loss}


def _recipe(settings: SelfTrainSettings, context: Context) -> list[Stage]:
    replayed = int(context.task.replay_share * settings.batch_size) if "source" in context.rows else 0
    streams = {"target": Stream(settings.batch_size - replayed)} | ({"source": Stream(replayed)} if replayed else {})
    steps = settings.max_steps or settings.share_of(_USUAL_STEPS)
    return [*source_stages(settings, context), SelfTrainStage("self-train", steps, streams, settings)]


SELF_TRAIN = Method(
    summary="Train on the source, then on the model's own surest predictions for the target, with words hidden.",
    needs=("source", "target"),
    settings=SelfTrainSettings,
    recipe=_recipe,
    source_only_to_start=True,
    any_network=True,
    parallel=True,
)
