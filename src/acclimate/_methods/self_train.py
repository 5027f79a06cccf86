"""Self-training: learn the source model's surest predictions on the target again, from text with words hidden."""

from dataclasses import dataclass, replace

import torch

from acclimate._heads.shares import offsets_for_prior
from acclimate._heads.tags import as_tags, is_labelled
from acclimate._methods.common.masking import mask_rows
from acclimate._methods.common.shares import hold_shares, likely_shares, offsets_to_shares
from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import FORWARD_COST, Context, Drawn, Numbers, Stage, Stream, mean_loss_gradient
from acclimate._runtime.rows import Row

_USUAL_STEPS = 48
_CHECKED_ROWS = 256


@dataclass(frozen=True)
class SelfTrainSettings(Settings):
    keep_share: float = setting(0.6, "share of each predicted class that is kept, surest first", above=0, most=1)
    mask_share: float = setting(0.15, "share of the tokens that are hidden", least=0, most=0.9)


class SelfTrainStage(Stage):
    settings: SelfTrainSettings

    @property
    def holds_shares(self) -> bool:
        return True

    @property
    def _pool_size(self) -> int:
        return self.steps * self.streams["target"].size

    def setup(self, context: Context) -> None:
        super().setup(context)
        tagset, pool = context.tagset, context.sample("target", self._pool_size)
        logits, self._checked, self._shares = context.encoder.logits(pool), pool[:_CHECKED_ROWS], None
        if context.target_prior:
            logits = logits + offsets_for_prior(logits, tagset.membership, torch.tensor(context.target_prior))
        elif context.task.exclusive:
            checked = logits[: sum(len(row.labels) for row in self._checked)]
            self._shares = likely_shares(context, checked)
            logits = logits + offsets_to_shares(context, checked, self._shares)
        tags = tagset.pseudo_labels(logits, self.settings.keep_share)
        by_row = zip(pool, tags.split([len(row.labels) for row in pool]), strict=True)
        self._labelled = [replace(row, labels=as_tags(own)) for row, own in by_row if is_labelled(own).any()]

    def rows(self, role: str) -> list[Row]:
        return self._labelled if role == "target" else super().rows(role)

    def work(self, context: Context) -> float:
        return super().work(context) + FORWARD_COST * context.tokens("target", self._pool_size)

    def step(self, rows: Drawn, step: int) -> Numbers:
        network, encoder = self.context.network, self.context.encoder
        drawn = mask_rows(
            [row for some in rows.values() for row in some], encoder.tokenizer, self.settings.mask_share, self.generator
        )
        loss, gradient = mean_loss_gradient(network, self.context.collate(drawn))
        self.update(gradient, step)
        if step == self.steps - 1 and self._shares is not None:
            hold_shares(self.context, self._checked, self._shares)
        return {"loss": loss}


def _recipe(settings: SelfTrainSettings, context: Context) -> list[Stage]:
    replayed = int(context.defaults.replay_share * settings.batch_size) if "source" in context.rows else 0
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
    label_sets=True,
)
