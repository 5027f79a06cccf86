"""BertMasker's network (Yuan et al. 2021): a text read once with its domain's words hidden, and once through them."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import Chunk, View
from acclimate._encoders.layers import HIDDEN, feed_forward
from acclimate._encoders.network import Shape
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._encoders.transformer import Pass, TransformerNetwork
from acclimate._runtime.tasks import Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_FIRST_ODDS = -2.5  # Few tokens are hidden at first.


class Paths(NamedTuple):
    shared: Tensor  # [rows, width]: the text with its masked tokens hidden
    private: Tensor  # [rows, width]: the text as the masked tokens see it
    clue: Tensor  # [rows, width]: the mean of the masked tokens' states
    domain_logits: Tensor  # [rows, domains]: how like each descriptor the text is
    masks: Tensor  # [rows, tokens]


def _mean_of(states: Tensor, masks: Tensor) -> Tensor:
    return (masks.unsqueeze(-1) * states).sum(1) / masks.sum(1, keepdim=True).clamp(min=1)


class MaskerNetwork(TransformerNetwork):
    special_ids: Tensor

    def __init__(self, encoder: "PreTrainedModel", shape: Shape, task: Task) -> None:
        super().__init__(encoder, shape, task)
        self.descriptors = nn.Parameter(0.1 * torch.randn(shape.domains, self.width))
        self.scorer = feed_forward([2 * self.width, HIDDEN[0], 1])
        nn.init.constant_(self.scorer[-1].get_parameter("bias"), _FIRST_ODDS)

    def use_tokenizer(self, tokenizer: TransformersTokenizer) -> None:
        super().use_tokenizer(tokenizer)
        self.register_buffer("special_ids", torch.tensor(tokenizer.pretrained.all_special_ids), persistent=False)
        self._blank_id = tokenizer.mask_id

    def _count_features(self) -> int:
        return 2 * self.width

    def draw_masks(self, scores: Tensor, view: View) -> Tensor:
        """0 or 1 for each token [rows, tokens]: in training a straight-through Gumbel draw, and else the likeliest
        tokens, as many as a draw would hide on average.
        """
        allowed = view.mask.bool() & ~torch.isin(view.ids, self.special_ids)
        if self.training:
            odds = torch.stack([scores, torch.zeros_like(scores)], -1)
            return functional.gumbel_softmax(odds, hard=True)[..., 0] * allowed
        chances = scores.sigmoid() * allowed
        ranks = chances.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        return (ranks < chances.sum(1, keepdim=True).round()).to(scores)

    def paths(self, chunk: Chunk) -> Paths:
        (view,) = chunk.views
        states = self.tokens(view)
        whole = chunk.pool(states, view, self.shape.pooling)
        # A new text's domain is unknown, so the domains' descriptors are averaged by their similarity to it.
        domain_logits = whole.detach() @ self.descriptors.T
        descriptor = (domain_logits.softmax(-1) @ self.descriptors).unsqueeze(1).expand_as(states)
        masks = self.draw_masks(self.scorer(torch.cat([states, descriptor], -1)).squeeze(-1), view)
        embed = self.encoder.get_input_embeddings()
        vectors = torch.lerp(embed(view.ids), embed(torch.full_like(view.ids, self._blank_id)), masks.unsqueeze(-1))
        shared = chunk.pool(self.tokens(view, Pass(vectors=vectors)), view, self.shape.pooling)
        # The query's masks are detached, or the class loss would learn to mask class words instead of domain words.
        clue, query = _mean_of(states, masks), _mean_of(states, masks.detach())
        likeness = (states @ query.unsqueeze(-1)).squeeze(-1) / self.width**0.5
        attention = likeness.masked_fill(view.mask == 0, -torch.inf).softmax(-1)
        return Paths(shared, (attention.unsqueeze(-1) * states).sum(1), clue, domain_logits, masks)

    def features(self, chunk: Chunk, adapters: nn.ModuleList | None = None) -> Tensor:
        return torch.cat(self.paths(chunk)[:2], -1)
