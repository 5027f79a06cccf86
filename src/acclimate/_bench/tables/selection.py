"""Which stored results belong in one set of tables."""

from collections.abc import Collection
from typing import NamedTuple

from acclimate._bench.results import Result, ResultStore
from acclimate._bench.setup import Setup
from acclimate._errors import InputError


class Selection(NamedTuple):
    results: list[Result]  # One for each cell, system and seed.
    failed: list[Result]  # Where none finished.
    superseded: list[Result]  # Of other data, or other weights, than the latest of their cell.


def _belongs(result: Result, setup: Setup) -> bool:
    """A run is of a set-up whose --set and --word-vectors do not concern its method."""
    vectors = result["word_vectors"]
    return (
        (result["scale"], result["split"], result["backbone"]) == (setup.scale, setup.split, setup.encoder_name)
        and (vectors is None or vectors["file"] == setup.vectors_name)
        and result["set"] == setup.settings_among(result["settings"])
    )


def _flags(result: Result) -> str:
    flags = [f"--{name} {result[name]}" for name in ("scale", "split", "backbone")]
    if vectors := (result["word_vectors"] or {}).get("file"):
        flags.append(f"--word-vectors {vectors}")
    return " ".join([*flags, *(f"--set {name}={value}" for name, value in result["set"].items())])


def _nothing_stored(store: ResultStore, setup: Setup, stored: list[Result]) -> InputError:
    others = sorted({_flags(result) for result in stored if "error" not in result})
    remedy = "\n  ".join(["It has some for:", *others]) if others else "Run some first, with --data."
    return InputError(f"{store.out} has no finished run of {setup.suite} for these flags. {remedy}")


def _origin(result: Result) -> tuple[str, str | None]:
    return result["data"]["cell"], result["backbone_sha256"]


def _place(result: Result) -> tuple[str, str, int]:
    return result["cell"], result["system"], result["seed"]


def select(store: ResultStore, setup: Setup, planned: Collection[str] = ()) -> Selection:
    """Of rivals, the one that is `planned` now counts, or else the latest."""
    stored = [result for result in store.all() if result["suite"] == setup.suite]
    ours = sorted((item for item in stored if _belongs(item, setup)), key=lambda item: item["key"] in planned)
    finished = [result for result in ours if "error" not in result]
    if not finished or setup.settings.keys() - {name for result in ours for name in result["set"]}:
        raise _nothing_stored(store, setup, stored)
    origins = {result["cell"]: _origin(result) for result in finished}
    kept = {_place(result): result for result in finished if _origin(result) == origins[result["cell"]]}
    failed = {_place(result): result for result in ours if "error" in result and _place(result) not in kept}
    superseded = [result for result in finished if _origin(result) != origins[result["cell"]]]
    return Selection([kept[place] for place in sorted(kept)], [failed[place] for place in sorted(failed)], superseded)
