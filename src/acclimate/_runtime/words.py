"""Words, their BIO tags, and windows over them. Tag 0 is O; type k has B = 2k + 1 and I = 2k + 2."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from .examples import Example, Trigger

OUTSIDE = 0
# Scripts written without spaces give one word for each character, so that a span can start anywhere.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\S\p{{M}}*", regex.VERSION1)
# \X keeps a decomposed Korean syllable whole.
_FINE_WORD = regex.compile(
    rf"(?=\p{{Hangul}})\X|[[\p{{L}}\p{{M}}]--[{_UNSPACED}\p{{Hangul}}]]+|\p{{N}}[\p{{N}}\p{{M}}]*|\S\p{{M}}*",
    regex.VERSION1,
)
_MIN_SHARE = 0.01  # Of a type's spans. Fewer are likely slips in the labels.

Span = tuple[int, int]


def split_words(text: str, *, fine: bool = False) -> list[Span]:
    """Runs of letters and digits, and every other visible character alone. No tokenizer is involved.

    `fine` words also end where a number meets letters, as in "20mg", and after each Korean syllable.
    """
    return [match.span() for match in (_FINE_WORD if fine else _WORD).finditer(text)]


def needs_fine_words(examples: Iterable[Example]) -> bool:
    """Whether some type's spans do. Otherwise they do harm: each piece of a link may be taken for a name."""
    totals, needy = Counter[str](), Counter[str]()
    for text, spans in ((example.text, example.events) for example in examples if example.events):
        usual, fine = ({edge for word in split_words(text, fine=way) for edge in word} for way in (False, True))
        totals.update(span.type for span in spans)
        needy.update(kind for start, end, kind in spans if {start, end} <= fine and not {start, end} <= usual)
    return any(count >= _MIN_SHARE * totals[kind] for kind, count in needy.items())


def tag_words(words: Sequence[Span], triggers: Sequence[Trigger], types: Sequence[str]) -> tuple[list[int], int]:
    """Each word's tag, and the count of spans that tags cannot express: inside a word, or overlapping."""
    starts = {start: index for index, (start, _) in enumerate(words)}
    ends = {end: index for index, (_, end) in enumerate(words)}
    tags, unreachable = [OUTSIDE] * len(words), 0
    for trigger in triggers:
        first, last = starts.get(trigger.start), ends.get(trigger.end)
        if first is None or last is None or trigger.type not in types or any(tags[first : last + 1]):
            unreachable += 1
            continue
        begin = 2 * types.index(trigger.type) + 1
        tags[first : last + 1] = [begin] + [begin + 1] * (last - first)
    return tags, unreachable


def group_tags(tags: Sequence[int]) -> list[tuple[int, int, int]]:
    """Spans as (first word, last word, type). An I tag that continues nothing begins a span."""
    found: list[tuple[int, int, int]] = []
    for index, tag in enumerate(tags):
        if tag == OUTSIDE:
            continue
        kind, inside = divmod(tag - 1, 2)
        if inside and found and found[-1][1:] == (index - 1, kind):
            found[-1] = (found[-1][0], index, kind)
        else:
            found.append((index, index, kind))
    return found


class Window(NamedTuple):
    seen: range
    owned: range


def split_windows(sizes: Sequence[int], budget: int) -> Iterator[Window]:
    """Cover words of `sizes` tokens, each at most half the budget, with windows of at most `budget` tokens.

    Every word is owned by exactly one window, which also sees up to a quarter of the budget of context on each side.
    """
    margin = budget // 4

    def reach(start: int, step: int, room: int) -> tuple[int, int]:
        """How many words fit in `room` from `start` on, and the tokens they take."""
        count = used = 0
        while 0 <= (index := start + step * count) < len(sizes) and used + sizes[index] <= room:
            used += sizes[index]
            count += 1
        return count, used

    start = 0
    while start < len(sizes):
        before, used = reach(start - 1, -1, margin)
        seen, _ = reach(start, 1, budget - used)
        owned = seen if start + seen == len(sizes) else reach(start, 1, budget - used - margin)[0]
        yield Window(range(start - before, start + seen), range(start, start + owned))
        start += owned
