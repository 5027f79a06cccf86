"""Run `python predict.py < examples.jsonl`, or import this and call `Model().predict(["a text"])`."""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

HERE = Path(__file__).resolve().parent

# The code beside this file gets a name of its own, so that one process can serve exports of different releases.
_spec = ModuleSpec(f"acclimate_runtime_{uuid4().hex}", None)
_spec.submodule_search_locations = [str(HERE / "runtime")]
sys.modules[_spec.name] = module_from_spec(_spec)
_exported = import_module(f"{_spec.name}.exported")


def Model(folder: str | Path = HERE, workers: int | None = os.cpu_count(), threads: int = 1) -> Any:
    """`workers` batches run at once, on `threads` threads each. For one text at a time, raise `threads`."""
    return _exported.ExportedModel(folder, workers, threads)


if __name__ == "__main__":
    Model().main()
