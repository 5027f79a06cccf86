"""A member's subfolder: its weights, its tokenizer and its encoder's configuration."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file, save_file

from acclimate._encoders.architectures import ARCHITECTURES, build_network
from acclimate._encoders.backbone import build_encoder, load_encoder, load_tokenizer, longest_input
from acclimate._encoders.baselines.word_vectors import WordVectors
from acclimate._encoders.encoder import NetworkEncoder, NetworkMember
from acclimate._encoders.network import Network, Shape
from acclimate._encoders.own_tagger import OwnTagger
from acclimate._encoders.tag_names import bio_names, span_types
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._encoders.transformer import TransformerNetwork
from acclimate._errors import InputError
from acclimate._meta import trainable
from acclimate._runtime.predictor import Member
from acclimate._runtime.tasks import Task
from acclimate._seeds import hash_file
from acclimate._storage.contents import MANIFEST
from acclimate._storage.manifest import MemberEntry

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_WEIGHTS = "weights.safetensors"


def _stored_weights(network: Network, *, with_encoder: bool) -> Mapping[str, torch.Tensor]:
    state = network.state_dict()
    # The pretrained layers after the encoder are small, and with them a folder needs no more than the encoder.
    pretrained = {name: value for name, value in state.items() if name.startswith(("projection.", "own_head."))}
    return state if with_encoder else {**trainable(network), **pretrained}


def save_member(member: NetworkMember, folder: Path) -> dict[str, Any]:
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
    # safetensors writes for its owner alone.
    (folder / _WEIGHTS).chmod((folder / "tokenizer_config.json").stat().st_mode)
    return {
        "folder": folder.name,
        "weight": member.weight,
        "backbone": encoder.backbone,
        "revision": encoder.revision,
        "holds_encoder": with_encoder,
        **{name: value for name, value in asdict(network.shape).items() if value is not None and name != "label_sets"},
        **({"own_tags": member.names} if isinstance(member, OwnTagger) else {}),
        "weights_sha256": hash_file(folder / _WEIGHTS),
    }


def _load_encoder(entry: MemberEntry, folder: Path) -> "PreTrainedModel":
    try:
        return build_encoder(folder) if entry.holds_encoder else load_encoder(entry.backbone, entry.revision)
    except InputError as error:
        if entry.holds_encoder:
            raise ValueError(f"{folder.name}/config.json cannot be read ({error.__cause__!r:.200})") from error
        raise InputError(
            f"The model in {folder.parent} is built on {entry.backbone!r} at revision {entry.revision}, which is "
            "not in the Hugging Face cache and could not be downloaded. Load the model once with a network, or copy "
            f"that cache from a machine that has it. {error}"
        ) from error


def _load_vectors(weights: Mapping[str, torch.Tensor], folder: Path) -> WordVectors:
    table = weights.get("encoder.weight")
    if table is None or table.ndim != 2:
        raise ValueError(f"{folder.name}/{_WEIGHTS} holds no word vectors")
    return WordVectors(table)


def _check_sizes(
    entry: MemberEntry, network: Network, task: Task, tokenizer: Any, weights: Mapping[str, torch.Tensor]
) -> None:
    """What only the built network can tell of a member's entry."""
    folder, expected = entry.folder, _stored_weights(network, with_encoder=entry.holds_encoder)
    if weights.keys() != expected.keys() or any(value.shape != expected[name].shape for name, value in weights.items()):
        raise ValueError(f"{folder}/{_WEIGHTS} does not fit the network that {MANIFEST} describes")
    if entry.logit_offset is not None and (found := len(entry.logit_offset)) != task.tag_count:
        raise ValueError(f"logit_offset of {folder} in {MANIFEST} must have {task.tag_count} numbers, not {found}")
    if names := entry.own_tags:
        outputs = network.shape.own_head[0][0] if network.shape.own_head else len(bio_names(span_types(names)))
        if task.unit != "word" or len(names) != outputs or len(span_types(names)) > len(task.labels):
            raise ValueError(f"own_tags of {folder} in {MANIFEST} do not fit its outputs")
    if isinstance(network, TransformerNetwork) and network.shape.max_length > (
        longest := longest_input(network.encoder, tokenizer)
    ):
        raise ValueError(
            f"max_length of {folder} in {MANIFEST} must be at most {longest}, not {network.shape.max_length}"
        )


def load_member(entry: MemberEntry, task: Task, path: Path, device: torch.device) -> NetworkMember:
    folder = path / Path(entry.folder).name
    if entry.weights_sha256 not in (None, hash_file(folder / _WEIGHTS)):
        raise ValueError(f"{folder.name}/{_WEIGHTS} is not the file that was saved")
    weights = load_file(folder / _WEIGHTS)
    stored = entry.model_dump(include={item.name for item in fields(Shape)} - {"label_sets"})
    shape = Shape(**stored, label_sets=not task.exclusive)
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
    built = NetworkEncoder.build(network.to(device).eval(), task, wrapped, entry.backbone, entry.revision)
    parts = built, built.head.shifted(entry.logit_offset or 0), entry.weight
    return OwnTagger(*parts, entry.own_tags) if entry.own_tags else Member(*parts)
