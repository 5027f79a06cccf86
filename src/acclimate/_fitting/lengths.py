"""How many tokens the texts need, told before any tokenizer is loaded."""

from acclimate._data.inputs import Inputs
from acclimate._runtime.examples import Example
from acclimate._runtime.words import split_words
from acclimate._seeds import sample

_TOKENS_PER_WORD = 1.15  # Where each mark of punctuation counts as a word.
_FRAME = 4  # Special tokens and a prompt.
_LONGEST = 8192  # Tokens.
_CHARACTERS_PER_TOKEN = 16  # At most, in a text that is measured.
_MEASURED = 500  # Examples of each role.
_COVERED = 0.75  # Of each role's texts.


def estimate_tokens(example: Example) -> float:
    texts = (text[: _CHARACTERS_PER_TOKEN * _LONGEST] for text in (example.text, example.text_pair) if text)
    return _FRAME + _TOKENS_PER_WORD * sum(len(split_words(text)) for text in texts)


def choose_length(inputs: Inputs, least: int) -> int:
    """`least`, doubled until most texts of every role are read whole. An encoder may read fewer."""
    length = least
    for examples in inputs.examples.values():
        tokens = sorted(map(estimate_tokens, sample(examples, _MEASURED, "size")))
        while tokens and length < min(tokens[int(_COVERED * len(tokens))], _LONGEST):
            length *= 2
    return length
