"""The command that scores a model."""

import json
from typing import Annotated, Any

from typer import Option

from acclimate import _api
from acclimate._cli.flags import Device, File, Folder, reads


def print_scores(scores: dict[str, float], prefix: str = "") -> None:
    for name, value in scores.items():
        print(f"{prefix}{name}: {value if name == 'examples' else format(value, '.4f')}")


@reads()
def evaluate(
    read: dict[str, Any],
    folder: Folder,
    path: File,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    device: Device = None,
) -> None:
    """Score a model on labelled examples."""
    scores = _api.load(folder, device=device).evaluate(path, read=read)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores)
