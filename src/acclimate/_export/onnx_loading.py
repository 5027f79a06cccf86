"""Opening an ONNX export with Acclimate's own runtime. The folder's code is never run, and torch is not imported."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from acclimate._errors import InputError
from acclimate._runtime.examples import Example
from acclimate._runtime.exported import ABOUT, load_predictor
from acclimate._runtime.onnx_encoder import OnnxEncoder
from acclimate._runtime.predictor import Predictor
from acclimate._storage.memory import memory_of
from acclimate._storage.upgrade import upgrade_export


def _read_about(path: Path) -> dict[str, Any]:
    try:
        about = dict(json.loads((path / ABOUT).read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{ABOUT} is not the JSON that was written ({error})") from error
    return upgrade_export(about, str(path))


def _check(predictor: Predictor[OnnxEncoder]) -> None:
    """For values that would give scores that mean nothing. Others fail as soon as a text is read."""
    task, calibration, weights = predictor.task, predictor.calibration, [item.weight for item in predictor.members]
    if not (sum(weights) > 0 and min(weights) >= 0):
        raise ValueError(f"{ABOUT} must list members whose weights are 0 or more, and not all 0")
    if len({label for label in task.labels if isinstance(label, str)}) != len(task.labels):
        raise ValueError(f"the labels in {ABOUT} must be distinct strings")
    if calibration and not (calibration.factor > 0 and len(calibration.offsets) == task.tag_count):
        raise ValueError(f"the calibration in {ABOUT} must have a factor above 0, and {task.tag_count} offsets")
    longest = max(item.encoder.preprocessor.spec.max_length for item in predictor.members)
    if longest < 8 or not np.isfinite(predictor.probabilities([Example("a", "b")])).all():
        raise ValueError(f"the numbers in {ABOUT} give no scores")


def open_export(path: Path) -> tuple[Predictor[OnnxEncoder], dict[str, Any]]:
    """The predictor, and what it remembers of its data."""
    try:
        about = _read_about(path)
        _check(predictor := load_predictor(path, about))
        return predictor, memory_of(about)
    except InputError:
        raise
    except Exception as error:  # tokenizers and onnxruntime raise nothing narrower for a bad file.
        cause = f"{ABOUT} lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The ONNX export {path} is damaged: {cause:.300}.") from error
