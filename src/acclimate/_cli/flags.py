"""Arguments that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from acclimate._cli.repeats import last_values, warn_if_repeated
from acclimate._data.formats.detection import FORMATS
from acclimate._data.inputs import ROLES
from acclimate._errors import InputError

Many = list[str] | None
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps (untested). CUDA is used where there is one.", metavar="NAME")
]
Engine = Annotated[str, Option(help="The encoder's arithmetic: auto, float32, bfloat16 or int8.", metavar="NAME")]
Other = Annotated[str | None, Option(help="The class for texts that fit no other.", metavar="LABEL")]
Folder = Annotated[Path, Argument(help="A model folder, an export, or your transformers model.", metavar="MODEL")]
File = Annotated[Path, Argument(help="A file or folder of examples.", metavar="PATH")]
METRIC_NAMES = "accuracy, macro-f1, balanced-accuracy, f1 or f1:LABEL."
_Command = Callable[..., None]

_READING = {
    "task": ("TASK", "classify, match or spans. ner and events mean spans."),
    "format": ("FORMAT", f"{', '.join(FORMATS)}."),
    "encoding": ("NAME", "Such as utf-8, utf-16 or cp1252."),
    "text_column": ("COLUMN", "A name or a 0-based index. Repeat it to join several."),
    "pair_column": ("COLUMN", "The second text, for match."),
    "label_column": ("COLUMN", "A name or a 0-based index."),
    "label_map": ("OLD=NEW", "Rename a label; an empty NEW drops it."),
}


def _key_value(item: str, flag: str, form: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{flag} takes {form}, not {item!r}.")
    return key.strip(), value


def key_values(items: Many, flag: str, form: str = "KEY=VALUE") -> dict[str, str]:
    return last_values(flag, [_key_value(item, flag, form) for item in items or []])


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _reading_flag(name: str) -> inspect.Parameter:
    metavar, meaning = _READING[name]
    option = Option(_flag(name), help=meaning, metavar=metavar, rich_help_panel="Reading (detected when left out)")
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Many, option])


def _by_role(given: Many, *, roles: bool) -> dict[str, list[str]]:
    """The values that name no role are under ""."""
    found: dict[str, list[str]] = {}
    for value in given or []:
        role, colon, rest = value.partition(":")
        role, value = (role, rest) if roles and colon and role in ROLES else ("", value)
        found.setdefault(role, []).append(value)
    return found


def _reading_option(name: str, role: str, values: list[str]) -> object:
    if name == "label_map":
        return key_values(values, _flag(name), "OLD=NEW")
    if name == "text_column" and len(values) > 1:
        return values
    warn_if_repeated(_flag(name), len(values), values[-1], role)
    return values[-1]


def _as_read(flags: Mapping[str, Many], *, roles: bool) -> dict[str, Any]:
    return {
        f"{role}:{name}" if role else name: _reading_option(name, role, values)
        for name, given in flags.items()
        for role, values in _by_role(given, roles=roles).items()
    }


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
