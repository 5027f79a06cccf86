"""Private modules of the first release that have moved since. Its pickled estimators name them, and so do methods
written from its docs, so each old name still imports.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MODULES = {
    "_estimator": "_api.estimator",
    "_model": "_api.model",
    "_folder": "_storage.model_folder",
    "_team": "_distributed",
    "_tasks.sequence": "_tasks.texts",
    "_models.member": "_inference.member",
    "_methods.weighting": "_methods.baselines.weighting",
    **{
        f"_models.{name}": f"_models.baselines.{name}"
        for name in ("masker", "matchers", "readers", "recurrent", "word_vectors")
    },
}
_NAMES = {"Team": "ProcessGroup"}


class _Importer:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and old in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        moved = import_module(f"{__package__}.{_MODULES[module.__name__.partition('.')[2]]}")

        def find(name: str) -> Any:
            return getattr(moved, _NAMES.get(name, name))

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.append(_Importer())
