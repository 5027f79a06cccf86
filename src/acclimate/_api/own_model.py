"""A user's own transformers model. Only a call can tell if it reads pairs, and what to call its labels."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any

from acclimate._api.model import Model
from acclimate._data.columns import fold
from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._data.reading import Data, Reader
from acclimate._data.values import parse_label
from acclimate._encoders.hub import is_cached
from acclimate._errors import InputError, listed, warn
from acclimate._runtime.examples import detect_task
from acclimate._storage.contents import MANIFEST

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w[\w.]*-[\w.-]*")  # The few that have no owner all have a hyphen.


def is_on_hub(path: Path) -> bool:
    """Whether to take `path` for a hub name. A mistyped path in a folder that exists is never sent to the hub."""
    if not _HUB_NAME.fullmatch(name := path.as_posix()) or path.exists():
        return False
    return (
        is_cached(name, "config.json")
        or is_cached(name, MANIFEST)
        or not (len(path.parts) > 1 and path.parent.is_dir())
    )


class OwnModel(Model):
    @property
    def _tasks(self) -> tuple[str, ...]:
        return super()._tasks if self._task.unit == "word" else ("classify", "match")

    def _with(self, task: str, labels: list[str]) -> "OwnModel":
        from acclimate._runtime.encoder import build_preprocessor
        from acclimate._runtime.tasks import build_task

        contents, (member,) = self._contents, self._contents.predictor.members
        built, encoder = build_task(task, labels, label_sets=self._label_sets), member.encoder
        encoder = replace(encoder, preprocessor=build_preprocessor(built, encoder.tokenizer, encoder.preprocessor.spec))
        predictor = replace(contents.predictor, task=built, members=[replace(member, encoder=encoder)])
        description = contents.description | {"task": task, "labels": labels}
        return OwnModel(replace(contents, description=description, predictor=predictor))

    def _for_task(self, task: str) -> Model:
        if task not in self._tasks:
            raise InputError(f"This model is for the task {listed(self._tasks)}, but the data is for {task!r}.")
        return self._with(task, self.labels)

    def _renamed(self, read: Mapping[str, Any] | None, *, drops: bool = True) -> Model:
        """A map onto one of its labels is for the data alone, so that one which swaps two is not undone."""
        given = (read or {}).get("label_map", {}).items()
        names = {parse_label(old, "--label-map"): parse_label(new, "--label-map") for old, new in given}
        labels = [new if (new := names.get(old)) and new not in self.labels else old for old in self.labels]
        if len(set(labels)) < len(labels):
            raise InputError(
                f"--label-map cannot join labels of the model, which are {listed(self.labels)}. "
                "Give each its own name, or map the data's labels onto them."
            )
        model = self._with(self.task, labels)
        if not (drops and (dropped := [old for old, new in names.items() if not new])):
            return model
        from acclimate._encoders.dropping import drop_labels

        contents, kept = model._contents, drop_labels(model._contents.predictor, dropped)
        return OwnModel(
            replace(contents, predictor=kept, description=contents.description | {"labels": kept.task.labels})
        )

    def _reader(self, data: Data, read: Mapping[str, Any] | None, **needs: Any) -> Reader:
        reader, options = super()._reader(data, read, **needs), self._options(read)
        knows = options.task or options.pair_column is not None or any(old["pair"] for old in options.remembered)
        if not knows and any(part.columns and fold(part.columns.pair) == "answer" for part in reader.parts):
            warn(
                f"{reader.name}: read each question with its answer, as a pair. If the model classifies single texts, "
                "name their column with --text-column. To keep this reading, pass --task match."
            )
        return reader

    def _stream(self, entries: Iterable[Entry], precision: float | None = None) -> Iterator[Result]:
        if len(self._tasks) == 1:
            return super()._stream(entries, precision)
        entries, ahead = tee(entries)
        first = next(([entry.example.without_labels()] for entry in ahead if not entry.example.empty), [])
        return Model._stream(self._for_task(detect_task(first)), entries, precision)
