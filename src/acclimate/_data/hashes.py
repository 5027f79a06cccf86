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


def loose_spelling(example: Example) -> tuple[str, ...]:
    """The same for texts that differ only in white space and letter case."""
    return tuple("".join(text.split()).casefold() for text in (example.text, example.text_pair or ""))
