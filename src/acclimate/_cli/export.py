"""The command that makes a model run without Acclimate."""

from pathlib import Path
from typing import Annotated

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.flags import Folder
from acclimate._export import FORMATS, check_request
from acclimate._terminal import say


def export(
    folder: Folder,
    to: Annotated[str, Option(help=f"{' or '.join(FORMATS)}.", metavar="FORMAT")],
    out: Annotated[Path, Option(help="The folder to write. It must be new or empty.", metavar="DIR")],
    int8: Annotated[bool, Option("--int8", help="For onnx: faster on a CPU, and a little less exact.")] = False,
    target: Annotated[
        Path | None,
        Option(help="For transformers: more unlabelled texts to distil from and measure on.", metavar="PATH"),
    ] = None,
    run: Annotated[Path | None, Option(help="The run's folder, if it is not MODEL.run.", metavar="DIR")] = None,
) -> None:
    """Write the model as a folder that runs without Acclimate, checked against PyTorch."""
    check_request(out, to, int8=int8, target=target is not None)
    device = "auto" if to == "transformers" else "cpu"  # Distilling is faster on a GPU.
    model = api.load(folder, device=device, run=run)
    model.export(out, to=to, int8=int8, target=target)
    say(f"Exported the model to {out}. Its README.md says how to run it, and how well it agrees.")
