"""Tags on tokens: BIO, BIOES, BILOU and BMES in their several spellings, or plain types."""

import re
from collections.abc import Collection, Sequence

from acclimate._data.formats.tokens import Mention

_USUAL = re.compile(r"(?P<role>[BIMESLU])-(?P<type>.+)")
_OTHER_SPELLINGS = (
    re.compile(r"(?P<role>[BIMESLU])_(?P<type>.+)"),
    re.compile(r"(?P<type>.+)[-_](?P<role>[BIMESLU])"),
    re.compile(r"(?P<role>[BIMESLU])(?P<type>)"),
)
_UNTYPED = "EVENT"


def _inside(tags: Collection[str], outside: Collection[str]) -> set[str]:
    return {part for tag in set(tags) for part in tag.split("|")} - {*outside, ""}


def _spelling(inside: Collection[str]) -> re.Pattern[str] | None:
    """The one that every tag follows, so that a plain type such as `E_mail` or `Type-B` is not cut up."""
    for pattern in (_USUAL, *_OTHER_SPELLINGS):
        found = [pattern.fullmatch(tag) for tag in inside]
        if all(found) and (pattern is _USUAL or any(match and match["role"] in "BI" for match in found)):
            return pattern
    return None


def mark_spans(tags: Collection[str]) -> bool:
    """Whether a column holds nothing but O and tags that say where a span begins, and some of both kinds or a B-."""
    inside = _inside(tags, ("O",))
    return _spelling(inside) is not None and ("O" in tags or any(tag.startswith("B-") for tag in inside))


class Tagging:
    """The way that one file spells its tags, told from all of them."""

    def __init__(self, tags: Collection[str], outside: Collection[str] = ("O",)) -> None:
        self._outside = {*outside, ""}
        self._pattern = _spelling(_inside(tags, outside)) or _USUAL

    def _parse(self, tag: str) -> tuple[str, str]:
        if match := self._pattern.fullmatch(tag):
            return match["role"], match["type"] or _UNTYPED
        return (tag, _UNTYPED) if tag in ("B", "I") else ("S", tag)

    def mentions(self, tags: Sequence[str]) -> list[Mention]:
        """An I that continues nothing begins a trigger, and so does every plain tag. A bar joins nested spans' tags."""
        found: list[Mention] = []
        unfinished: dict[str, list[int]] = {}  # By type: positions in `found`, the outermost last.
        for index, joined in enumerate(tags):
            continued: dict[str, list[int]] = {}
            for role, kind in (self._parse(tag) for tag in joined.split("|") if tag not in self._outside):
                if role in "IMEL" and unfinished.get(kind):
                    at = unfinished[kind].pop()
                    found[at] = found[at]._replace(end=index + 1)
                else:
                    at = len(found)
                    found.append(Mention(index, index + 1, kind))
                if role in "BIM":
                    continued.setdefault(kind, []).append(at)
            unfinished = {kind: positions[::-1] for kind, positions in continued.items()}
        return found
