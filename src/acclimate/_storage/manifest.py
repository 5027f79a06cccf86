"""What the values in `acclimate.json` may be. A bad one would give a traceback, or scores that mean nothing."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from acclimate._encoders.architectures import ARCHITECTURES
from acclimate._encoders.batch import POOLINGS
from acclimate._encoders.dense import ALL_ACTIVATIONS
from acclimate._encoders.network import Shape
from acclimate._errors import listed
from acclimate._runtime.examples import TASKS, UNITS

MANIFEST = "acclimate.json"
_LARGEST = 1e30  # Sums and shares of such numbers still fit in float32.
_WIDEST = 2**20  # A network is built before its weights are compared with it.


class _Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]


def _of_type(expected: str, *types: type) -> _Rule:
    return _Rule(expected, lambda value: type(value) in types)


def _one_of(choices: Collection[str]) -> _Rule:
    return _Rule(f"one of {listed(choices)}", lambda value: isinstance(value, str) and value in choices)


def _number(least: float) -> _Rule:
    return _Rule(
        f"a number from {least:g} to {_LARGEST:g}",
        lambda value: type(value) in (int, float) and least <= value <= _LARGEST,
    )


def _whole(least: int) -> _Rule:
    return _Rule(f"a whole number of at least {least}", lambda value: type(value) is int and value >= least)


def _width(least: int) -> _Rule:
    return _Rule(
        f"a whole number from {least} to {_WIDEST:,}", lambda value: type(value) is int and least <= value <= _WIDEST
    )


def _list_of(item: _Rule) -> _Rule:
    return _Rule(
        f"a list with each item {item.expected}", lambda value: type(value) is list and all(map(item.holds, value))
    )


_TEXT, _OBJECT, _BOOLEAN = _of_type("a string", str), _of_type("an object", dict), _of_type("true or false", bool)
_DENSE = _Rule(
    f"a width and one of {listed(ALL_ACTIVATIONS)}",
    lambda value: (
        type(value) is list
        and len(value) == 2
        and _width(1).holds(value[0])
        and _one_of(ALL_ACTIVATIONS).holds(value[1])
    ),
)
_RUN = {
    "task": _one_of(TASKS),
    "labels": _Rule(
        "a list of distinct strings", lambda value: _list_of(_TEXT).holds(value) and 0 < len(value) == len(set(value))
    ),
    "method": _TEXT,
    "settings": _OBJECT,
    "seed": _of_type("a whole number", int),
    "inputs": _OBJECT,
    "plan": _of_type("an object or null", dict, type(None)),
    "seen_shots": _list_of(_TEXT),
    "members": _list_of(_OBJECT),
}
_MEMBER = {
    "folder": _TEXT,
    "weight": _number(0),
    "backbone": _TEXT,
    "revision": _of_type("a string or null", str, type(None)),
    "holds_encoder": _BOOLEAN,
    "architecture": _one_of(ARCHITECTURES),
    "tuning": _one_of(("adapters", "full", "frozen")),
    "adapter_size": _width(1),
    "pooling": _one_of(POOLINGS),
    "compares": _BOOLEAN,
    "head": _list_of(_width(1)),
    "max_length": _whole(8),
    "domains": _width(0),
    "layers": _width(1),
    "prompt": _TEXT,
    "projection": _list_of(_DENSE),
    "own_head": _list_of(_DENSE),
    "whole_sentences": _BOOLEAN,
    "unit_length": _BOOLEAN,
    "windows": _width(1),
    "label_sets": _BOOLEAN,
    "special_tokens": _BOOLEAN,
    "adds_logits": _BOOLEAN,
    "own_tags": _list_of(_TEXT),
    "logit_offset": _list_of(_number(-_LARGEST)),
}
_CALIBRATION = {"factor": _number(1 / _LARGEST), "offsets": _list_of(_number(-_LARGEST))}
_OPTIONAL = (
    "plan",
    "seen_shots",
    "adds_logits",
    "own_tags",
    *(item.name for item in fields(Shape) if item.default is not MISSING),
)


def _check(values: Mapping[str, Any], rules: Mapping[str, _Rule], place: str) -> None:
    for key, rule in rules.items():
        if key not in values and key not in _OPTIONAL:
            raise ValueError(f"{place} lacks {key!r}")
        if key in values and not rule.holds(values[key]):
            raise ValueError(f"{key} in {place} must be {rule.expected}, not {values[key]!r:.80}")


def check_manifest(manifest: Mapping[str, Any]) -> None:
    """Raise `ValueError` for what is wrong whatever the other files hold."""
    _check(manifest, _RUN, MANIFEST)
    if "calibration" in manifest:
        _check(manifest, {"calibration": _OBJECT}, MANIFEST)
        _check(manifest["calibration"], _CALIBRATION, f"calibration of {MANIFEST}")
    task, members = manifest["task"], manifest["members"]
    if "other" in manifest and manifest["other"] not in manifest["labels"]:
        raise ValueError(f"other in {MANIFEST} must be one of the labels, not {manifest['other']!r:.80}")
    if not members:
        raise ValueError(f"{MANIFEST} lists no member")
    for index, member in enumerate(members):
        place = f"member {index} of {MANIFEST}"
        _check(member, _MEMBER, place)
        unit = UNITS[task]
        if unit not in ARCHITECTURES[member["architecture"]].units or (member["compares"] and unit != "pair"):
            raise ValueError(f"{place} is not a network for the task {task!r}")
        if member.get("windows", 1) > 1 and unit != "text":
            raise ValueError(f"{place} has windows, which the task {task!r} does not pool")
    label_sets = [member.get("label_sets") for member in members]
    if any(label_sets) and (UNITS[task] == "word" or not all(label_sets)):
        raise ValueError(f"label_sets in {MANIFEST} must be the same for each member, and is not for events")
    if (total := sum(member["weight"] for member in members)) < 1 / _LARGEST:
        raise ValueError(f"the members' weights in {MANIFEST} sum to {total:g}, so they cannot be averaged")


def check_export(about: Mapping[str, Any], file: str) -> None:
    """The same for an ONNX export's description, which shares these keys."""
    averaging = {key: _MEMBER[key] for key in ("label_sets", "adds_logits")}
    _check(about, {key: _RUN[key] for key in ("task", "labels", "members")} | averaging, file)
    if "calibration" in about:
        _check(about, {"calibration": _OBJECT}, file)
        _check(about["calibration"], _CALIBRATION, f"calibration of {file}")
    reading = ("max_length", "prompt", "whole_sentences", "windows", "special_tokens")
    rules = {key: _MEMBER[key] for key in ("folder", "weight", *reading)}
    for index, member in enumerate(about["members"]):
        _check(member, rules | {"pad_id": _whole(0), "unknown_id": _whole(0)}, f"member {index} of {file}")
    if sum(member["weight"] for member in about["members"]) < 1 / _LARGEST:
        raise ValueError(f"{file} lists no member with a weight above 0")
