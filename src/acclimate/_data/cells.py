"""Lists and objects that a table's cell spells out, as JSON, Python or NumPy prints them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from acclimate._data.values import plain

_OPENS = re.compile(r"""\s*(\[|[({]\s*['"])""")
_SCALAR = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?[0-9]{1,20}+(?:\.[0-9]*+)?+)"""
_ITEM = re.compile(rf"np\.\w+\(({_SCALAR})\)|({_SCALAR})")
_FLAT = re.compile(rf"[\[({{]\s*+(?:(?:np\.\w+\({_SCALAR}\)|{_SCALAR})(?:[\s,]++|(?=[\])}}])))*+[\])}}]")
_LONGEST_NESTED = 1_000_000  # Python's parser takes hundreds of bytes for a character.


def unpacked(value: Any) -> Any:
    """The list or object that `value` is or spells out. Anything else, such as `[urgent]`, stays as it is."""
    value = plain(value)
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    if not _OPENS.match(value):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    written = value.strip()
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        # Item by item, since NumPy prints no commas and Python would run the strings together.
        if _FLAT.fullmatch(written):
            return [ast.literal_eval(wrapped or bare) for wrapped, bare in _ITEM.findall(written)]
        if len(written) < _LONGEST_NESTED and written.endswith(("]]", ")]", "}]", "}")):
            return ast.literal_eval(written)
    return value
