"""The commands that train."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate import _api
from acclimate._cli.evaluate import print_scores
from acclimate._cli.flags import Device, Many, key_value, reads
from acclimate._errors import InputError
from acclimate._methods import REGISTRY


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}.") from None


@reads(roles=True)
def fit(
    read: dict[str, Any],
    out: Annotated[Path, Option(help="The model folder to write. It must be new or empty.")],
    source: Annotated[list[Path] | None, Option(help="Labelled examples. Repeat for several domains.")] = None,
    target: Annotated[Path | None, Option(help="Target text. Labels in it are never read.")] = None,
    shots: Annotated[Path | None, Option(help="A few labelled target examples.")] = None,
    source_dev: Annotated[Path | None, Option(help="Without it, some of the source is held out.")] = None,
    method: Annotated[str | None, Option(help=f"Required: {', '.join(REGISTRY)}.")] = None,
    backbone: Annotated[str | None, Option(help=f"An encoder's name or folder. {_api.DEFAULT_BACKBONE}")] = None,
    architecture: Annotated[str | None, Option(help="For match: cross-encoder (the default) or bi-encoder.")] = None,
    preset: Annotated[str | None, Option(help="paper: the method's model and settings as published.")] = None,
    settings: Annotated[Many, Option("--set", help="See `acclimate methods`.", metavar="KEY=VALUE")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings. --set wins over it.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same model on a CPU.")] = 0,
    device: Device = None,
) -> None:
    """Train a model for the target domain. A role limits a reading flag to one input: --text-column target:body."""
    chosen = _read_config(config) if config else {}
    chosen.update(key_value(item, "--set", "KEY=VALUE") for item in settings or [])
    model = _api.fit(
        source or None,
        target=target,
        shots=shots,
        source_dev=source_dev,
        method=method,
        out=out,
        backbone=backbone,
        architecture=architecture,
        preset=preset,
        settings=chosen,
        read=read,
        seed=seed,
        device=device,
    )
    print_scores(model.report["source_dev"], "source dev ")
    print(f"Saved the model in {out}")


def demo(
    backbone: Annotated[str | None, Option(help="An encoder's name or folder.")] = None, device: Device = None
) -> None:
    """Adapt a pretrained model on a small bundled sample, and print the score before and after."""
    from acclimate._demo import run_demo

    run_demo(backbone, device)
