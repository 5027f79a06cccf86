"""Stable hashes, and seeds derived from them."""

import hashlib
import json
import random
from collections.abc import Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def digest(*parts: object) -> str:
    """SHA-256 of JSON-serialisable values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)


def sample(items: Sequence[_Item], most: int, *parts: object) -> list[_Item]:
    """At most `most` of the items, the same ones for the same `parts`."""
    return random.Random(derive_seed(*parts)).sample(items, min(most, len(items)))
