"""From examples to rows of tokens: what that asks of a tokenizer, and what texts and words have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from .examples import Example
from .rows import Row

TEXTS_AT_ONCE = 1024
_LEAST_ROOM = 4  # Tokens that a prompt must leave for the text.


class Encoding(Protocol):
    """One text or pair, as the tokenizers library gives it."""

    ids: list[int]
    type_ids: list[int]
    special_tokens_mask: list[int]
    tokens: list[str]
    offsets: list[tuple[int, int]]


class Tokenizer(Protocol):
    pad_id: int
    unknown_id: int
    reserved_ids: set[int]  # Special tokens that no text may give. A Unigram model finds them even when told not to.
    has_types: bool  # The encoder takes token type ids.
    truncates_left: bool

    def encode(
        self, *columns: Sequence[str], max_length: int | None = None, framed: bool = True, special_tokens: bool = False
    ) -> list[Encoding]:
        """Texts, or pairs if there are two columns. `framed` adds the special tokens around each.

        With `special_tokens`, a "[SEP]" in a text is that token, and without it is text.
        """

    def token_id(self, spelling: str) -> int | None: ...


@dataclass(frozen=True, kw_only=True)
class InputSpec:
    """How a network's inputs are made."""

    max_length: int
    prompt: str = ""  # Put before each text.
    joins_pairs: bool = True  # A pair is one sequence, and not two.
    windows: int = 1  # The most that a long text is read in.
    whole_sentences: bool = False  # Words are found by their offsets in a sentence's tokens, not tokenised one by one.
    special_tokens: bool = False  # A "[SEP]" in a text is that token, since the network came trained so.
    pools_words: bool = False  # A word is read as the mean of its tokens, and not at the first.


class Preprocessor(ABC):
    def __init__(self, tokenizer: Tokenizer, spec: InputSpec) -> None:
        """Raises `ValueError` if the prompt leaves no room for a text."""
        self.tokenizer, self.spec = tokenizer, spec
        length = len(tokenizer.encode([spec.prompt], special_tokens=True)[0].ids)
        if spec.prompt and length + _LEAST_ROOM > spec.max_length:
            raise ValueError(
                f"The prompt {spec.prompt!r:.80} takes {length} of the {spec.max_length} tokens that max_length allows"
            )

    @property
    def limit(self) -> str:
        """Where a text is cut, in words."""
        length = f"max_length, {self.spec.max_length} tokens"
        return f"{self.spec.windows} windows of {length}" if self.spec.windows > 1 else length

    @abstractmethod
    def rows(self, examples: Sequence[Example]) -> list[Row]:
        """Unlabelled rows in example order. An example's units keep their order across its rows."""
