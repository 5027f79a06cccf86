"""The command that runs a grid of methods and prints its tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from acclimate._cli.flags import METRIC_NAMES, Device, Many, Other, key_values
from acclimate._errors import InputError, TrainingError
from acclimate._terminal import print_lines

_SCALE = "small: MiniLM-L6 on part of the data. paper: the published model, settings and protocol, for a GPU."
_SET = "For each method that has the setting. It wins over the scale's."


def _names(given: Many) -> list[str]:
    return list(dict.fromkeys(name.strip() for item in given or [] for name in item.split(",") if name.strip()))


def _seeds(given: Many) -> list[int]:
    try:
        return list(dict.fromkeys(map(int, _names(given))))
    except ValueError as error:
        raise InputError(f"--seeds takes whole numbers, such as 0,1,2, not {','.join(_names(given))!r}.") from error


def bench(
    suite: Annotated[str, Argument(help="shifts, ace05, fdu-mtl or mwr.", metavar="SUITE")],
    out: Annotated[Path, Option(help="Where runs and tables are kept. A stopped grid goes on.", metavar="DIR")],
    data: Annotated[Path | None, Option(help="The suite's corpora, or a folder of shifts.", metavar="DIR")] = None,
    scale: Annotated[str, Option(help=_SCALE, metavar="NAME")] = "small",
    methods: Annotated[Many, Option(help="Such as auto:no-shots,mwr@bi-encoder,frozen.", metavar="A,B")] = None,
    cells: Annotated[Many, Option(help="Columns of the tables. --dry-run lists them.", metavar="A,B")] = None,
    seeds: Annotated[Many, Option(help="0, or the paper's number of them.", metavar="0,1,2")] = None,
    split: Annotated[str, Option(help="test, or dev for shifts that have one.", metavar="NAME")] = "test",
    backbone: Annotated[
        str | None, Option(help="An encoder's name or folder, in place of the scale's.", metavar="NAME")
    ] = None,
    word_vectors: Annotated[
        Path | None, Option(help="A GloVe text file, for the systems that read one.", metavar="FILE")
    ] = None,
    settings: Annotated[Many, Option("--set", help=_SET, metavar="KEY=VALUE")] = None,
    flip: Annotated[float, Option(help="For shifts: the share of source labels to make wrong.", metavar="SHARE")] = 0,
    skew: Annotated[
        float, Option(help="For shifts: the target's share of the first of two classes.", metavar="SHARE")
    ] = 0,
    metric: Annotated[str | None, Option(help=f"To score by, and for auto: {METRIC_NAMES}", metavar="NAME")] = None,
    other: Other = None,
    jobs: Annotated[int, Option(help="Processes side by side.", min=1, metavar="N")] = 1,
    device: Device = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs and estimate their time.")] = False,
    no_tables: Annotated[bool, Option("--no-tables", help="Only run and store.")] = False,
    tables_only: Annotated[bool, Option("--tables-only", help="Only make tables, of all that is stored.")] = False,
) -> None:
    """Compare methods on your own shifts, or make the tables of the MSP-DA and MWR papers."""
    from acclimate._bench.grid import plan_runs
    from acclimate._bench.results import ResultStore
    from acclimate._bench.setup import Setup
    from acclimate._bench.suites import get_suite
    from acclimate._bench.tables import write_tables

    get_suite(suite)
    chosen = key_values(settings, "--set")
    setup, store = (
        Setup(suite, scale, split, backbone, word_vectors, chosen, flip, skew, metric, other=other),
        ResultStore(out),
    )
    if tables_only:
        if dry_run or no_tables:
            raise InputError("--tables-only goes with neither --dry-run nor --no-tables.")
        return print_lines(*write_tables(store, setup).splitlines())
    if data is None:
        raise InputError("Give the folder of the suite's data with --data, or --tables-only for what is stored.")
    runs = plan_runs(data, setup, _names(methods), _names(cells), _seeds(seeds), device)
    if dry_run:
        from acclimate._bench.estimate import list_runs

        return print_lines(*list_runs(runs, store))
    from acclimate._bench.running import run_all

    failed = run_all(runs, store, jobs)
    if not no_tables and failed < len(runs):
        print_lines(*write_tables(store, setup, {run.key for run in runs}).splitlines())
    if failed:
        raise TrainingError(f"{failed} of {len(runs)} runs failed. The same command tries them again.")
