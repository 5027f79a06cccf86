"""A folder for onnxruntime and tokenizers: a graph and a tokenizer for each member, and the runtime that runs them."""

import json
import shutil
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import onnx
import torch
from tokenizers import Tokenizer

from acclimate import _runtime
from acclimate._distributed import ONE_PROCESS
from acclimate._encoders.encoder import NetworkEncoder, NetworkMember, NetworkPredictor
from acclimate._errors import warn
from acclimate._export.checking import Agreement, require_agreement, sample_examples
from acclimate._export.quantising import quantise
from acclimate._export.smoothing import smooth
from acclimate._export.tracing import trace
from acclimate._runtime.exported import ABOUT, GRAPH, TOKENIZER, load_predictor, sha256
from acclimate._storage.upgrade import EXPORT_VERSION

_LARGEST_FILE = 2_000_000_000  # A protobuf cannot pass 2 GiB.


def _own_copy(member: NetworkMember) -> NetworkEncoder:
    """It ends in the member's head, is on the CPU, and is free to be changed."""
    network = deepcopy(member.encoder.with_head(member.head).network).cpu().eval()
    network.processes = ONE_PROCESS
    return replace(member.encoder, network=network, cache=None, engine=None)


def _save_graph(graph: onnx.ModelProto, folder: Path) -> None:
    beside = folder / f"{GRAPH}.data"
    beside.unlink(missing_ok=True)
    large = sum(len(item.raw_data) for item in graph.graph.initializer) > _LARGEST_FILE
    onnx.save(graph, folder / GRAPH, save_as_external_data=large, location=beside.name)


def _save_tokenizer(encoder: NetworkEncoder, folder: Path) -> None:
    own = encoder.tokenizer.pretrained
    tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(encoder.preprocessor.spec.max_length, direction=own.truncation_side)
    tokenizer.save(str(folder / TOKENIZER))


def _save_code(folder: Path) -> None:
    (folder / "runtime").mkdir()
    for file in Path(_runtime.__file__).parent.glob("*.py"):
        shutil.copyfile(file, folder / "runtime" / file.name)
    for name in ("predict.py", "requirements.txt"):
        shutil.copyfile(Path(__file__).with_name("templates") / name, folder / name)


def _describe_member(member: NetworkMember, folder: Path) -> dict[str, Any]:
    tokenizer = member.encoder.tokenizer
    return {
        "folder": folder.name,
        "weight": member.weight,
        **asdict(member.encoder.preprocessor.spec),
        "pad_id": tokenizer.pad_id,
        "unknown_id": tokenizer.unknown_id,
        "reserved_ids": sorted(tokenizer.reserved_ids),
        "sha256": {file.name: sha256(file) for file in sorted(folder.iterdir())},
    }


def _describe(predictor: NetworkPredictor, folders: list[Path]) -> dict[str, Any]:
    task = predictor.task
    return {
        "format_version": EXPORT_VERSION,
        "task": {"name": task.name, "labels": task.labels, **task.options},  # For `build_task`.
        "adds_logits": predictor.adds_logits,
        "calibration": predictor.calibration and predictor.calibration._asdict(),
        "members": list(map(_describe_member, predictor.members, folders)),
    }


def _check(predictor: NetworkPredictor, about: Mapping[str, Any], folder: Path, *, int8: bool = False) -> Agreement:
    examples, exported = sample_examples(predictor), load_predictor(folder, about, threads=torch.get_num_threads())
    expected, found = (side.probabilities(examples) for side in (predictor, exported))
    return require_agreement(predictor.task, examples, expected, found, "int8" if int8 else "exact")


def write_onnx(predictor: NetworkPredictor, memory: dict[str, Any], folder: Path, *, int8: bool) -> Agreement:
    if any(member.reads_documents for member in predictor.members):
        warn("The export reads words as an adapted tagger does, and not as pipeline does, so some spans can differ.")
        predictor = predictor.map_heads(lambda head: head)
    folders = [folder / f"member-{index}" for index in range(len(predictor.members))]
    for member, own in zip(predictor.members, folders, strict=True):
        own.mkdir()
        encoder = _own_copy(member)
        if int8:
            smooth(encoder, sample_examples(predictor)[::2])  # The check needs texts that this has not seen.
        _save_graph(trace(encoder), own)
        _save_tokenizer(encoder, own)
    # Also before int8, whose looser limit would hide a fault of the trace.
    agreement = _check(predictor, about := _describe(predictor, folders), folder)
    if int8:
        for own in folders:
            _save_graph(quantise(own / GRAPH), own)
        agreement = _check(predictor, about := _describe(predictor, folders), folder, int8=True)
    text = json.dumps(about | memory, indent=2, ensure_ascii=False)
    (folder / ABOUT).write_text(text + "\n", encoding="utf-8")
    _save_code(folder)
    return agreement
