"""Masked words on the target text, trained beside the task on the source (as in UDALM, Karouzos et al. 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._meta import gradient, trainable
from acclimate._methods.masking import mask_view
from acclimate._methods.method import Method
from acclimate._methods.plain import plan_source
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stateful, Stream, mean_loss_gradient
from acclimate._tasks.batch import Batch


@dataclass(frozen=True)
class TargetMlmSettings(Settings):
    target_batch_size: int = setting(8, "target rows in a step", least=1)
    mask_share: float = setting(0.15, "share of the target's tokens that are hidden", above=0, most=0.9)
    word_weight: float = setting(0.3, "weight of the loss on hidden words", least=0)


class WordHead(nn.Module):
    """Scores the target's own tokens against their input embeddings. Many encoders come without such a head."""

    vocabulary: Tensor
    embeddings: Tensor

    def __init__(self, width: int, embeddings: Tensor, ids: Tensor) -> None:
        super().__init__()
        vocabulary, counts = ids.unique(return_counts=True)
        self.register_buffer("vocabulary", vocabulary, persistent=False)
        self.register_buffer("embeddings", functional.normalize(embeddings[vocabulary]), persistent=False)
        self.project = nn.Linear(width, embeddings.shape[1])
        self.bias = nn.Parameter((counts / counts.sum()).log())

    def forward(self, states: Tensor, ids: Tensor) -> Tensor:
        """The loss [tokens] of telling `ids` [tokens] from `states` [tokens, width]."""
        logits = functional.linear(self.project(states), self.embeddings, self.bias)
        return functional.cross_entropy(logits, torch.searchsorted(self.vocabulary, ids), reduction="none")


class TargetMlmStage(Stage):
    settings: TargetMlmSettings

    def setup(self, context: Context) -> None:
        self.context = context
        encoder = context.network.encoder
        ids = torch.tensor([token for row in context.rows["target"] for view in row.views for token in view.ids])
        embeddings = encoder.get_input_embeddings().get_parameter("weight").detach().cpu()
        self.words = WordHead(encoder.config.hidden_size, embeddings, ids).to(context.network.device)
        own = {f"words.head.{name}": value for name, value in trainable(self.words).items()}
        self._trained = trainable(context.network) | own
        self.optimiser = self.build_optimiser(self._trained)

    def stateful(self) -> dict[str, Stateful]:
        return {**super().stateful(), "words": self.words}

    def word_loss(self, batch: Batch) -> Tensor:
        losses = []
        for view in (view for chunk in batch.chunks for view in chunk.views):
            masked, hidden = mask_view(view, self.context.task, self.settings.mask_share)
            losses.append(self.words(self.context.network.tokens(masked)[hidden], view.ids[hidden]))
        return torch.cat(losses).sum() / max(1, sum(map(len, losses)))

    def step(self, rows: Drawn, step: int) -> Numbers:
        source_loss, on_source = mean_loss_gradient(self.context.network, self.context.collate(rows["source"]))
        word_loss = self.word_loss(self.context.collate(rows["target"]))
        on_words = gradient(self.settings.word_weight * word_loss, self._trained)
        self.update({name: value + on_source.get(name, 0) for name, value in on_words.items()}, step)
        word_loss = word_loss.detach()
        loss = source_loss + self.settings.word_weight * word_loss
        return {"loss": loss, "source_loss": source_loss, "word_loss": word_loss}


def _recipe(settings: TargetMlmSettings, context: Context) -> list[Stage]:
    warmup, steps, source = plan_source(settings, context)
    streams = {"source": source, "target": Stream(settings.target_batch_size)}
    return [warmup, TargetMlmStage("target-mlm", steps, streams, settings)]


TARGET_MLM = Method(
    summary="Learn to fill in hidden words of the target text while training on the source.",
    needs=("source", "target"),
    settings=TargetMlmSettings,
    recipe=_recipe,
)
