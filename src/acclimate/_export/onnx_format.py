"""What the writer and the reader of an ONNX export share. docs/deployment.md describes the format."""

import json
from pathlib import Path
from typing import Any

from torch import Tensor

from acclimate._encoders.batch import Chunk
from acclimate._errors import InputError
from acclimate._storage.manifest import check_export

FORMAT_VERSION = 2  # The first release's exports have no version.
ABOUT, GRAPH, TOKENIZER = "export.json", "model.onnx", "tokenizer.json"
TOKENS_AT_ONCE = 256  # Small batches stay in the CPU's cache.


def named_inputs(chunk: Chunk) -> dict[str, Tensor]:
    """All that a graph may take."""
    first, *others = chunk.views
    inputs = {"input_ids": first.ids, "attention_mask": first.mask}
    if first.types is not None:
        inputs["token_type_ids"] = first.types
    if first.second is not None:
        inputs["pair_start"] = first.second.unsqueeze(1)
    for view in others:
        inputs |= {"pair_input_ids": view.ids, "pair_attention_mask": view.mask}
    return inputs


def read_about(path: Path) -> dict[str, Any]:
    """Raises `ValueError` if the file is damaged."""
    try:
        about = dict(json.loads((path / ABOUT).read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{ABOUT} is not the JSON that was written ({error})") from error
    if (version := about.get("format_version", 1)) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format_version {version!r:.20}, and this Acclimate reads exports up to {FORMAT_VERSION}. "
            "Upgrade Acclimate."
        )
    check_export(about, ABOUT)
    if version == 1 and any("prompt" in entry for entry in about["members"]):
        raise InputError(
            f"{path} was exported by a version between two releases, which left out of {ABOUT} how to combine its "
            "scores. Its predict.py still runs. To open it here, export the model again."
        )
    return about
