"""A model that was opened from an ONNX export. Importing this module does not import torch."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn, cast

from acclimate._api.model import Model
from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._errors import InputError, warn
from acclimate._storage.contents import Contents


class OnnxModel(Model):
    """It predicts and evaluates. All else needs what only the model folder holds."""

    def __init__(self, path: Path, device: str | None) -> None:
        if not find_spec("onnxruntime"):
            raise InputError(f"{path} is an ONNX export, which needs onnxruntime. Run pip install onnxruntime.")

        from acclimate._export.onnx_loading import open_export

        predictor, memory = open_export(path)
        if device not in (None, "cpu"):
            warn(f"{path} is an ONNX export, so it runs on the CPU and not on {device!r}.")
        description = {"task": predictor.task.name, "labels": predictor.task.labels, "method": "ONNX export"}
        super().__init__(Contents(description | memory, cast(Any, predictor), [], {}))
        self._path = path

    def __reduce__(self) -> NoReturn:
        self._refuse("Pickling needs the model's PyTorch weights")

    def _refuse(self, need: str) -> NoReturn:
        raise InputError(
            f"{need}, and {self._path} is an ONNX export, which only predicts. "
            "Use the model folder that it was exported from."
        )

    def suggest(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("suggest needs the encoder's states")

    def check(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("check needs the encoder's states and the statistics that fit saved")

    def verify(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("verify needs the report and the sample that fit wrote")

    def save(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("Saving needs the model's PyTorch weights")

    def export(self, *arguments: Any, **options: Any) -> NoReturn:
        self._refuse("Exporting needs the model's PyTorch weights")

    def _stream(self, entries: Iterable[Entry], precision: float | None = None) -> Iterator[Result]:
        if precision is not None:
            self._refuse("--precision needs the model's held-out predictions")
        return super()._stream(entries)
