"""The one door for what earlier releases stored. Each function turns a stored dict into today's."""

from pathlib import Path
from typing import Any

from acclimate._data.hashes import SeenTexts
from acclimate._errors import InputError
from acclimate._seeds import digest

MODEL_VERSION, CHECKPOINT_VERSION, EXPORT_VERSION, BENCH_VERSION = 3, 3, 3, 2
UNKNOWN_HASH = "unknown"  # In place of a hash that can no longer be computed.
_Stored = dict[str, Any]
_FIRST_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
_FIRST_MSP_DA = {"head_steps": False, "age_rate": 0.05, "normalise_weights": False, "target_weight": 2.0}
_FIRST_MSP_DA |= {"mask_share": 0.0, "prior_pull": 1.0, "domain_warmup": 0.0}
_SECOND_MSP_DA = {"beta": 0.5, "temperature": 0.6, "target_weight": None, "mask_share": None}
_MEMBER_FILES = ("weights.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")


def _version(stored: _Stored, latest: int, place: Path) -> int:
    if (version := stored["format_version"]) not in range(1, latest + 1):
        raise InputError(
            f"{place} has format_version {version}, and this Acclimate reads up to {latest}. Upgrade Acclimate."
        )
    return int(version)


def _run_record(run: _Stored) -> _Stored:
    """What a manifest and a checkpoint both say of their run, by which `--resume` knows it again."""
    changes: _Stored = {"start_sha256": UNKNOWN_HASH} if run.get("start_sha256") else {}
    if run["method"] == "auto" and run.get("backbone_sha256"):
        # A run that tuned one backbone stored that one's hash, and a race stored the hash of a list, as all now do.
        changes |= {"backbone_sha256_if_tuned": digest([run["backbone_sha256"]])}
        changes |= {"backbones": run.get("backbones", [_FIRST_BACKBONE])}
    old: _Stored = _SECOND_MSP_DA if run["method"] == "msp-da" else {}
    if "prompt" not in (settings := run["settings"]):  # Every run after the first release records that setting.
        old = old | {"pooling": "mean", "prompt": ""} | (_FIRST_MSP_DA if old else {})
        changes["settings"] = settings | {"prompt": ""}
    if old:
        changes["old_defaults"] = {name: value for name, value in old.items() if settings.get(name, value) == value}
    return run | changes


def manifest(stored: _Stored, place: Path) -> _Stored:
    """acclimate.json. Before format 3, a model's folder held the records of its run."""
    if _version(stored, MODEL_VERSION, place) == MODEL_VERSION:
        return stored
    run_id, members, shots = digest(stored)[:16], stored["members"], stored.get("seen_shots", [])
    if not (isinstance(members, list) and isinstance(shots, list)):
        raise ValueError(f"{'seen_shots' if isinstance(members, list) else 'members'} in acclimate.json must be a list")
    first = members[0] if members else {}
    return {name: value for name, value in _run_record(stored).items() if name != "seen_shots"} | {
        "run_id": run_id,
        "holds_run": True,
        "task_options": {"label_sets": first.get("label_sets", False)},
        "adds_logits": first.get("adds_logits", False),
        "seen_texts": SeenTexts(run_id).with_hashes(shots).to_json(),
        "files": ["history.jsonl", "report.json", "held-out.jsonl"]
        + [f"{member['folder']}/{file}" for member in members for file in _MEMBER_FILES],
    }


def report(stored: _Stored) -> _Stored:
    """report.json, in which `verify` once wrote a note that quoted the target's commonest texts."""
    if not (notes := stored.get("verdict", {}).get("notes")):
        return stored
    kept = [note for note in notes if not note.startswith(("Label '", 'Label "'))]
    return stored | {"verdict": stored["verdict"] | {"notes": kept}}


def checkpoint(stored: _Stored, place: Path) -> _Stored:
    """The record in run.json."""
    is_latest = _version(stored, CHECKPOINT_VERSION, place) == CHECKPOINT_VERSION
    return dict(stored["run"]) if is_latest else _run_record(stored["run"])


def bench_result(stored: _Stored, place: Path) -> _Stored:
    """Format 1 had one metric for each task, and never altered a shift."""
    if _version(stored, BENCH_VERSION, place) > 1:
        return stored
    return {"metric": "f1" if stored.get("task") == "events" else "accuracy", "altered": {}, "code": None} | stored


def upgrade_export(about: dict[str, Any], name: str) -> dict[str, Any]:
    """export.json. `name` is the folder's, for a message."""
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
