"""An export.json of any release as one of today's."""

from typing import Any

from acclimate._errors import InputError

EXPORT_VERSION = 3


def upgrade_export(about: dict[str, Any], name: str) -> dict[str, Any]:
    """`name` is the folder's, for a message."""
    version = about.get("format_version", 1)  # The first release's exports have none.
    if version not in range(1, EXPORT_VERSION + 1):
        raise InputError(
            f"{name} has format_version {version!r:.20}, and this Acclimate reads exports up to {EXPORT_VERSION}. "
            "Upgrade Acclimate."
        )
    if version == EXPORT_VERSION:
        return about
    if version == 1 and any("prompt" in entry for entry in about["members"]):
        raise InputError(
            f"{name} was exported by a version between two releases, which left out of export.json how to combine its "
            "scores. Its predict.py still runs. To open it here, export the model again."
        )
    return {
        "format_version": EXPORT_VERSION,
        "task": {"name": about["task"], "labels": about["labels"], "label_sets": about.get("label_sets", False)},
        "adds_logits": about.get("adds_logits", False),
        "calibration": about.get("calibration"),
        "members": [{"reserved_ids": [], "sha256": {}} | entry for entry in about["members"]],
        "seen_texts": None,
    }
