"""The names of a transformers tagger's outputs, read as its `pipeline` reads them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acclimate._runtime.words import OUTSIDE

_BEGINNINGS = ("B-", "S-", "U-")
_ENDINGS = ("E-", "L-")
_UNMARKED_BEGINNING = 0.25  # Of a tag that both begins and continues spans. Under a half, so that a run stays one span.


def type_of(name: str) -> str:
    return name.split("-", 1)[-1]


def span_types(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(type_of(name) for name in names if type_of(name) != "O"))


def bio_names(types: Sequence[str]) -> list[str]:
    """Of the tags of `words`, in order."""
    return ["O", *(f"{part}-{kind}" for kind in types for part in "BI")]


def marks_endings(names: Sequence[str]) -> bool:
    return any(name.startswith(_ENDINGS) for name in names)


def continues(name: str, before: str) -> bool:
    """Only B- and I- are prefixes to `pipeline`, so it ends a span before an E- or an L-."""
    kind, earlier = (item[2:] if item.startswith(("B-", "I-")) else item for item in (name, before))
    return kind == earlier and not name.startswith("B-")


def bio_shares(names: Sequence[str]) -> Tensor:
    """[BIO tags, names]: how each output's probability is divided among the tags of `words`."""
    types = span_types(names)
    begun = {type_of(name) for name in names if name.startswith(_BEGINNINGS)}
    shares = torch.zeros(2 * len(types) + 1, len(names))
    for at, name in enumerate(names):
        if (kind := type_of(name)) == "O":
            shares[OUTSIDE, at] = 1
            continue
        tag, begins = 2 * types.index(kind) + 1, name.startswith(_BEGINNINGS) if kind in begun else _UNMARKED_BEGINNING
        shares[tag, at], shares[tag + 1, at] = begins, 1 - begins
    return shares
