"""Hiding a random share of the tokens of some rows."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._runtime.rows import Row, Tokens


def mask_rows(
    rows: Sequence[Row], tokenizer: TransformersTokenizer, share: float, generator: torch.Generator
) -> list[Row]:
    """Special tokens stay. Rows are masked before they are batched, so the masks do not depend on how that is done."""
    special, blank = set(tokenizer.pretrained.all_special_ids), tokenizer.mask_id

    def mask(view: Tokens) -> Tokens:
        draws = zip(view.ids, torch.rand(len(view.ids), generator=generator).tolist(), strict=True)
        return view._replace(ids=[blank if draw < share and token not in special else token for token, draw in draws])

    return [replace(row, views=tuple(map(mask, row.views))) for row in rows]
