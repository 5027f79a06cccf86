"""Self-training: learn the source model's surest predictions on the target again, from text with words hidden."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from acclimate._methods.masking import mask_batch
from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.shares import offsets_toward, shares_to_aim_at, won_shares
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient
from acclimate._models.inference import predict_logits
from acclimate._tasks import Task
from acclimate._tasks.batch import NO_LABEL, Row

_USUAL_STEPS = 48
_LEAST_DOUBT = 0.05  # A word with this probability of being a trigger, and not predicted as one, is in doubt.
_TELLING_DOUBT = 0.6  # Words in doubt for each predicted trigger.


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


def keep_triggers(logits: Tensor, task: Task) -> Tensor:
    """Tags [units] for every word, less those in doubt if there are many.

    A model that is often in doubt is missing the target's triggers, and must not be taught that they are none.
    One that seldom is would only gain false ones.
    """
    tags = (logits + torch.tensor(task.logit_offset)).argmax(-1)
    doubted = (tags == 0) & (logits.softmax(-1)[:, 0] < 1 - _LEAST_DOUBT)
    return tags.masked_fill(doubted, NO_LABEL) if doubted.sum() > _TELLING_DOUBT * (tags > 0).sum() else tags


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
        by_row = zip(pool, tags.split([len(row.labels) for row in pool]), strict=True)
        self._labelled = [replace(row, labels=tuple(own.tolist())) for row, own in by_row if (own != NO_LABEL).any()]

    def rows(self, role: str) -> list[Row]:
        return self._labelled if role == "target" else super().rows(role)

    def work(self, context: Context) -> float:
        return super().work(context) + FORWARD_COST * context.tokens("target", self._pool_size)

    def step(self, rows: Drawn, step: int) -> Numbers:
        if not (drawn := [row for some in rows.values() for row in some]):
            return {"loss": 0.0}  # Every word of the target is in doubt.
        batch = mask_batch(self.context.collate(drawn), self.context.task, self.settings.mask_share)
        loss, gradient = mean_loss_gradient(self.context.network, batch)
        self.update(gradient, step)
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
)
