"""The suites, by name."""

from acclimate._bench.suites.ace05 import Ace05
from acclimate._bench.suites.base import Suite
from acclimate._bench.suites.fdu_mtl import FduMtl
from acclimate._bench.suites.mwr import Mwr
from acclimate._bench.suites.shifts import Shifts
from acclimate._errors import InputError, listed

SUITES: dict[str, type[Suite]] = {"shifts": Shifts, "ace05": Ace05, "fdu-mtl": FduMtl, "mwr": Mwr}


def get_suite(name: str) -> type[Suite]:
    if name not in SUITES:
        raise InputError(f"Unknown suite {name!r}. The suites are {listed(SUITES)}.")
    return SUITES[name]
