"""The features that a frozen encoder gives each row, kept so that no row is encoded twice."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from acclimate._atomic import replacing
from acclimate._errors import InputError
from acclimate._seeds import digest


class FrozenStates(dict[str, Tensor]):
    """[units, features] by a hash of the row's tokens. Copies of a network share them.

    With a `folder` they are also written there, for a resumed run or another run on the same `network`.
    """

    def __init__(self, folder: Path | None = None, network: str = "") -> None:
        self._folder, self._prefix = folder, f"states-{network[:16]}"
        self._stored: dict[Path, dict[str, int]] = {}  # The count of units of each row in each file.

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def read(self, keys: Collection[str]) -> dict[str, Tensor]:
        """Those of the rows that the folder holds."""
        found: dict[str, Tensor] = {}
        for path in sorted(self._folder.glob(f"{self._prefix}-*.safetensors")) if self._folder else ():
            try:
                if path not in self._stored:
                    with safe_open(path, "pt") as stored:
                        self._stored[path] = json.loads(stored.metadata()["rows"])
                if wanted := (rows := self._stored[path]).keys() & keys:
                    with safe_open(path, "pt") as stored:
                        parts = dict(zip(rows, stored.get_tensor("states").split(list(rows.values())), strict=True))
                        found |= {key: parts[key].clone() for key in wanted}
            except (SafetensorError, ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"The checkpoint {path} is damaged ({error}). Remove it to encode its rows again."
                ) from error
        return found

    def write(self, states: Mapping[str, Tensor]) -> None:
        if self._folder:
            rows = json.dumps({key: len(value) for key, value in states.items()})
            with replacing(self._folder / f"{self._prefix}-{digest(rows)[:16]}.safetensors") as scratch:
                save_file({"states": torch.cat(list(states.values()))}, scratch, metadata={"rows": rows})
