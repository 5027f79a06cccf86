"""Finished stages on disk, so that runs which begin alike share the work."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file

from acclimate._meta import trainable
from acclimate._models.network import Network
from acclimate._seeds import digest


class StageCache:
    def __init__(self, folder: Path, origin: object) -> None:
        """`origin` is all that decides the network and the data before the first stage."""
        self._folder = folder
        self._key = digest(origin)
        self._name = ""

    def advance(self, name: str, identity: object) -> None:
        """Go on to the next stage, whose key covers its parent's."""
        self._name, self._key = name, digest(self._key, identity)

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._name}-{self._key[:24]}.safetensors"

    def restore(self, network: Network) -> list[dict[str, Any]] | None:
        """Load the stage's result into `network` and return its history, if it has been run."""
        if not self._path.exists():
            return None
        with safe_open(self._path, "pt") as stored:
            network.load_state_dict({name: stored.get_tensor(name) for name in trainable(network)}, strict=False)
            return json.loads(stored.metadata()["history"])

    def store(self, network: Network, history: list[dict[str, Any]]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        scratch = self._path.with_suffix(f".{id(self)}.tmp")
        weights = {name: value.detach().cpu() for name, value in trainable(network).items()}
        save_file(weights, scratch, metadata={"history": json.dumps(history)})
        scratch.replace(self._path)
