"""Arguments that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from acclimate._data.formats.detection import FORMATS
from acclimate._data.inputs import ROLES
from acclimate._errors import InputError

Many = list[str] | None
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. CUDA is used where there is one.")]
Folder = Annotated[Path, Argument(help="A model folder.", metavar="DIR")]
File = Annotated[Path, Argument(help="A file or folder of examples.", metavar="PATH")]
_Command = Callable[..., None]

_READING = {
    "task": ("TASK", "classify, match or events."),
    "format": ("FORMAT", f"{', '.join(FORMATS)}."),
    "encoding": ("NAME", "Such as utf-8, utf-16 or cp1252."),
    "text_column": ("COLUMN", "A name or a 0-based index."),
    "pair_column": ("COLUMN", "The second text, for match."),
    "label_column": ("COLUMN", "A name or a 0-based index."),
    "label_map": ("OLD=NEW", "Rename a label; an empty NEW drops it."),
}


def key_value(item: str, flag: str, form: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} takes {form}, not {item!r}.")
    return key.strip(), value


def _reading_flag(name: str) -> inspect.Parameter:
    metavar, meaning = _READING[name]
    flag = f"--{name.replace('_', '-')}"
    option = Option(flag, help=meaning, metavar=metavar, rich_help_panel="Reading (detected when left out)")
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Many, option])


def _as_read(flags: Mapping[str, Many], *, roles: bool) -> dict[str, Any]:
    read: dict[str, Any] = {}
    for name, given in flags.items():
        for value in given or []:
            role, colon, rest = value.partition(":")
            key, value = (f"{role}:{name}", rest) if roles and colon and role in ROLES else (name, value)
            if name == "label_map":
                read.setdefault(key, {}).update([key_value(value, "--label-map", "OLD=NEW")])
            else:
                read[key] = value
    return read


def reads(*, roles: bool = False) -> Callable[[_Command], _Command]:
    """Give a command the reading flags, which it receives as the API's `read` in its first parameter.

    With `roles`, `target:body` limits a value to one input.
    """

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def run(**given: Any) -> None:
            flags = {name: given.pop(name) for name in _READING}
            command(_as_read(flags, roles=roles), **given)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *map(_reading_flag, _READING)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
