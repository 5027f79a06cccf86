"""The registry. A method is a recipe: a function from settings to the stages that the one loop runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate._errors import InputError, listed

if TYPE_CHECKING:
    from acclimate._methods.method import Method

# Imported on demand, so that a misspelt name is refused without waiting for torch.
REGISTRY = {
    "source-only": "plain:SOURCE_ONLY",
    "shots-only": "plain:SHOTS_ONLY",
    "fine-tune": "plain:FINE_TUNE",
    "msp-da": "msp_da.recipe:MSP_DA",
    "mwr": "mwr:MWR",
}


def check_method(name: str | None) -> str:
    if name is None:
        raise InputError(f"Choose a method with --method: {listed(REGISTRY)}. `acclimate methods` describes them.")
    if name not in REGISTRY:
        raise InputError(f"Unknown method {name!r}. The methods are {listed(REGISTRY)}.")
    return name


def get_method(name: str) -> "Method[Any]":
    module, _, attribute = REGISTRY[check_method(name)].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
