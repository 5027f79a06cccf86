"""Adapt a text model to a new domain, with no target labels or a few. Names not listed here are private."""

from acclimate._api import fit, load
from acclimate._data.examples import PredictedEvent, Prediction
from acclimate._errors import AcclimateWarning, InputError
from acclimate._model import Model
from acclimate._version import __version__

__all__ = ["AcclimateWarning", "InputError", "Model", "PredictedEvent", "Prediction", "__version__", "fit", "load"]
