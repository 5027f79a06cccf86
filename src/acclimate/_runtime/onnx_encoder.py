"""An ONNX graph as an encoder. The graph ends in its member's head, so a unit's state is its logits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from .encoder import Head, States
from .examples import Example
from .preprocessing import Preprocessor
from .rows import Row
from .tasks import Array, Indices

_TOKENS_AT_ONCE = 256  # Small batches stay in the CPU's cache.


def open_session(file: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # An error is raised, and need not be printed too.
    slower = ["SkipLayerNormFusion"]  # On a CPU, than the two operators that it joins.
    return onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"], disabled_optimizers=slower)


def _pad(sequences: Sequence[Sequence[int]], value: int = 0) -> Indices:
    width = max(map(len, sequences))
    return np.array([[*items, *[value] * (width - len(items))] for items in sequences], np.int64)


def graph_inputs(rows: Sequence[Row], pad_id: int) -> dict[str, Indices]:
    """All that a graph may take for these rows."""
    inputs = {}
    for prefix, view in zip(("", "pair_"), zip(*(row.views for row in rows), strict=True), strict=False):
        inputs[f"{prefix}input_ids"] = _pad([tokens.ids for tokens in view], pad_id)
        inputs[f"{prefix}attention_mask"] = _pad([[1] * len(tokens.ids) for tokens in view])
        if view[0].types is not None:
            inputs["token_type_ids"] = _pad([tokens.types for tokens in view])
        if view[0].second is not None:
            inputs["pair_start"] = _pad([[tokens.second] for tokens in view])
    return inputs


def pool_units(row: Row, logits: Array) -> Array:
    """[units, tags], from a graph's output for one row: [tags], or for words [tokens, tags]."""
    if row.positions is None:
        return logits[None]
    if row.stops:  # The head is linear, so the mean of its logits is that of the mean state.
        return np.stack([logits[first:stop].mean(0) for first, stop in zip(row.positions, row.stops, strict=True)])
    return logits[list(row.positions)]


def _batches(rows: Sequence[Row]) -> Iterator[list[int]]:
    """The indices of rows of like length, so that little of a batch is padding."""
    order = sorted(range(len(rows)), key=lambda index: rows[index].length, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, _TOKENS_AT_ONCE // rows[order[start]].length)
        yield order[start : start + size]
        start += size


@dataclass(frozen=True, eq=False)
class OnnxEncoder:
    session: Any
    preprocessor: Preprocessor
    workers: int | None = 1  # Batches that run at once.

    def _run(self, rows: Sequence[Row]) -> list[Array]:
        inputs = graph_inputs(rows, self.preprocessor.tokenizer.pad_id)
        (logits,) = self.session.run(None, {item.name: inputs[item.name] for item in self.session.get_inputs()})
        return [pool_units(row, own) for row, own in zip(rows, logits, strict=True)]

    def _logits(self, rows: Sequence[Row]) -> Iterator[Array]:
        """[units, tags] for each row, in order."""
        batches, found = list(_batches(rows)), dict[int, Array]()
        with ThreadPoolExecutor(self.workers) as pool:
            results = pool.map(self._run, ([rows[index] for index in batch] for batch in batches))
            for batch, result in zip(batches, results, strict=True):
                found.update(zip(batch, result, strict=True))
        return (found[index] for index in range(len(rows)))

    def encode(self, examples: Sequence[Example], head: Head | None = None) -> States:
        rows = self.preprocessor.rows(examples)
        by_row = [row.windows() for row in rows]
        logits = self._logits([window for windows in by_row for window in windows])
        parts = [np.empty((0, self.session.get_outputs()[0].shape[-1]), np.float32)]
        for windows in by_row:  # A long text's windows count by their tokens.
            parts.append(np.average([next(logits) for _ in windows], 0, [window.length for window in windows]))
        states = np.concatenate(parts, dtype=np.float32)
        return States(states if head is None else head.logits(states), rows)
