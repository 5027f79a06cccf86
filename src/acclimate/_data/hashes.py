"""Hashes by which data and texts are known again."""

from collections.abc import Iterable

from acclimate._runtime.examples import Example
from acclimate._seeds import digest


def fingerprint(examples: Iterable[Example]) -> str:
    """A hash of the examples as they were read, whatever format they came in."""
    return digest([digest(example.to_json(), example.domain) for example in examples])


def text_hash(example: Example) -> str:
    """Enough to know a text again, without keeping it."""
    return digest(example.text.strip(), example.text_pair)[:16]
