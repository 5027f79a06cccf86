"""What a model remembers of its data. Its manifest holds it, and so does each export. This does not import torch."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field


class _SeenTexts(BaseModel):
    salt: str
    fingerprints: Annotated[str, Field(pattern="^([0-9a-f]{10})*$")]


class _Columns(BaseModel):
    text: list[str]
    pair: str | None
    label: str | None


class Memory(BaseModel):
    seen_texts: _SeenTexts | None = None
    input_columns: list[_Columns] = []


def memory_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    """From a manifest, export.json or config.json. Raises `ValueError` if it is damaged."""
    return Memory.model_validate(stored).model_dump()
