"""The model folder: writing it, and reading it back. docs/model-folder.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from acclimate._data.writing import write_jsonl
from acclimate._errors import InputError
from acclimate._files import staged
from acclimate._meta import trainable
from acclimate._models.backbone import build_encoder, load_encoder, load_tokenizer
from acclimate._models.member import Member
from acclimate._models.network import Network, Shape
from acclimate._tasks import build_task

FORMAT_VERSION = 1
_MANIFEST = "acclimate.json"
_HISTORY = "history.jsonl"
_REPORT = "report.json"
_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]  # The manifest, less its version and members.
    members: list[Member]
    history: list[dict[str, Any]]
    report: dict[str, Any]


def _write_json(value: object, path: Path) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _stored_weights(network: Network, *, with_encoder: bool) -> Mapping[str, torch.Tensor]:
    return network.state_dict() if with_encoder else trainable(network)


def _save_member(member: Member, folder: Path) -> dict[str, Any]:
    network = member.network
    # A frozen encoder from the hub is named by its commit. One from a folder may move or change, so it is copied.
    with_encoder = network.shape.tuning == "full" or member.revision is None
    folder.mkdir()
    weights = _stored_weights(network, with_encoder=with_encoder)
    save_file({name: value.detach().cpu().clone().contiguous() for name, value in weights.items()}, folder / _WEIGHTS)
    member.task.tokenizer.save_pretrained(folder)
    network.encoder.config.save_pretrained(folder)
    (folder / _WEIGHTS).chmod((folder / "config.json").stat().st_mode)  # safetensors writes for its owner alone.
    return {
        "folder": folder.name,
        "weight": member.weight,
        "backbone": member.backbone,
        "revision": member.revision,
        "holds_encoder": with_encoder,
        **asdict(network.shape),
        "logit_offset": member.logit_offset,
    }


def save(contents: Contents, path: Path) -> None:
    with staged(path, folder=True) as folder:
        members = [_save_member(member, folder / f"member-{index}") for index, member in enumerate(contents.members)]
        _write_json({"format_version": FORMAT_VERSION, **contents.description, "members": members}, folder / _MANIFEST)
        _write_json(contents.report, folder / _REPORT)
        with (folder / _HISTORY).open("w", encoding="utf-8") as stream:
            write_jsonl(contents.history, stream)


def _load_member(entry: Mapping[str, Any], manifest: Mapping[str, Any], path: Path, device: torch.device) -> Member:
    folder = path / Path(entry["folder"]).name
    weights = load_file(folder / _WEIGHTS)
    shape = replace(Shape(**{item.name: entry[item.name] for item in fields(Shape)}), head=tuple(entry["head"]))
    tokenizer = load_tokenizer(str(folder))
    task = build_task(manifest["task"], manifest["labels"], tokenizer, shape.max_length, shape.architecture)
    encoder = build_encoder(folder) if entry["holds_encoder"] else load_encoder(entry["backbone"], entry["revision"])
    network = Network(encoder, shape, task.tag_count)
    expected = _stored_weights(network, with_encoder=entry["holds_encoder"])
    if {name: value.shape for name, value in weights.items()} != {
        name: value.shape for name, value in expected.items()
    }:
        raise ValueError(f"{folder.name}/{_WEIGHTS} does not fit the network that {_MANIFEST} describes")
    network.load_state_dict(weights, strict=False)
    network.to(device).eval()
    return Member(network, task, entry["backbone"], entry["revision"], tuple(entry["logit_offset"]), entry["weight"])


def load(path: Path, device: torch.device) -> Contents:
    if not (path / _MANIFEST).is_file():
        raise InputError(f"{path} is not a model folder: it has no {_MANIFEST}. Give the --out folder of a fit.")
    try:
        manifest = json.loads((path / _MANIFEST).read_text(encoding="utf-8"))
        if (version := manifest.pop("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {version}, and this Acclimate reads {FORMAT_VERSION}. Upgrade Acclimate."
            )
        members = [_load_member(entry, manifest, path, device) for entry in manifest.pop("members")]
        with (path / _HISTORY).open(encoding="utf-8") as lines:
            history = [json.loads(line) for line in lines]
        return Contents(manifest, members, history, json.loads((path / _REPORT).read_text(encoding="utf-8")))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = f"{_MANIFEST} lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The model folder {path} is damaged: {cause}.") from error
