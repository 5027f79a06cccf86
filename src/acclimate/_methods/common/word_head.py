"""Telling hidden tokens from their states."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import View
from acclimate._methods.stage import Context
from acclimate._runtime.rows import Row


class WordHead(nn.Module):
    """Scores the target's own tokens against their input embeddings. Many encoders come without such a head."""

    vocabulary: Tensor
    embeddings: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__()
        network = context.transformer
        ids = torch.tensor([token for row in context.rows["target"] for view in row.views for token in view.ids])
        embeddings = network.encoder.get_input_embeddings().get_parameter("weight").detach().cpu()
        vocabulary, counts = ids.unique(return_counts=True)
        self.register_buffer("vocabulary", vocabulary, persistent=False)
        self.register_buffer("embeddings", functional.normalize(embeddings[vocabulary]), persistent=False)
        self.project = nn.Linear(network.width, embeddings.shape[1])
        self.bias = nn.Parameter((counts / counts.sum()).log())

    def forward(self, states: Tensor, ids: Tensor) -> Tensor:
        """The loss [tokens] of telling `ids` [tokens] from `states` [tokens, width]."""
        logits = functional.linear(self.project(states), self.embeddings, self.bias)
        return functional.cross_entropy(logits, torch.searchsorted(self.vocabulary, ids), reduction="none")

    def mean_loss(
        self, context: Context, rows: list[Row], masked: Sequence[Row], encode: Callable[[View], Tensor]
    ) -> Tensor:
        """This process's part of the mean loss over the tokens of `rows` that are hidden in `masked`."""
        plain, hidden = context.collate(rows), context.collate(list(masked))
        losses = []
        for chunk, other in zip(plain.chunks, hidden.chunks, strict=True):
            for view, blanked in zip(chunk.views, other.views, strict=True):
                at = (view.ids != blanked.ids).nonzero(as_tuple=True)
                losses.append(self(encode(blanked)[at], view.ids[at]))
        found = torch.cat(losses)
        return found.sum() / plain.add_up(found.new_tensor(len(found))).clamp(min=1)
