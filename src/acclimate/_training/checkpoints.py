"""Stages on disk, finished or under way: a run's checkpoints, or the work that runs which begin alike share."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from acclimate._atomic import replacing
from acclimate._errors import InputError
from acclimate._seeds import digest


class Lineage(NamedTuple):
    """The stages and branches that led to a network."""

    names: tuple[str, ...] = ()
    key: str = ""  # Covers all that decides the network.

    def then(self, name: str, identity: object) -> "Lineage":
        return Lineage((*self.names, name), digest(self.key, identity))

    def branch(self, name: str) -> "Lineage":
        return Lineage((*self.names, name), self.key)


class Saved(NamedTuple):
    parts: Mapping[str, Mapping[str, Tensor]]
    facts: dict[str, Any]


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    # Shared stages are found by their key. One run's are found by name, which a later release can still do.
    shared: bool
    only: tuple[str, ...] | None = None  # The names of the stages to keep. None keeps all.

    def _keeps(self, lineage: Lineage) -> bool:
        return self.only is None or lineage.names[-1] in self.only

    def _path(self, lineage: Lineage) -> Path:
        name = f"{lineage.names[-1]}-{lineage.key[:24]}" if self.shared else ".".join(lineage.names)
        return self.folder / f"{name}.safetensors"

    def read(self, lineage: Lineage) -> Saved | None:
        if not (self._keeps(lineage) and (path := self._path(lineage)).exists()):
            return None
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as stored:
                for key in stored.keys():  # noqa: SIM118 (not a dict)
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = stored.get_tensor(key).clone()
                return Saved(parts, json.loads(stored.metadata()["facts"]))
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"The checkpoint {path} is damaged ({error}). Remove it to run that stage again."
            ) from error

    def write(self, lineage: Lineage, saved: Saved) -> None:
        if not self._keeps(lineage):
            return
        tensors = {
            f"{part}/{name}": value.detach().cpu().contiguous()
            for part, values in saved.parts.items()
            for name, value in values.items()
        }
        with replacing(self._path(lineage)) as scratch:
            save_file(tensors, scratch, metadata={"facts": json.dumps(saved.facts)})
