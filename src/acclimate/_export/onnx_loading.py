"""An ONNX export as members that predict. The tasks tokenise and decode, and the folder's script is never run."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import onnxruntime  # type: ignore[import-untyped]
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from acclimate._encoders.batch import Chunk
from acclimate._encoders.network import Network, Shape
from acclimate._errors import InputError
from acclimate._export.onnx_format import ABOUT, GRAPH, TOKENIZER, TOKENS_AT_ONCE, named_inputs, read_about
from acclimate._runtime.examples import Example
from acclimate._runtime.predictor import Calibration, Member


class _OnnxNetwork(Network):
    """A graph in onnxruntime, set up and batched as in the export's script, since int8 scores depend on the batch."""

    def __init__(self, file: Path, entry: Mapping[str, Any], *, label_sets: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # An error is raised, and need not be printed too.
        session = onnxruntime.InferenceSession(
            str(file), options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        inputs = [item.name for item in session.get_inputs()]
        architecture = "bi-encoder" if "pair_input_ids" in inputs else "cross-encoder"
        reading = {item.name: entry[item.name] for item in fields(Shape) if item.name in entry}
        # Only what the task needs is known. The rest is inside the graph.
        super().__init__(Shape(architecture, "frozen", 0, "", False, (), label_sets=label_sets, **reading))
        self.file, self.session, self.inputs = file, session, inputs
        self.encoder, self.head = nn.Identity(), nn.Sequential()
        self.eval()

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def features(self, chunk: Chunk) -> Tensor:
        raise InputError("An ONNX graph gives only its logits.")

    def _run(self, given: Mapping[str, Tensor], rows: slice) -> Tensor:
        try:
            (logits,) = self.session.run(None, {name: given[name][rows].numpy() for name in self.inputs})
        except Exception as error:  # onnxruntime's errors share no other class.
            raise InputError(f"{self.file} cannot run what {ABOUT} describes ({error!r:.200}).") from error
        return torch.from_numpy(logits)

    def logits(self, chunk: Chunk) -> Tensor:
        given = named_inputs(chunk)
        step = max(1, TOKENS_AT_ONCE // sum(view.ids.shape[1] for view in chunk.views))
        starts = range(0, len(given["input_ids"]), step)
        logits = torch.cat([self._run(given, slice(start, start + step)) for start in starts])
        return logits if chunk.unit_positions is None else logits[chunk.unit_rows, chunk.unit_positions]


def _load_tokenizer(file: Path, entry: Mapping[str, Any], inputs: list[str]) -> PreTrainedTokenizerFast:
    try:
        core = Tokenizer.from_file(str(file))
    except Exception as error:
        raise ValueError(f"{file.parent.name}/{file.name} cannot be read ({error})") from error
    # The task asks only which tokens are reserved, so they take the other roles in any order.
    reserved = set(entry.get("reserved_ids", ())) - {entry["pad_id"]}
    roles = dict(zip(("bos", "eos", "cls", "sep", "mask"), reserved, strict=False))
    roles |= {"pad": entry["pad_id"], "unk": entry["unknown_id"]}
    special = core.get_added_tokens_decoder()  # An id of 0 may only stand in for a token that the tokenizer lacks.
    tokens: dict[str, Any] = {f"{role}_token": special[at] for role, at in roles.items() if at in special}
    return PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=inputs, **tokens)


def _load_member(entry: Mapping[str, Any], about: Mapping[str, Any], path: Path) -> Member:
    folder = path / Path(entry["folder"]).name
    if missing := [name for name in (GRAPH, TOKENIZER) if not (folder / name).is_file()]:
        raise ValueError(f"it has no {folder.name}/{missing[0]}")
    network = _OnnxNetwork(folder / GRAPH, entry, label_sets=about.get("label_sets", False))
    tokenizer = _load_tokenizer(folder / TOKENIZER, entry, network.inputs)
    task = network.shape.build_task(about["task"], about["labels"], tokenizer)
    calibration = None
    if found := about.get("calibration"):
        if len(found["offsets"]) != task.tag_count:
            raise ValueError(f"the offsets of calibration in {ABOUT} must be {task.tag_count} numbers")
        calibration = Calibration(found["factor"], tuple(found["offsets"]))
    offset = (0.0,) * task.tag_count  # The graph has added it.
    member = Member(
        network, task, folder.name, None, offset, entry["weight"], about.get("adds_logits", False), calibration
    )
    if member.logits([Example("a", "b")]).shape != (1, task.tag_count):
        raise ValueError(f"{folder.name}/{GRAPH} does not fit the task and the labels in {ABOUT}")
    return member


def load_members(path: Path) -> tuple[str, list[Member]]:
    """The name of the task, and the members."""
    try:
        about = read_about(path)
        return about["task"], [_load_member(entry, about, path) for entry in about["members"]]
    except InputError:
        raise
    except Exception as error:  # tokenizers and onnxruntime raise nothing narrower for a bad file.
        raise InputError(f"The ONNX export {path} is damaged: {str(error).rstrip('.'):.300}.") from error
