"""The errors and the warning that users see."""

import warnings
from collections.abc import Iterable

from acclimate._terminal import printable


class InputError(ValueError):
    """Bad data, settings or usage. The message names the cause and, where there is one, the remedy."""


class BadRowsError(InputError):
    """The message has a line for each."""


class TrainingError(RuntimeError):
    """A run that cannot go on."""


class AcclimateWarning(UserWarning):
    """Something about the data or the model that needs a look but does not stop the run."""


def warn(message: str) -> None:
    warnings.warn(printable(message), AcclimateWarning, stacklevel=2)


def listed(names: Iterable[object], most: int = 40) -> str:
    """Quote names for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"
