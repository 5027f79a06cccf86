"""Masked words on the target text, trained beside the task on the source (as in UDALM, Karouzos et al. 2021)."""

from dataclasses import dataclass

from acclimate._meta import gradient, trainable
from acclimate._methods.common.masking import mask_rows
from acclimate._methods.common.word_head import WordHead
from acclimate._methods.method import Method
from acclimate._methods.plain import recipe_with_target
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stateful, mean_loss_gradient


@dataclass(frozen=True)
class TargetMlmSettings(Settings):
    target_batch_size: int = setting(8, "target rows in a step", least=1)
    mask_share: float = setting(0.15, "share of the target's tokens that are hidden", above=0, most=0.9)
    word_weight: float = setting(0.3, "weight of the loss on hidden words", least=0)


class TargetMlmStage(Stage):
    settings: TargetMlmSettings

    def setup(self, context: Context) -> None:
        self.context = context
        self.words = WordHead(context).to(context.network.device)
        own = {f"words.head.{name}": value for name, value in trainable(self.words).items()}
        self._trained = trainable(context.network) | own
        self.optimiser = self.build_optimiser(self._trained)

    def stateful(self) -> dict[str, Stateful]:
        return {**super().stateful(), "words": self.words}

    def step(self, rows: Drawn, step: int) -> Numbers:
        context, target = self.context, rows["target"]
        source_loss, on_source = mean_loss_gradient(context.network, context.collate(rows["source"]))
        masked, batch = (
            mask_rows(target, context.encoder.tokenizer, self.settings.mask_share, self.generator),
            context.collate(target),
        )
        word_loss = self.words.mean_loss(context, target, masked, context.transformer.tokens)
        on_words = batch.add_up_each(gradient(self.settings.word_weight * word_loss, self._trained))
        self.update({name: value + on_source.get(name, 0) for name, value in on_words.items()}, step)
        word_loss = batch.add_up(word_loss.detach())
        loss = source_loss + self.settings.word_weight * word_loss
        return {"loss": loss, "source_loss": source_loss, "word_loss": word_loss}


TARGET_MLM = Method(
    summary="Learn to fill in hidden words of the target text while training on the source.",
    needs=("source", "target"),
    settings=TargetMlmSettings,
    recipe=recipe_with_target(TargetMlmStage, "target-mlm"),
    parallel=True,
    label_sets=True,
)
