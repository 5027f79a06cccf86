"""The command line. Results go to stdout, progress and warnings to stderr. Exit 2 means bad input or usage."""

import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup, TyperOption

from acclimate._cli import bench, cache, check, evaluate, export, fit, methods, rows, search, serve, suggest, verify
from acclimate._cli.repeats import Command
from acclimate._data.keywords import ON_COMMAND_LINE
from acclimate._distributed import launched_processes
from acclimate._errors import AcclimateWarning, BadRowsError, InputError, TrainingError
from acclimate._terminal import print_lines, say
from acclimate._training.stopping import raising_on_sigterm
from acclimate._version import __version__


def _with_bare_flags(params: list[Any]) -> list[Any]:
    """typer would show a flag, even --help, as taking a <bool>."""
    for param in params:
        if isinstance(param, TyperOption) and param.is_flag:
            param.metavar = ""
    return params


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _Command(Command):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


app = typer.Typer(cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    *(fit.fit, verify.verify, rows.predict, evaluate.evaluate, suggest.suggest, rows.convert, export.export),
    *(serve.serve, check.check, bench.bench, search.search, methods.methods, cache.cache, fit.demo),
):
    app.command(cls=_Command)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print_lines(__version__)
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    """Adapt a text model to a new domain, with no target labels or a few."""


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    if launched_processes().is_main:
        say(f"warning: {message}")


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    with warnings.catch_warnings(), raising_on_sigterm():
        warnings.simplefilter("always", AcclimateWarning)
        warnings.showwarning = _show_warning
        token = ON_COMMAND_LINE.set(True)
        try:
            app(arguments, prog_name="acclimate")
        except (InputError, TrainingError, OSError) as error:
            message = " ".join([f"error: {error}", *getattr(error, "__notes__", ())])
            say(*message.split("\n") if isinstance(error, BadRowsError) else [message])
            sys.exit(2 if isinstance(error, InputError) else 1)
        finally:
            ON_COMMAND_LINE.reset(token)
