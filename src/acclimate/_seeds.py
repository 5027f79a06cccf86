"""Stable hashes, and seeds derived from them."""

import hashlib
import json


def digest(*parts: object) -> str:
    """SHA-256 of JSON-serialisable values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)
