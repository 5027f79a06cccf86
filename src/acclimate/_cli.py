"""The command line. Results go to stdout, progress and warnings to stderr. Exit 2 means bad input or usage."""

import io
import json
import os
import sys
import tomllib
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from acclimate import _api
from acclimate._data.inputs import ROLES
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._data.writing import check_output, write_jsonl, write_rows
from acclimate._errors import AcclimateWarning, InputError, TrainingError
from acclimate._methods import REGISTRY, get_method
from acclimate._methods.settings import Settings, show
from acclimate._version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _reading(flag: str, meaning: str, metavar: str) -> Any:
    return Option(flag, help=meaning, metavar=metavar, rich_help_panel="Reading (detected when left out)")


_Many = list[str] | None
_Task = Annotated[str | None, _reading("--task", "classify, match or events.", "TASK")]
_Format = Annotated[_Many, _reading("--format", "jsonl, csv, tsv or text.", "FORMAT")]
_Encoding = Annotated[_Many, _reading("--encoding", "UTF-8 unless given.", "NAME")]
_Text = Annotated[_Many, _reading("--text-column", "A name or a 0-based index.", "COLUMN")]
_Pair = Annotated[_Many, _reading("--pair-column", "The second text, for match.", "COLUMN")]
_Label = Annotated[_Many, _reading("--label-column", "A name or a 0-based index.", "COLUMN")]
_LabelMap = Annotated[_Many, _reading("--label-map", "Rename a label; an empty NEW drops it.", "OLD=NEW")]
_Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. CUDA is used where there is one.")]
_Folder = Annotated[Path, Argument(help="A model folder.", metavar="DIR")]
_File = Annotated[Path, Argument(help="A file of examples.", metavar="PATH")]


def _key_value(item: str, flag: str, form: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} takes {form}, not {item!r}.")
    return key.strip(), value


def _read_flags(context: typer.Context, *, roles: bool = False) -> dict[str, Any]:
    """The reading flags as the API's `read`. With `roles`, `target:body` limits a value to one input."""
    read: dict[str, Any] = {}
    for name in (item.name for item in fields(ReadOptions)):
        given = context.params[name] or []
        for value in [given] if isinstance(given, str) else given:
            role, colon, rest = value.partition(":")
            key, value = (f"{role}:{name}", rest) if roles and colon and role in ROLES else (name, value)
            if name == "label_map":
                read.setdefault(key, {}).update([_key_value(value, "--label-map", "OLD=NEW")])
            else:
                read[key] = value
    return read


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}.") from None


def _print_scores(scores: dict[str, float], prefix: str = "") -> None:
    for name, value in scores.items():
        print(f"{prefix}{name}: {value if name == 'examples' else format(value, '.4f')}")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    """Adapt a text model to a new domain, with no target labels or a few."""


@app.command()
def fit(
    context: typer.Context,
    out: Annotated[Path, Option(help="The model folder to write. It must be new or empty.")],
    source: Annotated[list[Path] | None, Option(help="Labelled examples. Repeat for several domains.")] = None,
    target: Annotated[Path | None, Option(help="Target text. Labels in it are never read.")] = None,
    shots: Annotated[Path | None, Option(help="A few labelled target examples.")] = None,
    source_dev: Annotated[Path | None, Option(help="Without it, some of the source is held out.")] = None,
    method: Annotated[str | None, Option(help=f"Required: {', '.join(REGISTRY)}.")] = None,
    backbone: Annotated[str | None, Option(help=f"An encoder's name or folder. {_api.DEFAULT_BACKBONE}")] = None,
    architecture: Annotated[str | None, Option(help="For match: cross-encoder (the default) or bi-encoder.")] = None,
    preset: Annotated[str | None, Option(help="paper: the method's model and settings as published.")] = None,
    settings: Annotated[_Many, Option("--set", help="See `acclimate methods`.", metavar="KEY=VALUE")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings. --set wins over it.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same model on a CPU.")] = 0,
    device: _Device = None,
    task: _Task = None,
    format: _Format = None,
    encoding: _Encoding = None,
    text_column: _Text = None,
    pair_column: _Pair = None,
    label_column: _Label = None,
    label_map: _LabelMap = None,
) -> None:
    """Train a model for the target domain. A role limits a reading flag to one input: --text-column target:body."""
    chosen = _read_config(config) if config else {}
    chosen.update(_key_value(item, "--set", "KEY=VALUE") for item in settings or [])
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
        read=_read_flags(context, roles=True),
        seed=seed,
        device=device,
    )
    _print_scores(model.report["source_dev"], "source dev ")
    print(f"Saved the model in {out}")


@app.command()
def predict(
    context: typer.Context,
    folder: _Folder,
    path: _File,
    out: Annotated[Path | None, Option(help="A new .jsonl or .csv file, in place of stdout.")] = None,
    device: _Device = None,
    task: _Task = None,
    format: _Format = None,
    encoding: _Encoding = None,
    text_column: _Text = None,
    pair_column: _Pair = None,
    label_column: _Label = None,
    label_map: _LabelMap = None,
) -> None:
    """Write one prediction for each example, in order, as JSON Lines."""
    if out is not None:
        check_output(out)
    rows = _api.load(folder, device=device).predict(path, read=_read_flags(context))
    if out is None:
        write_jsonl(rows, sys.stdout)
    else:
        write_rows(rows, out)


@app.command()
def evaluate(
    context: typer.Context,
    folder: _Folder,
    path: _File,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    device: _Device = None,
    task: _Task = None,
    format: _Format = None,
    encoding: _Encoding = None,
    text_column: _Text = None,
    pair_column: _Pair = None,
    label_column: _Label = None,
    label_map: _LabelMap = None,
) -> None:
    """Score a model on labelled examples."""
    scores = _api.load(folder, device=device).evaluate(path, read=_read_flags(context))
    if as_json:
        print(json.dumps(scores))
    else:
        _print_scores(scores)


@app.command()
def convert(
    context: typer.Context,
    path: _File,
    task: _Task = None,
    format: _Format = None,
    encoding: _Encoding = None,
    text_column: _Text = None,
    pair_column: _Pair = None,
    label_column: _Label = None,
    label_map: _LabelMap = None,
) -> None:
    """Print the examples as they were read, as JSON Lines."""
    examples = read_examples(path, ReadOptions.parse(_read_flags(context)))
    write_jsonl((example.to_json() for example in examples), sys.stdout)


def _print_settings(kind: type[Settings], skipped: set[str]) -> None:
    for item in fields(kind):
        if item.name not in skipped:
            choices = " | ".join(map(show, item.metadata["choices"]))
            meaning = item.metadata["meaning"] + (f" ({choices})" if choices else "")
            print(f"    {f'{item.name}={show(item.default)}':<26}{meaning}")


@app.command()
def methods() -> None:
    """List each method, what it needs, and its settings with their defaults."""
    for name in REGISTRY:
        method = get_method(name)
        print(f"{name}\n  {method.summary}")
        print(f"  Needs {' and '.join(f'--{role}' for role in method.needs)}. Tasks: {', '.join(method.tasks)}.")
        _print_settings(method.settings, {item.name for item in fields(Settings)})
        print(f"  --preset paper: {' '.join(f'{key}={show(value)}' for key, value in method.paper.items())}\n")
    print("Settings of every method")
    _print_settings(Settings, set())


@app.command()
def demo(
    backbone: Annotated[str | None, Option(help="An encoder's name or folder.")] = None, device: _Device = None
) -> None:
    """Adapt a pretrained model on a small bundled sample, and print the score before and after."""
    from acclimate._demo import run_demo

    run_demo(backbone, device)


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    with warnings.catch_warnings():
        warnings.simplefilter("always", AcclimateWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="acclimate")
        except (InputError, TrainingError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
