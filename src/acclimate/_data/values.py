"""Turning one field of a record into a text, a label or triggers."""

import json
import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from acclimate._data.examples import Trigger
from acclimate._errors import InputError


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def parse_text(value: Any, place: str) -> str:
    if _is_missing(value):
        return ""
    if not isinstance(value, str | Real):
        raise InputError(f"{place}: expected a text, found {type(value).__name__}.")
    if re.search("[\ud800-\udfff]", str(value)):
        raise InputError(f"{place}: the text holds half of a surrogate pair, which is not a Unicode character.")
    return str(value)


def parse_id(value: Any) -> str | int | None:
    if _is_missing(value) or value == "":
        return None
    return int(value) if isinstance(value, Integral) else str(value)


def parse_label(value: Any, place: str) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if not (_is_missing(value) or isinstance(value, str | Real)):
        raise InputError(f"{place}: expected one label, found {type(value).__name__}.")
    label = re.sub(r"^(-?\d+)\.0+$", r"\1", parse_text(value, place).strip())
    return None if label in ("", "-") else label


def parse_events(value: Any, text: str, place: str) -> tuple[Trigger, ...] | None:
    """Triggers in text order, each span and type once. A table's cell holds them as JSON."""
    if _is_missing(value) or value == "":
        return None
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(f"{place}: 'events' is not valid JSON.") from None
    if not isinstance(value, list | tuple):
        raise InputError(f"{place}: 'events' must be a list, found {type(value).__name__}.")
    return tuple(sorted({_parse_trigger(event, text, place) for event in value}))


def _parse_trigger(event: Any, text: str, place: str) -> Trigger:
    if not isinstance(event, Mapping) or not {"start", "end", "type"} <= event.keys():
        raise InputError(f"{place}: an event needs 'start', 'end' and 'type', found {event!r}.")
    start, end, kind = event["start"], event["end"], parse_label(event["type"], place)
    whole = all(isinstance(offset, Integral) and not isinstance(offset, bool) for offset in (start, end))
    if not (whole and 0 <= start < end <= len(text)):
        raise InputError(
            f"{place}: the offsets {start!r} to {end!r} do not fit a text of {len(text)} characters. "
            "They count characters from 0, end exclusive."
        )
    if kind is None:
        raise InputError(f"{place}: the event at {start} to {end} has no type.")
    return Trigger(int(start), int(end), kind)
