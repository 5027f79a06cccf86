"""Examples from tokens, with triggers given by token positions."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from acclimate._data.values import offsets_differ, parse_text, parse_trigger
from acclimate._errors import InputError
from acclimate._runtime.examples import Trigger


class Mention(NamedTuple):
    """Positions in tokens, end exclusive, as a file gave them."""

    start: Any
    end: Any
    type: Any
    text: Any = None


def check_spelling(found: str, stated: Any, place: str) -> None:
    """Tokenizers add spaces, and widen or narrow a trigger to a token, so one spelling need only hold the other."""
    if isinstance(stated, str):
        first, second = (re.sub(r"\W", "", text).casefold() for text in (found, stated))
        if first != second and not (first and second and (first in second or second in first)):
            raise offsets_differ(place, found, stated)


def join_tokens(tokens: Any, mentions: Iterable[Mention] | None, place: str) -> tuple[str, tuple[Trigger, ...] | None]:
    """The tokens joined by single spaces, and the triggers in characters."""
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise InputError(f"{place}: the tokens must be a list of strings, found {tokens!r:.80}.")
    text = parse_text(" ".join(tokens), place)
    if mentions is None:
        return text, None
    starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))
    triggers = set()
    for start, end, kind, stated in mentions:
        if not (type(start) is type(end) is int and 0 <= start < end <= len(tokens)):
            raise InputError(
                f"{place}: a span at the tokens {start!r} to {end!r} does not fit a sentence of {len(tokens)}. "
                "Correct its position."
            )
        trigger = parse_trigger(starts[start], starts[end] - 1, kind, text, place)
        check_spelling(text[trigger.start : trigger.end], stated, place)
        triggers.add(trigger)
    return text, tuple(sorted(triggers))
