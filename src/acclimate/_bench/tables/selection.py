"""Which stored results belong in one set of tables."""

from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple

from acclimate._bench.results import Result, ResultStore
from acclimate._bench.setup import Setup
from acclimate._errors import InputError

_place = itemgetter("cell", "system", "seed")


class Selection(NamedTuple):
    results: list[Result]  # One for each cell, system and seed.
    failed: list[Result]  # Where none finished.
    superseded: list[Result]  # Of other data, or other weights, than the latest of their cell.


def _belongs(result: Result, setup: Setup) -> bool:
    """Any --set or --word-vectors that the run's method does not read is ignored."""
    vectors, chooses = result["word_vectors"], setup.chooses_backbone(result["method"])
    return (
        (result["scale"], result["split"], result["backbone"]) == (setup.scale, setup.split, setup.encoder_name)
        and (result["altered"], result.get("chooses_backbone", chooses)) == (setup.altered, chooses)
        and result.get("asked_metric") == setup.metric
        and result.get("other") == setup.other
        and (vectors is None or vectors["file"] == setup.vectors_name)
        and result["set"] == setup.settings_among(result["settings"])
    )


def _flags(result: Result) -> str:
    given = {"scale": result["scale"], "split": result["split"], **result["altered"]}
    given["backbone"] = None if result.get("chooses_backbone") else result["backbone"]
    given["metric"] = result.get("asked_metric")
    given["word-vectors"] = (result["word_vectors"] or {}).get("file")
    given["other"] = "other" in result and repr(result["other"])
    flags = [f"--{name} {value}" for name, value in given.items() if value]
    return " ".join([*flags, *(f"--set {name}={value}" for name, value in result["set"].items())])


def _origin(result: Result) -> tuple[str, str | None]:
    return result["data"]["cell"], result["backbone_sha256"]


def select(store: ResultStore, setup: Setup, planned: Collection[str] = ()) -> Selection:
    """Of several runs of one cell, system and seed, the one that is `planned` now counts, or else the latest."""
    stored = [result for result in store.all() if result["suite"] == setup.suite]
    ours = sorted((item for item in stored if _belongs(item, setup)), key=lambda item: item["key"] in planned)
    finished = [result for result in ours if "error" not in result]
    if not finished or setup.settings.keys() - {name for result in ours for name in result["set"]}:
        others = sorted({_flags(result) for result in stored if "error" not in result})
        remedy = "\n  ".join(["It has some for:", *others]) if others else "Run some first, with --data."
        raise InputError(f"{store.out} has no finished run of {setup.suite} for these flags. {remedy}")
    origins = {result["cell"]: _origin(result) for result in finished}
    kept = {_place(result): result for result in finished if _origin(result) == origins[result["cell"]]}
    failed = {_place(result): result for result in ours if "error" in result and _place(result) not in kept}
    superseded = [result for result in finished if _origin(result) != origins[result["cell"]]]
    return Selection([kept[place] for place in sorted(kept)], [failed[place] for place in sorted(failed)], superseded)
