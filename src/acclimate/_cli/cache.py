"""The command that shows and clears the cache of states."""

from typing import Annotated

from typer import Option

from acclimate._encoders.store import open_store
from acclimate._terminal import print_lines


def cache(clear: Annotated[bool, Option("--clear", help="Remove the stored states.")] = False) -> None:
    """Show where the encoders' states are cached, and how large the cache is. ACCLIMATE_CACHE moves it."""
    if (store := open_store()) is None:
        print_lines("The cache is off, since ACCLIMATE_CACHE=off.")
        return
    if clear:
        store.clear()
    print_lines(str(store.folder), f"{store.size / 2**20:,.1f} MiB of at most {store.limit / 2**20:,.0f} MiB")
