"""Turning one field of a record into a text, a label or triggers."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from acclimate._data.files import SURROGATE
from acclimate._data.limits import LONGEST_TEXT, text_too_long
from acclimate._errors import InputError
from acclimate._runtime.examples import Trigger

_WITH_POINT = re.compile(r"(-?\d+)\.0+")
_WITH_EXPONENT = re.compile(r"-?[0-9](\.[0-9]{1,20})?[eE][+-][0-9]{1,2}")  # The sign tells 1e+03 from a code like 1E3.


def plain(value: Any) -> Any:
    """A value of numpy or pandas as Python's own, and every kind of missing value as None."""
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))
    return None if missing else value


def parse_text(value: Any, place: str) -> str:
    value = plain(value)
    if value is None:
        return ""
    if not isinstance(value, str | Real | Decimal | date | time):
        raise InputError(f"{place}: expected a text, found {type(value).__name__}. Choose another with --text-column.")
    text = str(value)
    if len(text) > LONGEST_TEXT:
        raise text_too_long(place)
    if not text.isascii() and SURROGATE.search(text):
        raise InputError(f"{place}: the text holds half of a surrogate pair, which is no character. Remove it.")
    return text


def parse_id(value: Any, place: str) -> str | int | None:
    value = plain(value)
    if value is None or value == "":
        return None
    # One missing id turns a frame's whole column into floats.
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole else parse_text(str(value), place)


def parse_label(value: Any, place: str) -> str | None:
    value = plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if not (value is None or isinstance(value, str | Real | Decimal)):
        raise InputError(f"{place}: expected a label, found {value!r:.60}. Give each row a class, or a list of them.")
    label = unicodedata.normalize("NFC", parse_text(value, place).strip())
    if _WITH_EXPONENT.fullmatch(label):
        label = str(float(label))
    if whole := _WITH_POINT.fullmatch(label):
        label = whole[1]
    return label or None


def parse_pick_weight(value: Any, place: str) -> float:
    text = parse_text(value, place).strip().replace(",", ".")  # A spreadsheet may have saved a decimal comma.
    try:
        weight = float(text or 1)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise InputError(f"{place}: pick_weight must be a number above 0, not {text[:40]!r}. Restore it, or clear it.")
    return weight


def parse_events(value: Any, text: str, place: str) -> tuple[Trigger, ...] | None:
    """Triggers in text order, each span and type once. A table's cell holds them as JSON."""
    value = plain(value)
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(f"{place}: 'events' is not valid JSON. Write [] for a text with no span.") from None
    if isinstance(value, Mapping) and value and all(isinstance(column, list) for column in value.values()):
        # `datasets` stores a sequence of dicts as a dict of lists.
        if len({len(column) for column in value.values()}) > 1:
            raise InputError(f"{place}: the lists in 'events' differ in length. Give each event all its fields.")
        value = [dict(zip(value, event, strict=True)) for event in zip(*value.values(), strict=True)]
    if not isinstance(value, list | tuple):
        raise InputError(f"{place}: 'events' must be a list, found {type(value).__name__}.")
    return tuple(sorted({_parse_event(event, text, place) for event in value}))


def _parse_event(event: Any, text: str, place: str) -> Trigger:
    if not isinstance(event, Mapping) or not {"start", "end", "type"} <= event.keys():
        raise InputError(f"{place}: an event needs 'start', 'end' and 'type', found {event!r:.200}.")
    return parse_trigger(event["start"], event["end"], event["type"], text, place)


def parse_trigger(start: Any, end: Any, kind: Any, text: str, place: str) -> Trigger:
    whole = all(isinstance(offset, Integral) and not isinstance(offset, bool) for offset in (start, end))
    if not (whole and 0 <= start < end <= len(text)):
        raise InputError(
            f"{place}: the offsets {start!r} to {end!r} do not fit a text of {len(text)} characters. "
            "They count characters from 0, end exclusive."
        )
    label = parse_label(kind, place)
    if label is None:
        raise InputError(f"{place}: the event at {start} to {end} has no type. Give it one.")
    if (words := text[start:end]).strip():  # A selection often takes in the space beside it.
        start, end = end - len(words.lstrip()), start + len(words.rstrip())
    return Trigger(int(start), int(end), label)


def offsets_differ(place: str, found: str, stated: str) -> InputError:
    return InputError(
        f"{place}: the offsets give {found[:60]!r}, but the annotation says {stated[:60]!r}. "
        "Correct the offsets, or restore the text that was annotated."
    )
