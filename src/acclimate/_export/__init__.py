"""A fitted model as a folder that runs without Acclimate. It is checked before it gets its name."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._atomic import require_free, staged
from acclimate._errors import InputError, listed

if TYPE_CHECKING:
    from acclimate._encoders.encoder import NetworkEncoder
    from acclimate._runtime.examples import Example
    from acclimate._storage.contents import Contents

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


def _require_exportable(encoder: "NetworkEncoder") -> None:
    from acclimate._encoders.architectures import PLAIN_ENCODERS

    if (architecture := encoder.network.shape.architecture) not in PLAIN_ENCODERS:
        raise InputError(
            f"A {architecture} network cannot be exported: only {listed(PLAIN_ENCODERS)} can. "
            "Serve this model with acclimate.load, or fit one of those."
        )
    if not hasattr(encoder.tokenizer.pretrained, "backend_tokenizer"):
        raise InputError(
            f"This model cannot be exported, as the tokenizers library cannot run its "
            f"{type(encoder.tokenizer.pretrained).__name__}. Serve it with acclimate.load, or fit on another backbone."
        )


def _usage(**values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(loader=PackageLoader(__name__), undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template("usage.md.jinja").render(values)


def export(contents: "Contents", path: Path, to: str, *, int8: bool, texts: Sequence["Example"] = ()) -> float:
    """Returns how often the two agree. `texts` are to distil from and measure on, with the target's first."""
    import torch

    from acclimate._encoders.encoder import on_engine
    from acclimate._report.card import model_card
    from acclimate._storage.memory import memory_of

    check_request(path, to, int8=int8)
    # An export holds the float32 weights, so another engine's rounding is no fault of its own.
    predictor, memory = on_engine(contents.predictor, "float32"), memory_of(contents.description)
    for member in predictor.members:
        _require_exportable(member.encoder)
    with staged(path, folder=True, last=_READ_FIRST[to]) as folder, torch.random.fork_rng(devices=[]), torch.no_grad():
        if to == "onnx":
            from acclimate._export.onnx_folder import write_onnx

            agreement = write_onnx(predictor, memory, folder, int8=int8)
            share, facts = agreement.same_share, {"agreement": agreement, "int8": int8}
        else:
            from acclimate._export.transformers_folder import write_transformers

            written = write_transformers(predictor, memory, texts, folder)
            share, facts = written.share, written._asdict()
        usage = _usage(to=to, unit=predictor.task.unit, **facts)
        card = model_card(contents.description, contents.report, predictor, library=to, usage=usage)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return share
