"""The features that a fixed network gives each row, kept so that no row is encoded twice."""

import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from acclimate._distributed import ProcessGroup
from acclimate._runtime.rows import Row

if TYPE_CHECKING:
    from acclimate._encoders.store import StateStore


class StateCache:
    """In memory, and with a `store` also on disk for later runs. `key` covers all but the tokens that decides them."""

    def __init__(self, key: str = "", store: "StateStore | None" = None) -> None:
        self._key, self._store = key, store
        self._held: dict[bytes, Tensor] = {}

    def _key_of(self, row: Row) -> bytes:
        tokens = [(list(view.ids), view.second) for view in (*row.views, *row.later)]
        return hashlib.blake2b(repr((self._key, tokens, row.positions, *row.stops)).encode(), digest_size=16).digest()

    def get(
        self, rows: Sequence[Row], encode: Callable[[list[Row]], Tensor], processes: ProcessGroup, *, hold: bool
    ) -> Tensor:
        """[units, features]. Rows that were not in memory stay there if `hold`."""
        keys, store = list(map(self._key_of, rows)), self._store
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._held}
        stored = processes.on_main(lambda: store.read(list(new))) if store and new else {}
        found = {key: torch.tensor(values).view(len(new[key].labels), -1) for key, values in stored.items()}
        if unread := {key: row for key, row in new.items() if key not in found}:
            features = encode(list(unread.values())).split([len(row.labels) for row in unread.values()])
            found |= zip(unread, features, strict=True)
            if store and processes.is_main:
                store.write({key: found[key].float().flatten().numpy() for key in unread})
        if hold:
            self._held |= found
        return torch.cat([found[key] if key in found else self._held[key] for key in keys])
