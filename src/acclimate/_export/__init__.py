"""A fitted model as a folder that runs without Acclimate. It is checked before it gets its name."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from acclimate._atomic import require_free, staged
from acclimate._distributed import ONE_PROCESS
from acclimate._errors import InputError, listed, warn

if TYPE_CHECKING:
    from acclimate._runtime.examples import Example
    from acclimate._runtime.predictor import Member
    from acclimate._storage.model_folder import Contents

FORMATS = ("onnx", "transformers")
_READ_FIRST = {"onnx": "export.json", "transformers": "config.json"}  # Without it, an export does not load.


def check_request(path: Path, to: str, *, int8: bool, target: bool = False) -> None:
    """What can be refused before a model is loaded."""
    if to not in FORMATS:
        raise InputError(f"Cannot export to {to!r}. The formats are {listed(FORMATS)}.")
    if int8 and to != "onnx":
        raise InputError("Only an ONNX export can be int8. Use --to onnx, or leave out --int8.")
    if target and to != "transformers":
        raise InputError("Only a transformers export reads texts. Use --to transformers, or leave out --target.")
    if to == "onnx" and (missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]):
        raise InputError(
            f"An ONNX export needs {listed(missing)}. Install Acclimate's onnx extra, "
            'with pip install ".[onnx]" in its checkout, or run pip install onnx onnxruntime onnxscript.'
        )
    require_free(path, folder=True)


def _own_copy(member: "Member") -> "Member":
    """On the CPU, and free to be changed. A member that no format can hold is refused."""
    from acclimate._encoders.architectures import PLAIN_ENCODERS

    if (architecture := member.network.shape.architecture) not in PLAIN_ENCODERS:
        raise InputError(
            f"A {architecture} network cannot be exported: only {listed(PLAIN_ENCODERS)} can. "
            "Serve this model with acclimate.load, or fit one of those."
        )
    if not hasattr(member.task.tokenizer, "backend_tokenizer"):
        raise InputError(
            f"This model cannot be exported, as the tokenizers library cannot run its "
            f"{type(member.task.tokenizer).__name__}. Serve it with acclimate.load, or fit on another backbone."
        )
    network = deepcopy(member.network).cpu().eval()
    network.processes = ONE_PROCESS
    return replace(member, network=network, own_tags=())


def _fold_calibration(members: list["Member"]) -> list["Member"]:
    """Into the networks, where that gives the same probabilities, so that their own logits are calibrated."""
    import torch

    if not (calibration := members[0].calibration) or not (len(members) == 1 or members[0].adds_logits):
        return members
    for member in members:
        offsets = torch.tensor(member.logit_offset) + torch.tensor(calibration.offsets)
        member.network.rescale(calibration.factor, calibration.factor * offsets)
    return [replace(member, calibration=None, logit_offset=(0.0,) * member.task.tag_count) for member in members]


def export(contents: "Contents", path: Path, to: str, *, int8: bool, target: Sequence["Example"] = ()) -> float:
    """Returns how often the export agrees with the model."""
    import torch

    from acclimate._export.card import render_card

    check_request(path, to, int8=int8)
    if to == "onnx" and any(member.own_tags for member in contents.members):
        warn("The export reads words as an adapted tagger does, and not as pipeline does, so some spans can differ.")
    members = _fold_calibration([_own_copy(member) for member in contents.members])
    with staged(path, folder=True, last=_READ_FIRST[to]) as folder, torch.random.fork_rng(devices=[]), torch.no_grad():
        if to == "onnx":
            from acclimate._export.onnx_folder import write_onnx

            agreement, script = write_onnx(members, contents.description["task"], folder, int8=int8)
            card, share = render_card(contents, to, agreement, script, int8=int8), agreement.same_share
        else:
            from acclimate._export.texts import split_texts
            from acclimate._export.transformers_folder import write_transformers

            written, script = write_transformers(members, contents.members, split_texts(contents.files, target), folder)
            card, share = render_card(contents, to, written, script, int8=int8), written.share
        (folder / "README.md").write_text(card, encoding="utf-8")
    return share
