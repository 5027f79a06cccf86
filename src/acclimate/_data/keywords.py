"""Messages are written for the command line. A caller in Python gets each flag as its keyword."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from acclimate._errors import InputError

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
_READING = ("task", "format", "encoding", "text_column", "pair_column", "label_column", "label_map")
_MESSAGE = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`"""  # The user's own text, and commands.
    r"|(?<![\w/-])--(?P<flag>[a-z][a-z0-9]*(?:-[a-z]+)*)"
    r"(?: (?P<value>'[^']*'|[\w:][\w:-]*=[\w-]*|(?:text|tsv|document|events|cp1251)\b))?"
)


def _keyword(found: re.Match[str]) -> str:
    if found["flag"] is None:
        return found[0]
    name, value = found["flag"].replace("-", "_"), found["value"] and found["value"].strip("'")
    if name not in _READING:
        name = "from_model" if name == "from" else name
        return f"`{name}`{found[0].removeprefix('--' + found['flag'])}"
    if name == "label_map" and value:
        role, old, new = re.split(r"^(source:|source-dev:|shots:|machine-labels:|)(.*?)(?:=|$)", value, maxsplit=1)[1:]
        return f"read={ {role + name: {old: new}}!r}"
    return f"read={{{name!r}: {repr(value) if value else '...'}}}"


def as_keywords(message: str) -> str:
    """With `read={'format': 'text'}` for `--format text`, and `from_model` for `--from`."""
    return message if ON_COMMAND_LINE.get() else _MESSAGE.sub(_keyword, message)


@contextmanager
def keyword_errors() -> Iterator[None]:
    """A decorator for the public calls."""
    try:
        yield
    except InputError as error:
        error.args = (as_keywords(str(error)),)
        raise
