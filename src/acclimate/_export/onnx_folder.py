"""A folder for onnxruntime and tokenizers: a graph and a tokenizer for each member, and a script that runs them."""

import json
from collections.abc import Sequence
from pathlib import Path
from runpy import run_path
from typing import Any

import onnx
import torch
from tokenizers import Tokenizer
from torch import Tensor

from acclimate._export.card import render
from acclimate._export.checking import Agreement, expected_probabilities, require_agreement, sample_examples
from acclimate._export.onnx_format import ABOUT, FORMAT_VERSION, GRAPH, TOKENIZER, TOKENS_AT_ONCE
from acclimate._export.quantising import quantise
from acclimate._export.smoothing import smooth
from acclimate._export.tracing import trace
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Member
from acclimate._tasks.events import EventTask
from acclimate._tasks.texts import TextTask

_SCRIPT = "predict.py"
_LARGEST_FILE = 2_000_000_000  # A protobuf cannot pass 2 GiB.


def _save_graph(graph: onnx.ModelProto, folder: Path) -> None:
    beside = folder / f"{GRAPH}.data"
    beside.unlink(missing_ok=True)
    large = sum(len(item.raw_data) for item in graph.graph.initializer) > _LARGEST_FILE
    onnx.save(graph, folder / GRAPH, save_as_external_data=large, location=beside.name)


def _save_tokenizer(member: Member, folder: Path) -> dict[str, Any]:
    """Returns what else the script needs to know of the member."""
    task, own = member.task, member.task.tokenizer
    tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    tokenizer.no_padding()
    entry: dict[str, Any] = {"folder": folder.name, "weight": member.weight, "max_length": task.max_length}
    entry |= {"pad_id": task.pad_id, "unknown_id": task.unknown_id, "prompt": task.prompt}
    entry |= {"special_tokens": True} if task.special_tokens else {}
    longest = task.max_length
    if isinstance(task, EventTask):
        prefix, suffix = task.frame
        entry |= {"prefix": prefix, "suffix": suffix}
        entry |= {"whole_sentences": task.whole_sentences, "reserved_ids": sorted(task.reserved_ids)}
        longest = (task.max_length - len(prefix) - len(suffix)) // 2  # Of one word.
    if isinstance(task, TextTask) and task.windows > 1:
        entry |= {"windows": task.windows, "window_room": task.window_room}
    if task.whole_sentences:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(longest, direction=own.truncation_side)
    tokenizer.save(str(folder / TOKENIZER))
    return entry


def _describe(members: Sequence[Member], task: str, entries: list[dict[str, Any]], folder: Path) -> str:
    """Write how the members are combined, for a reader and as a script. Returns the script."""
    first = members[0]
    adds_logits = first.adds_logits and len(members) > 1
    about: dict[str, Any] = {"format_version": FORMAT_VERSION, "task": task, "labels": first.task.labels}
    about |= {"label_sets": not first.task.exclusive, "adds_logits": adds_logits, "members": entries}
    if first.calibration:
        about["calibration"] = first.calibration._asdict()
    (folder / ABOUT).write_text(json.dumps(about, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    script = render(
        "predict.py.jinja",
        unit=first.task.unit,
        exclusive=first.task.exclusive,
        windowed=any(member.task.windows > 1 for member in members),
        whole={member.task.whole_sentences for member in members},
        adds_logits=adds_logits,
        calibrates=bool(first.calibration),
        tokens_at_once=TOKENS_AT_ONCE,
    )
    (folder / _SCRIPT).write_text(script, encoding="utf-8")
    return script


def _run_script(folder: Path, examples: Sequence[Example]) -> list[Tensor]:
    """Through the very script that the user gets, so that its tokens and batches are checked too."""
    model = run_path(str(folder / _SCRIPT))["Model"](folder, workers=torch.get_num_threads())
    texts = [item.text if item.text_pair is None else (item.text, item.text_pair) for item in examples]
    return [torch.tensor(found) for found in model.probabilities(texts)]


def write_onnx(members: Sequence[Member], task: str, folder: Path, *, int8: bool) -> tuple[Agreement, str]:
    """Returns how well the folder agrees with the members, and its script."""
    examples = sample_examples(members)
    expected = expected_probabilities(members, examples)
    entries = []
    for index, member in enumerate(members):
        (own := folder / f"member-{index}").mkdir()
        if int8:
            smooth(member, examples[::2])  # The check needs texts that this has not seen.
        _save_graph(trace(member), own)
        entries.append(_save_tokenizer(member, own))
    script = _describe(members, task, entries, folder)
    # Also before int8, whose looser limit would hide a fault of the trace.
    agreement = require_agreement(expected, _run_script(folder, examples))
    if int8:
        for own in (folder / entry["folder"] for entry in entries):
            _save_graph(quantise(own / GRAPH), own)
        agreement = require_agreement(expected, _run_script(folder, examples), int8=True)
    return agreement, script
