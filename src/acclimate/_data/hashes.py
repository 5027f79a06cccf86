"""Hashes by which data and texts are known again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from acclimate._runtime.examples import Example
from acclimate._seeds import digest

_DIGITS = 10  # Among 100,000 fingerprints, one new text in ten million passes for a seen one.


def fingerprint(examples: Iterable[Example]) -> str:
    """A hash of the examples as they were read, whatever format they came in."""
    return digest([digest(example.to_json(), example.domain) for example in examples])


def text_hash(example: Example) -> str:
    """Enough to know a text again, without keeping it."""
    return digest(example.text.strip(), example.text_pair)[:16]


def loose_spelling(example: Example) -> tuple[str, ...]:
    """The same for texts that differ only in white space and letter case."""
    return tuple("".join(text.split()).casefold() for text in (example.text, example.text_pair or ""))


@dataclass(frozen=True)
class SeenTexts:
    """The texts whose labels a model has trained on: `example in seen`.

    The salt is the model's own, so no table of hashes and no unrelated model matches the fingerprints.
    """

    salt: str = ""
    fingerprints: frozenset[str] = frozenset()

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> Self:
        """Those of the model with this manifest."""
        stored = description.get("seen_texts") or cls().to_json()
        joined = stored["fingerprints"]
        return cls(stored["salt"], frozenset(joined[at : at + _DIGITS] for at in range(0, len(joined), _DIGITS)))

    def to_json(self) -> dict[str, str]:
        return {"salt": self.salt, "fingerprints": "".join(sorted(self.fingerprints))}

    def _salted(self, hashed: str) -> str:
        return digest(self.salt, hashed)[:_DIGITS]

    def __contains__(self, example: Any) -> bool:
        return self._salted(text_hash(example)) in self.fingerprints

    def with_hashes(self, hashes: Iterable[str]) -> Self:
        """With the texts that have these values of `text_hash` too."""
        return replace(self, fingerprints=self.fingerprints.union(map(self._salted, hashes)))
