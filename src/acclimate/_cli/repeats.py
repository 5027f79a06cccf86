"""Flags that are given more than once, where only one value can hold."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from typer.core import TyperCommand, TyperOption

from acclimate._errors import warn

_Value = TypeVar("_Value")


def warn_if_repeated(flag: str, times: int, last: object, key: str = "") -> None:
    if times > 1:
        scope = f" for {key!r}" if key else ""
        warn(f"{flag} was given {times} times{scope}. The last value won: {last!r}.")


def last_values(flag: str, pairs: Sequence[tuple[str, _Value]]) -> dict[str, _Value]:
    """For a flag that repeats, but holds one value for each key."""
    last = dict(pairs)
    for key, times in Counter(key for key, _ in pairs).items():
        warn_if_repeated(flag, times, last[key], key)
    return last


class Command(TyperCommand):
    """Warns of an option that takes one value and got several. The parser alone keeps the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser uses up its list. `order` has a parameter once for each time that it was given.
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(order).items():
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                warn_if_repeated(option.opts[0], times, values[str(option.name)])
        return super().parse_args(ctx, args)
