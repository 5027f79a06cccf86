"""A BERT-style block run on the real tokens alone, as [tokens, width]. Only attention sees rows and padding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._tasks.batch import View


class Block(NamedTuple):
    """The parts of a post-norm transformer block, which stay the encoder's own modules."""

    heads: int
    attention_dropout: float
    projections: tuple[nn.Module, nn.Module, nn.Module]  # Query, key and value.
    finish: Callable[[Tensor, Tensor], Tensor]  # From attention's output and the block's input to its output.


def _bert_block(layer: Any) -> Block:
    own = layer.attention.self
    return Block(
        own.num_attention_heads,
        own.dropout.p * own.training,
        (own.query, own.key, own.value),
        lambda mixed, states: layer.feed_forward_chunk(layer.attention.output(mixed, states)),
    )


def _distilbert_block(layer: Any) -> Block:
    own = layer.attention

    def finish(mixed: Tensor, states: Tensor) -> Tensor:
        states = layer.sa_layer_norm(own.out_lin(mixed) + states)
        return layer.output_layer_norm(layer.ffn.ff_chunk(states) + states)

    return Block(own.n_heads, own.dropout.p * own.training, (own.q_lin, own.k_lin, own.v_lin), finish)


LAYOUTS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _bert_block) | {
    "distilbert": _distilbert_block
}


class Packing:
    """Moves states between [rows, tokens, width] and the tokens at `places` in the flattened rows."""

    def __init__(self, view: View, places: Tensor) -> None:
        self.rows, self.length = view.ids.shape
        self.places = places
        self.whole = len(places) == self.rows * self.length
        self.owners = (self.rows, places // self.length)  # The count of rows, and each token's row.
        # The places left over get a copy of the first token, which is cheaper than zeros. Nothing reads them.
        counted = torch.arange(len(places), device=places.device)
        self._sources = places.new_zeros(self.rows * self.length).index_copy(0, places, counted)

    def pack(self, states: Tensor) -> Tensor:
        flat = states.reshape(self.rows * self.length, -1)
        return flat if self.whole else flat.index_select(0, self.places)

    def pad(self, states: Tensor) -> Tensor:
        return (states if self.whole else states.index_select(0, self._sources)).view(self.rows, self.length, -1)


def attend(block: Block, states: Tensor, view: View, packing: Packing) -> Tensor:
    """Self-attention's output [rows, tokens, heads, head width], from packed `states`."""
    query, key, value = (
        packing.pad(project(states)).unflatten(-1, (block.heads, -1)).transpose(1, 2) for project in block.projections
    )
    mask = None if packing.whole else view.mask.bool()[:, None, None]
    return functional.scaled_dot_product_attention(query, key, value, mask, block.attention_dropout).transpose(1, 2)
