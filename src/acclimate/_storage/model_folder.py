"""The model folder: writing it, and reading it back. docs/model-folder.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from acclimate._atomic import replacing, staged
from acclimate._data.writing import write_jsonl
from acclimate._encoders.architectures import ARCHITECTURES, build_network
from acclimate._encoders.backbone import build_encoder, load_encoder, load_tokenizer, longest_input
from acclimate._encoders.baselines.word_vectors import WordVectors
from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._encoders.network import Network, Shape
from acclimate._encoders.own_tagger import OwnTagger
from acclimate._encoders.tag_names import bio_names, span_types
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._errors import InputError
from acclimate._evaluation.sure import HELD_OUT
from acclimate._meta import trainable
from acclimate._report.terms import TERMS
from acclimate._runtime.predictor import Calibration, Member, Predictor
from acclimate._runtime.tasks import Task, build_task
from acclimate._seeds import hash_file
from acclimate._storage.manifest import MANIFEST, check_manifest

if TYPE_CHECKING:
    from transformers import PreTrainedModel

FORMAT_VERSION = 2
_HISTORY = "history.jsonl"
_REPORT = "report.json"
_WEIGHTS = "weights.safetensors"
_PAGE = "report.html"
WEIGHTS_TABLE = "weights.csv"
OUT_OF_FOLD = "out-of-fold.jsonl"
TEXTS = "texts.jsonl"
VERIFY_SHEET, VERIFY_KEY = "verify.csv", "verify-key.json"


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]  # The manifest, less its version and members.
    predictor: NetworkPredictor
    history: list[dict[str, Any]]
    report: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)  # The text of the files that only some runs write, by name.
    baseline: NetworkPredictor | None = None  # What auto's verdict compares with. It is never saved.
    folder: Path | None = None  # Where it was loaded from, or last saved.


def _write_json(value: object, path: Path) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _stored_weights(network: Network, *, with_encoder: bool) -> Mapping[str, torch.Tensor]:
    state = network.state_dict()
    # The pretrained layers after the encoder are small, and with them a folder needs no more than the encoder.
    pretrained = {name: value for name, value in state.items() if name.startswith(("projection.", "own_head."))}
    return state if with_encoder else {**trainable(network), **pretrained}


def _save_member(member: NetworkMember, folder: Path) -> dict[str, Any]:
    encoder = member.encoder.with_head(member.head)
    network = encoder.network
    # A frozen encoder from the hub is named by its commit. One from a folder may move or change, so it is copied.
    with_encoder = (
        network.shape.tuning == "full" or encoder.revision is None or isinstance(network.encoder, WordVectors)
    )
    folder.mkdir()
    weights = _stored_weights(network, with_encoder=with_encoder)
    save_file({name: value.detach().cpu().clone().contiguous() for name, value in weights.items()}, folder / _WEIGHTS)
    encoder.tokenizer.pretrained.save_pretrained(folder)
    if isinstance(network, TransformerNetwork):
        network.encoder.config.save_pretrained(folder)
    (folder / _WEIGHTS).chmod(
        (folder / "tokenizer_config.json").stat().st_mode
    )  # safetensors writes for its owner alone.
    return {
        "folder": folder.name,
        "weight": member.weight,
        "backbone": encoder.backbone,
        "revision": encoder.revision,
        "holds_encoder": with_encoder,
        **{name: value for name, value in asdict(network.shape).items() if value is not None},
        "logit_offset": [0.0] * len(member.head.bias),
        **({"own_tags": member.names} if isinstance(member, OwnTagger) else {}),
        "weights_sha256": hash_file(folder / _WEIGHTS),
    }


def _render(contents: Contents) -> str:
    from acclimate._report.page import render_report  # Predicting does without its libraries.

    return render_report(contents.description, contents.report, contents.history, TERMS[contents.predictor.task.field])


def save_report(contents: Contents, path: Path) -> None:
    """Into the model's folder. Neither file is replaced before both are written."""
    page = _render(contents)
    with replacing(path / _REPORT) as report, replacing(path / _PAGE) as shown:
        _write_json(contents.report, report)
        shown.write_text(page, encoding="utf-8", newline="")


def holds_sample_of(contents: Contents, path: Path) -> bool:
    return (key := path / VERIFY_KEY).is_file() and _read_text(key) == contents.files[VERIFY_KEY]


def _read_text(path: Path) -> str:
    """It is written back byte for byte, though a spreadsheet may have saved verify.csv in any encoding."""
    return path.read_bytes().decode(errors="surrogateescape")


def save(contents: Contents, path: Path, *, within: Path | None = None) -> None:
    """The model is put together under another name. `staged` says where, and what `within` does."""
    page = _render(contents)
    with staged(path, folder=True, within=within, last=MANIFEST) as folder:
        predictor = contents.predictor
        members = [
            _save_member(member, folder / f"member-{index}") | {"adds_logits": predictor.adds_logits}
            for index, member in enumerate(predictor.members)
        ]
        manifest = {"format_version": FORMAT_VERSION, **contents.description, "members": members}
        if predictor.calibration:
            manifest["calibration"] = predictor.calibration._asdict()
        _write_json(manifest, folder / MANIFEST)
        _write_json(contents.report, folder / _REPORT)
        with (folder / _HISTORY).open("w", encoding="utf-8") as stream:
            write_jsonl(contents.history, stream)
        for name, text in (contents.files | {_PAGE: page}).items():
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape", newline="")


def _load_encoder(entry: Mapping[str, Any], folder: Path) -> "PreTrainedModel":
    try:
        return build_encoder(folder) if entry["holds_encoder"] else load_encoder(entry["backbone"], entry["revision"])
    except InputError as error:
        if entry["holds_encoder"]:
            raise ValueError(f"{folder.name}/config.json cannot be read ({error.__cause__!r:.200})") from error
        raise InputError(
            f"The model in {folder.parent} is built on {entry['backbone']!r} at revision {entry['revision']}, which is "
            "not in the Hugging Face cache and could not be downloaded. Load the model once with a network, or copy "
            f"that cache from a machine that has it. {error}"
        ) from error


def _load_vectors(weights: Mapping[str, torch.Tensor], folder: Path) -> WordVectors:
    table = weights.get("encoder.weight")
    if table is None or table.ndim != 2:
        raise ValueError(f"{folder.name}/{_WEIGHTS} holds no word vectors")
    return WordVectors(table)


def _read_json(path: Path, *, lines: bool = False) -> Any:
    try:
        text = path.read_text(encoding="utf-8")
        return [json.loads(line) for line in text.split("\n") if line] if lines else dict(json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not the JSON that was saved ({error})") from error


def _check_sizes(
    entry: Mapping[str, Any], network: Network, task: Task, tokenizer: Any, weights: Mapping[str, torch.Tensor]
) -> None:
    """What only the built network can tell of a member's entry."""
    folder, expected = entry["folder"], _stored_weights(network, with_encoder=entry["holds_encoder"])
    if weights.keys() != expected.keys() or any(value.shape != expected[name].shape for name, value in weights.items()):
        raise ValueError(f"{folder}/{_WEIGHTS} does not fit the network that {MANIFEST} describes")
    if (found := len(entry["logit_offset"])) != task.tag_count:
        raise ValueError(f"logit_offset of {folder} in {MANIFEST} must have {task.tag_count} numbers, not {found}")
    if names := entry.get("own_tags"):
        outputs = network.shape.own_head[0][0] if network.shape.own_head else len(bio_names(span_types(names)))
        if task.unit != "word" or len(names) != outputs or len(span_types(names)) > len(task.labels):
            raise ValueError(f"own_tags of {folder} in {MANIFEST} do not fit its outputs")
    if isinstance(network, TransformerNetwork) and network.shape.max_length > (
        longest := longest_input(network.encoder, tokenizer)
    ):
        raise ValueError(
            f"max_length of {folder} in {MANIFEST} must be at most {longest}, not {network.shape.max_length}"
        )


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _load_member(entry: Mapping[str, Any], task: Task, path: Path, device: torch.device) -> NetworkMember:
    folder = path / Path(entry["folder"]).name
    if entry.get("weights_sha256") not in (None, hash_file(folder / _WEIGHTS)):
        raise ValueError(f"{folder.name}/{_WEIGHTS} is not the file that was saved")
    weights = load_file(folder / _WEIGHTS)
    shape = Shape(**{item.name: _as_tuples(entry[item.name]) for item in fields(Shape) if item.name in entry})
    reads_words = ARCHITECTURES[shape.architecture].reads_words
    encoder = _load_vectors(weights, folder) if reads_words else _load_encoder(entry, folder)
    try:
        tokenizer = load_tokenizer(str(folder))
    except InputError as error:
        raise ValueError(f"the tokenizer in {folder.name} cannot be read ({error.__cause__!r:.200})") from error
    wrapped = TransformersTokenizer(tokenizer)
    network = build_network(encoder, shape, task, wrapped)
    _check_sizes(entry, network, task, tokenizer, weights)
    network.load_state_dict(weights, strict=False)
    built = NetworkEncoder.build(network.to(device).eval(), task, wrapped, entry["backbone"], entry["revision"])
    parts = built, built.head.shifted(entry["logit_offset"]), entry["weight"]
    return OwnTagger(*parts, tuple(entry["own_tags"])) if entry.get("own_tags") else Member(*parts)


def _load_predictor(manifest: dict[str, Any], path: Path, device: torch.device) -> NetworkPredictor:
    """It takes what it reads out of the manifest."""
    entries, calibration = manifest.pop("members"), manifest.pop("calibration", None)
    task = build_task(manifest["task"], manifest["labels"], label_sets=entries[0].get("label_sets", False))
    if calibration and len(calibration["offsets"]) != task.tag_count:
        raise ValueError(f"the offsets of calibration in {MANIFEST} must be {task.tag_count} numbers")
    members = [_load_member(entry, task, path, device) for entry in entries]
    calibration = calibration and Calibration(calibration["factor"], tuple(calibration["offsets"]))
    return Predictor(task, members, entries[0].get("adds_logits", False), calibration)


def load(path: Path, device: torch.device) -> Contents:
    if not (path / MANIFEST).is_file():
        raise InputError(
            f"{path} is not a model folder: it has no {MANIFEST}, nor the config.json of a transformers model. "
            "Give the --out folder of a fit."
        )
    try:
        manifest = _read_json(path / MANIFEST)
        if (version := manifest.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format_version {version}, and this Acclimate reads up to {FORMAT_VERSION}. "
                "Upgrade Acclimate."
            )
        check_manifest(manifest)
        predictor = _load_predictor(manifest, path, device)
        optional = (path / name for name in (WEIGHTS_TABLE, OUT_OF_FOLD, HELD_OUT, TEXTS, VERIFY_SHEET, VERIFY_KEY))
        files = {file.name: _read_text(file) for file in optional if file.is_file()}
        history, report = _read_json(path / _HISTORY, lines=True), _read_json(path / _REPORT)
        return Contents(manifest, predictor, history, report, files, folder=path.resolve())
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"The model folder {path} is damaged: {cause}.") from error
