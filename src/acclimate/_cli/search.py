"""The command that searches MSP-DA's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._cli.flags import Device, Many, key_values, reads
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._errors import InputError
from acclimate._terminal import print_lines, say

_DEV = "Labelled target examples to select on: an oracle. Without it, held-out source is used."


def _print_summary(summary: Mapping[str, Any], out: Path) -> None:
    for row in summary["trials"]:
        score = "failed" if row["score"] is None else f"{row['score']:.1f}"
        settings = " ".join(f"{name}={value}" for name, value in row["settings"].items())
        print_lines(f"{row['trial']}: {score} {settings}")
    best = summary["best"]
    print_lines(
        "",
        f"Best: {best['trial']}, {summary['metric']} {best['score']:.1f} on {summary['examples']:,} examples.",
        summary["statement"],
        f"Its settings are in {out / 'best.toml'}, for `acclimate fit --method {summary['method']} --config`.",
    )


@reads(roles=True)
def search(
    read: dict[str, Any],
    source: Annotated[list[Path], Option(help="Labelled examples. Repeat for several domains.", metavar="PATH")],
    target: Annotated[
        list[Path], Option(help="Target text. Labels in it are never read. Repeat to pool.", metavar="PATH")
    ],
    out: Annotated[Path, Option(help="Where trials are kept. A stopped search goes on.", metavar="DIR")],
    dev: Annotated[Path | None, Option(help=_DEV, metavar="PATH")] = None,
    trials: Annotated[int, Option(help="How many settings to draw.", min=1, metavar="N")] = 20,
    preset: Annotated[
        str | None, Option(help="paper: MSP-DA's model and other settings as published.", metavar="NAME")
    ] = None,
    settings: Annotated[Many, Option("--set", help="Holds for every trial.", metavar="KEY=VALUE")] = None,
    backbone: Annotated[str | None, Option(help="An encoder's name or folder.", metavar="NAME")] = None,
    seed: Annotated[int, Option(help="Of the draws, and of every trial's training.", metavar="N")] = 0,
    device: Device = None,
) -> None:
    """Search MSP-DA's settings at random, over the ranges in its paper. --dev is read with the target's flags."""
    from acclimate._bench import search as searching
    from acclimate._bench.results import ResultStore
    from acclimate._bench.running import run_all
    from acclimate._bench.setup import Setup

    searching.require_optuna()
    if preset not in (None, "paper"):
        raise InputError(f"Unknown preset {preset!r}. The only preset is 'paper'.")
    setup = Setup("search", preset or "small", "dev", backbone, None, key_values(settings, "--set"))
    store, options = ResultStore(out), options_by_role(read)
    inputs = read_inputs({"source": [*source], "target": [*target]}, options)
    say(*inputs.summaries)
    cell = searching.selection_cell(inputs, dev, options["target"].for_model(inputs.task))
    planned = searching.plan_trials(cell, setup, trials, seed, device)
    run_all(planned, store)
    _print_summary(searching.conclude(planned, store), out)
