"""Printing. Labels, columns and file names come from other people's files, and must not steer the terminal."""

import json
import re
import sys

# Control codes, line and paragraph separators, overrides of the writing direction, and lone surrogates.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, with each control character spelled as Python does."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def print_lines(*lines: str) -> None:
    """Results, on stdout."""
    print(*map(printable, lines), sep="\n")


def say(*lines: str) -> None:
    """Progress, warnings and errors, on stderr."""
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """On one line of stdout. JSON's own escapes lose nothing, and `json` uses them only below U+0020."""
    print(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False)))
