"""A BERT-style block run on the real tokens alone, as [tokens, width]. Only attention sees rows and padding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import View
from acclimate._encoders.layers import gelu

_ROUND_TO = 32  # Tokens, in bfloat16 on a CPU.


class Block(NamedTuple):
    """The parts of a post-norm transformer block, which stay the encoder's own modules."""

    heads: int
    projections: tuple[nn.Linear, nn.Linear, nn.Linear]  # Query, key and value.
    mix: nn.Linear
    first_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    last_norm: nn.LayerNorm
    dropouts: tuple[float, ...]  # Of the attention weights, and after `mix` and `narrow`.


def _rates(*dropouts: nn.Dropout | None) -> tuple[float, ...]:
    return tuple(dropout.p if dropout and dropout.training else 0.0 for dropout in dropouts)


def _bert_block(layer: Any) -> Block:
    own, first, last = layer.attention.self, layer.attention.output, layer.output
    parts = (first.dense, first.LayerNorm, layer.intermediate.dense, last.dense, last.LayerNorm)
    dropouts = _rates(own.dropout, first.dropout, last.dropout)
    return Block(own.num_attention_heads, (own.query, own.key, own.value), *parts, dropouts)


def _distilbert_block(layer: Any) -> Block:
    own, ffn = layer.attention, layer.ffn
    parts = (own.out_lin, layer.sa_layer_norm, ffn.lin1, ffn.lin2, layer.output_layer_norm)
    return Block(own.n_heads, (own.q_lin, own.k_lin, own.v_lin), *parts, _rates(own.dropout, None, ffn.dropout))


LAYOUTS = dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _bert_block) | {
    "distilbert": _distilbert_block
}


def find_layout(config: Any) -> Callable[[Any], Block] | None:
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    return LAYOUTS.get(config.model_type) if activation == "gelu" else None


class Packing:
    """Moves states between [rows, tokens, width] and the tokens at `places` in the flattened rows."""

    def __init__(self, view: View, places: Tensor) -> None:
        self.rows, self.length = view.ids.shape
        # oneDNN caches a bfloat16 product for each shape, so spare tokens round the count up. Nothing reads them.
        spare = -len(places) % _ROUND_TO if places.is_cpu and torch.is_autocast_enabled("cpu") else 0
        self.places = functional.pad(places, (0, spare))
        self.whole = not spare and len(places) == self.rows * self.length
        self.owners = (self.rows, self.places // self.length)  # The count of rows, and each token's row.
        self.mask = None if self.whole else view.mask.bool()[:, None, None]
        # Padding positions get a copy of the first token, which is cheaper than zeros. Nothing reads them.
        counted = torch.arange(len(places), device=places.device)
        self._sources = places.new_zeros(self.rows * self.length).index_copy(0, places, counted)

    def pack(self, states: Tensor) -> Tensor:
        flat = states.reshape(self.rows * self.length, -1)
        return flat if self.whole else flat.index_select(0, self.places)

    def pad(self, states: Tensor) -> Tensor:
        return (states if self.whole else states.index_select(0, self._sources)).view(self.rows, self.length, -1)

    def by_head(self, states: Tensor, heads: int) -> Tensor:
        """[rows, heads, tokens, head width]"""
        return self.pad(states).unflatten(-1, (heads, -1)).transpose(1, 2)

    def take(self, states: Tensor, packing: "Packing") -> Tensor:
        """Select this packing's tokens from `states`, which are packed by `packing`."""
        return states if packing is self else self.pack(packing.pad(states))


class Trace(NamedTuple):
    """A block's output, with the inputs of its nonlinear parts."""

    attended: tuple[Tensor, ...]  # Query, key and value, by head.
    first_sum: Tensor
    wide: Tensor
    last_sum: Tensor
    output: Tensor


def run_block(
    block: Block, states: Tensor, given: Packing, wanted: Packing, announce: Callable[[Packing], None]
) -> Trace:
    """After attention it goes on with the `wanted` tokens alone. `announce` gets each packing before its use."""
    announce(given)
    query, key, value = (given.by_head(project(states), block.heads) for project in block.projections)
    mixed = functional.scaled_dot_product_attention(query, key, value, given.mask, block.dropouts[0]).transpose(1, 2)
    announce(wanted)
    first_sum = functional.dropout(block.mix(wanted.pack(mixed)), block.dropouts[1]) + wanted.take(states, given)
    states = block.first_norm(first_sum)
    wide = block.widen(states)
    last_sum = functional.dropout(block.narrow(gelu(wide)), block.dropouts[2]) + states
    return Trace((query, key, value), first_sum, wide, last_sum, block.last_norm(last_sum))
