"""Adapt a text model to a new domain, with no target labels or a few. Names not listed here are private."""

import typing as _typing

from acclimate._api.fit import fit, load
from acclimate._api.model import Model
from acclimate._api.results import Check, Evaluation, Report, Suggestion, Verdict
from acclimate._errors import AcclimateWarning, InputError
from acclimate._runtime.examples import PredictedEvent, Prediction
from acclimate._version import __version__

__all__ = [
    "AcclimateClassifier",
    "AcclimateWarning",
    "Check",
    "Evaluation",
    "InputError",
    "Model",
    "PredictedEvent",
    "Prediction",
    "Report",
    "Suggestion",
    "Verdict",
    "__version__",
    "fit",
    "load",
]

if _typing.TYPE_CHECKING:
    from acclimate._api.estimator import AcclimateClassifier
else:

    def __getattr__(name):
        # scikit-learn takes a second to import, which `acclimate --help` should not wait for.
        if name != "AcclimateClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from acclimate._api.estimator import AcclimateClassifier

        return AcclimateClassifier

    def __dir__():
        return sorted({*globals(), *__all__})
