"""The part of a long text that a network will read, found without tokenising the rest."""

from collections.abc import Callable

_USUAL_CHARACTERS = 16  # For each token that is read. A text that is no longer than this is left whole.
_MOST_CHARACTERS = 4096  # For each token. It ends the search in a text that is one endless word, or blank.

Count = Callable[[str], int]  # The tokens of a text.


def clip(text: str, tokens: int, count: Count, *, from_end: bool = False) -> str:
    """A part that begins with the same `tokens` tokens as the text, and has more if the text has.

    It holds twice as many, so that a word which is cut in two lies far beyond those that are read.
    """
    size = _USUAL_CHARACTERS * tokens
    while size < len(text):
        part = text[-size:] if from_end else text[:size]
        if size >= _MOST_CHARACTERS * tokens or count(part) > 2 * tokens:
            return part
        size *= 4
    return text


def clip_pair(first: str, second: str, tokens: int, count: Count, *, from_end: bool = False) -> tuple[str, str]:
    """The longer text stays the longer, since the tokenizer gives that one the odd token."""
    shorter, longer = sorted((first, second), key=len)
    if len(longer) <= _USUAL_CHARACTERS * tokens:
        return first, second
    shorter = clip(shorter, tokens, count, from_end=from_end)
    longer = clip(longer, max(tokens, count(shorter)), count, from_end=from_end)
    return (shorter, longer) if len(first) <= len(second) else (longer, shorter)
