"""What a model folder may say of its run: no text, id, file name or path of the user's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acclimate._encoders.hub import is_cached
from acclimate._storage.contents import Contents

# These hold only numbers, labels and Acclimate's own words. Any other part of a report stays with the run.
_PUBLIC_PARTS = ("candidates", "target", "source_dev", "warnings", "shares", "confidence", "verify", "data")
_NAME_KEYS = ("backbone", "backbones", "file", "chosen", "over", "baseline", "candidate")


def local_aliases(contents: Contents) -> dict[str, str]:
    """A stand-in for the name of each backbone or file of word vectors that did not come from the hub."""
    on_hub = {item.encoder.backbone: item.encoder.revision is not None for item in contents.predictor.members}
    for name in contents.description.get("backbones", ()):  # Those that lost the race have no revision on record.
        on_hub.setdefault(name, name.count("/") < 2 and not Path(name).exists() and _is_hub_model(name))
    local = (name for name, published in on_hub.items() if not published)
    return {name: f"(local {number})" for number, name in enumerate(local, start=1)}


def _is_hub_model(name: str) -> bool:
    try:
        return is_cached(name, "config.json")
    except ValueError:  # No name on the hub is spelled so.
        return False


def renamed(value: Any, names: Mapping[str, str], *, is_name: bool = False) -> Any:
    """A copy of some JSON, with the backbones in it renamed."""
    if isinstance(value, dict):
        return {key: renamed(item, names, is_name=key in _NAME_KEYS) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, names, is_name=is_name) for item in value]
    return names.get(value, value) if is_name and isinstance(value, str) else value


def public_rows(rows: Sequence[dict[str, Any]], aliases: Mapping[str, str]) -> list[dict[str, Any]]:
    """Of the history or the stages. A row of an encoder's probe goes by the last part of that encoder's name."""
    short = {Path(name).name: alias for name, alias in aliases.items()}
    return [renamed(row, short) if "probe" in (row.get("stage"), row.get("name")) else row for row in rows]


def _public_verdict(verdict: dict[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    if not (aliases and verdict.get("encoder")):
        return verdict
    notes = [note for note in verdict["notes"] if not note.startswith("Encoder: ")]  # It names their folders.
    return verdict | {"notes": notes, "encoder": renamed(verdict["encoder"], aliases)}


def public_report(report: Mapping[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    """The model's report.json, from the run's."""
    public = {}
    for name, part in report.items():
        if name in _PUBLIC_PARTS:
            public[name] = part
        elif name in ("verdict", "fit_verdict"):
            public[name] = part and _public_verdict(part, aliases)
        elif name == "stages":
            public[name] = public_rows(part, aliases)
        elif name == "sources":
            public[name] = [source | {"name": f"source {number}"} for number, source in enumerate(part, start=1)]
        elif name == "machine_labels":
            public[name] = part | {"suspects": []}
        elif name == "domains":
            public[name] = part | {"words": {"source": [], "target": []}}
    return public
