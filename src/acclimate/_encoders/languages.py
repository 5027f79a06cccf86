"""Whether an encoder knows the language of some text. A tokenizer keeps the common words of its languages whole."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# English text has 0.82 to 0.98 of its words whole under an English tokenizer, French 0.58, and German less.
_LEAST_WHOLE = 0.7
_FEWEST_WORDS = 50
_LONGEST_TEXT = 1000  # In characters.
_MULTILINGUAL_VOCABULARY = 100_000
_LEAST_SCRIPT_SHARE = 0.25  # An English vocabulary has a few foreign letters, which are whole words in Chinese.
_NOT_LANGUAGE = regex.compile(r"https?://\S+|www\.\S+|[@#]\w+")
_WORD = regex.compile(r"\p{Han}|[\p{L}\p{M}]+")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)


def whole_word_share(tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str]) -> float:
    """The share of the words that are one token, or 1 if there are too few to tell."""
    words = [word for text in texts for word in _WORD.findall(_NOT_LANGUAGE.sub(" ", text[:_LONGEST_TEXT]).lower())]
    if len(words) < _FEWEST_WORDS:
        return 1.0
    uses, unknown = Counter(words), [tokenizer.unk_token_id]
    pieces = tokenizer([f" {word}" for word in uses], add_special_tokens=False)["input_ids"]
    whole = [word for word, ids in zip(uses, pieces, strict=True) if len(ids) == 1 and ids != unknown]
    if sum(bool(_NOT_LATIN.search(token)) for token in tokenizer.get_vocab()) < _LEAST_SCRIPT_SHARE * len(tokenizer):
        whole = [word for word in whole if not _NOT_LATIN.search(word)]
    return sum(uses[word] for word in whole) / len(words)


def knows_language(tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str]) -> bool:
    """A vocabulary that is shared by many languages splits the words of each, so it is taken to know them all."""
    return len(tokenizer) >= _MULTILINGUAL_VOCABULARY or whole_word_share(tokenizer, texts) >= _LEAST_WHOLE
