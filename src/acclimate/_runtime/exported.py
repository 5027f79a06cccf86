"""An ONNX export as a predictor, and the interface of its `predict.py`. docs/files.md describes the format."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .encoder import Head, build_preprocessor
from .examples import Example, Prediction
from .onnx_encoder import OnnxEncoder, open_session
from .predictor import EXAMPLES_AT_ONCE, Calibration, Member, Predictor
from .preprocessing import InputSpec
from .tasks import Task, build_task
from .tokenizer import FileTokenizer

ABOUT, GRAPH, TOKENIZER = "export.json", "model.onnx", "tokenizer.json"


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _load_member(
    path: Path, entry: Mapping[str, Any], task: Task, workers: int | None, threads: int
) -> Member[OnnxEncoder]:
    folder = path / Path(entry["folder"]).name
    for name, expected in entry["sha256"].items():
        if sha256(folder / Path(name).name) != expected:
            raise ValueError(f"{folder.name}/{name} is not the file that was exported")
    session = open_session(folder / GRAPH, threads)
    inputs, shape = [item.name for item in session.get_inputs()], session.get_outputs()[0].shape
    if (len(shape), shape[-1]) != (3 if task.unit == "word" else 2, task.tag_count):
        raise ValueError(f"{folder.name}/{GRAPH} does not fit the task in {ABOUT}")
    ids = entry["pad_id"], entry["unknown_id"], entry["reserved_ids"]
    tokenizer = FileTokenizer(folder / TOKENIZER, *ids, has_types="token_type_ids" in inputs)
    given = {item.name: entry[item.name] for item in fields(InputSpec) if item.name in entry}
    spec = replace(InputSpec(**given), joins_pairs="pair_input_ids" not in inputs)
    identity = Head(np.eye(task.tag_count, dtype=np.float32), np.zeros(task.tag_count, np.float32))
    return Member(OnnxEncoder(session, build_preprocessor(task, tokenizer, spec), workers), identity, entry["weight"])


def load_predictor(
    path: Path, about: Mapping[str, Any], workers: int | None = 1, threads: int = 0
) -> Predictor[OnnxEncoder]:
    """`about` is the folder's export.json. With no `threads`, onnxruntime takes one for each core."""
    task, calibration = build_task(**about["task"]), about["calibration"]
    members = [_load_member(path, entry, task, workers, threads) for entry in about["members"]]
    calibration = calibration and Calibration(calibration["factor"], tuple(calibration["offsets"]))
    return Predictor(task, members, about["adds_logits"], calibration)


class ExportedModel:
    def __init__(self, folder: str | Path, workers: int | None, threads: int) -> None:
        about = json.loads(Path(folder, ABOUT).read_bytes())
        self._predictor = load_predictor(Path(folder), about, workers, threads)
        self.labels = self._predictor.task.labels

    def _example(self, given: Any) -> Example:
        unit = self._predictor.task.unit
        if unit != "pair":
            return Example(given if unit == "word" else given.strip())  # Offsets count from the text as it came.
        if isinstance(given, str):
            raise TypeError("This model reads pairs. Pass a list of (text, text_pair).")
        text, text_pair = given
        return Example(text.strip(), text_pair.strip())

    def predict(self, texts: Iterable[Any]) -> list[Prediction]:
        """The predicted fields of each text, or for the task `match` of each pair of texts."""
        if isinstance(texts, str):
            raise TypeError("Pass a list, even for one text.")
        examples, predictions = list(map(self._example, texts)), []
        for start in range(0, len(examples), EXAMPLES_AT_ONCE):
            some = examples[start : start + EXAMPLES_AT_ONCE]
            predictions += self._predictor.decode(some, self._predictor.probabilities(some))
        return predictions

    def main(self) -> None:
        """From JSON Lines on standard input to the same, with their predictions, on standard output."""
        rows = [json.loads(line) for line in sys.stdin.buffer if line.strip()]
        pairs = self._predictor.task.unit == "pair"
        texts = [(row["text"], row["text_pair"]) if pairs else row["text"] for row in rows]
        for row, prediction in zip(rows, self.predict(texts), strict=True):
            print(json.dumps(row | prediction))
