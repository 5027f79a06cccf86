"""The names of the classes that Hugging Face `datasets` stores as numbers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from acclimate._data.options import Request
from acclimate._data.values import plain

ClassNames = Mapping[str, Sequence[str]]  # By column.


def with_class_names(fields: Mapping[str, Any], classes: ClassNames) -> Mapping[str, Any]:
    """`datasets` stores a class as its number, and -1 for none."""

    def named(value: Any, names: Sequence[str]) -> Any:
        value = plain(value)
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return (names[value] if 0 <= value < len(names) else None) if isinstance(value, int) else value

    return {**fields, **{key: named(fields[key], names) for key, names in classes.items() if key in fields}}


def _names_or_numbers(names: Sequence[str], request: Request) -> Sequence[str]:
    """Classes keep their numbers if the model, an earlier input or the label map knows them only by those."""
    numbers = [str(index) for index in range(len(names))]
    for known in (set(map(str, request.label_map)), set(request.known_labels)):
        if not known.isdisjoint(names):
            return names
        if not known.isdisjoint(numbers):
            return numbers
    return names


def class_names(features: Any, request: Request) -> ClassNames:
    """From features in their JSON form. A list of tags has its names one level down."""
    found = {}
    for key, feature in features.items():
        inner = feature[0] if isinstance(feature, list) and feature else feature
        inner = inner.get("feature", inner) if isinstance(inner, dict) else None
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            found[key] = _names_or_numbers(inner["names"], request) if inner is feature else inner["names"]
    return found


def stored_class_names(metadata: Mapping[bytes, bytes] | None, request: Request) -> ClassNames:
    try:
        return class_names(json.loads((metadata or {})[b"huggingface"])["info"]["features"], request)
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
