"""A fitted model. Importing this module does not import torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acclimate._data.inputs import read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._data.reading import Data, Reader, describe, read_labelled
from acclimate._errors import InputError, listed, warn
from acclimate._evaluation.sure import check_precision, mark_sure, sure_threshold
from acclimate._runtime.examples import Example, Prediction, count_labels

if TYPE_CHECKING:
    from acclimate._encoders.encoder import NetworkPredictor
    from acclimate._evaluation.scoring import Scoring
    from acclimate._runtime.tasks import Task
    from acclimate._storage.model_folder import Contents


class Model:
    """What `acclimate.fit` and `acclimate.load` return."""

    def __init__(self, contents: "Contents") -> None:
        self._contents = contents

    def __repr__(self) -> str:
        return f"Model(task={self.task!r}, method={self._contents.description['method']!r}, labels={self.labels!r})"

    def _repr_html_(self) -> str:
        from acclimate._report.page import render_summary

        return render_summary(self._contents.description, self.report)

    @property
    def task(self) -> str:
        """`classify`, `match` or `events`."""
        return self._contents.description["task"]

    @property
    def labels(self) -> list[str]:
        """The classes or event types, in the order of `scores`."""
        return list(self._contents.description["labels"])

    @property
    def history(self) -> list[dict[str, Any]]:
        """The rows of history.jsonl."""
        return self._contents.history

    @property
    def report(self) -> dict[str, Any]:
        """The contents of report.json."""
        return self._contents.report

    def predict(
        self, data: Data, *, read: Mapping[str, Any] | None = None, precision: float | None = None
    ) -> list[Prediction]:
        """One row for each example, in order.

        `data` is a path, a DataFrame, a `datasets.Dataset`, or a list of texts, pairs of texts or dicts.
        `read` holds reading options, such as `{"text_column": "body"}`. With `precision`, such as 0.95, each row
        gains `sure`: the rows that are sure can be trusted to be right at that rate.
        """
        check_precision(precision)
        if isinstance(data, str) and not os.path.exists(data):
            raise InputError(f"There is no file {data[:80]!r}. To predict for one text, pass it in a list.")
        reader = Reader(data, self._options(read), labels=False)
        return [result.prediction for result in self._renamed(read)._stream(reader.entries(), precision)]

    def evaluate(
        self, data: Data, *, read: Mapping[str, Any] | None = None, against: "Model | None" = None
    ) -> dict[str, Any]:
        """`examples`, with `accuracy` and `macro_f1`, or for events `precision`, `recall`, `f1` and `identification`.

        Also `interval`, `per_class` and `confusion`, and under `against` a paired test against a second model.
        With several labels a text: micro `precision`, `recall` and `f1`, `macro_f1`, and no `confusion`.
        """
        return self._renamed(read)._evaluate(data, read, against and against._renamed(read))

    def _evaluate(self, data: Data, read: Mapping[str, Any] | None, against: "Model | None") -> dict[str, Any]:
        if against is not None and not set(against._tasks) & set(self._tasks):
            raise InputError(f"Cannot compare a model for the task {self.task!r} with one for {against.task!r}.")
        if against is not None and against._label_sets != self._label_sets:
            raise InputError("Cannot compare a model that gives a text one label with one that gives it several.")
        if against is not None and not set(against.labels) & set(self.labels):
            raise InputError(
                f"The two models share no label: {listed(self.labels)} and {listed(against.labels)}. "
                "Those of a transformers model can be renamed with --label-map OLD=NEW."
            )
        options = (against if against and len(against._tasks) == 1 else self)._options(read)
        examples = read_labelled(data, options, role="evaluation data", known_labels=self.labels)
        found = count_labels(examples)
        if unknown := [label for label in found if label not in self.labels]:
            problem = (
                f"The model knows the labels {listed(self.labels)}, "
                f"but {describe(data, 'evaluation data')} has {listed(unknown)}"
            )
            if len(unknown) == len(found):
                raise InputError(f"{problem}. Join them with --label-map OLD=NEW.")
            warn(f"{problem} too. Those count as errors, unless you join or drop them with --label-map.")
        if unreachable := self._task.count_unreachable(examples):
            warn(f"{unreachable} spans overlap another or end inside a word. They count as missed.")
        theirs = None if against is None else against._predict(examples)
        return self._scoring.evaluate(examples, self._predict(examples), self.labels, theirs)

    def suggest(
        self, data: Data, n: int = 50, *, read: Mapping[str, Any] | None = None, seed: int = 0
    ) -> list[dict[str, Any]]:
        """The `n` examples most worth labelling. Fill in each `label` or `events`, and pass the rows as `shots`."""
        from acclimate._evaluation.suggest import suggest

        if n < 1:
            raise InputError(f"Ask for at least one example, not {n}.")
        model, examples = self._read_target(data, read)
        seen = set(self._contents.description.get("seen_shots", ()))
        return suggest(model._caching_predictor(), examples, n, seen, seed)

    def verify(self, data: Data, *, read: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The verdict, from the model folder's verify.csv with its `label` column filled in, wholly or in part.

        `data` is that file, a copy, or its rows. The verdict replaces the one in `report`, and in the report files
        of the folder that the model was loaded from or last saved to.
        """
        from acclimate._storage.model_folder import holds_sample_of, save_report
        from acclimate._verify.verdict import verified_report

        contents = replace(self._contents, report=verified_report(self._contents, data, self._options(read)))
        if contents.folder and holds_sample_of(contents, contents.folder):
            save_report(contents, contents.folder)
        elif contents.folder:
            warn(f"{contents.folder} no longer holds this model, so no report was written. Use `save` to keep it.")
        self._contents = contents
        return contents.report["verdict"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model folder. A path that already holds something is refused."""
        from acclimate._storage.model_folder import save

        save(self._contents, Path(path))
        self._contents = replace(self._contents, folder=Path(path).resolve())

    def export(self, path: str | os.PathLike[str], *, to: str, int8: bool = False, target: Data | None = None) -> float:
        """Write a folder that runs without Acclimate, with a model card. `to` is `onnx` or `transformers`.

        Returns how often the two agree, from 0 to 1. Where transformers cannot hold the model, it is distilled into one
        network, from the texts that the model keeps and any unlabelled ones in `target`.
        Raises `InputError`, and writes nothing, if the format cannot hold this model or gives other probabilities.
        """
        from acclimate._export import check_request, export
        from acclimate._export.texts import read_texts

        check_request(Path(path), to, int8=int8, target=target is not None)
        model, texts = (self, []) if target is None else self._read_target(target, None)
        kept = read_texts(model._contents.files) if to == "transformers" else []
        return export(model._contents, Path(path), to, int8=int8, texts=[*texts, *kept])

    @property
    def _task(self) -> "Task":
        return self._contents.predictor.task

    @property
    def _scoring(self) -> "Scoring":
        from acclimate._evaluation.scoring import scoring_for

        return scoring_for(self._task)

    def _caching_predictor(self) -> "NetworkPredictor":
        """For texts that a later fit is likely to read too."""
        predictor = self._contents.predictor
        return replace(predictor, members=[replace(item, encoder=item.encoder.cached()) for item in predictor.members])

    @property
    def _label_sets(self) -> bool:
        return not self._task.exclusive

    @property
    def _tasks(self) -> tuple[str, ...]:
        """Those that it can serve. Of several, the data tells which."""
        return (self.task,)

    @property
    def _known_task(self) -> str | None:
        return self.task if len(self._tasks) == 1 else None

    def _for_task(self, task: str) -> "Model":
        return self

    def _renamed(self, read: Mapping[str, Any] | None) -> "Model":
        """Under the label map of `read`, which renames only the labels of a user's own transformers model."""
        return self

    def _options(self, read: Mapping[str, Any] | None) -> ReadOptions:
        options = replace(ReadOptions.parse(read), label_sets=self._label_sets)
        return options if options.task in (self._known_task, *self._tasks) else options.for_model(self.task)

    def _read_target(self, data: Data, read: Mapping[str, Any] | None) -> tuple["Model", list[Example]]:
        """The model for the task of some unlabelled data, and its examples."""
        options = {"target": self._options(read)}
        inputs = read_inputs({"target": [data]}, options, task=self._known_task, labels=self.labels)
        return self._for_task(inputs.task), inputs.examples["target"]

    def _stream(self, entries: Iterable[Entry], precision: float | None = None) -> Iterator[Result]:
        from acclimate._api.streaming import stream_predictions

        results, scoring = stream_predictions(self._contents.predictor, entries), self._scoring
        if precision is None:
            return results
        return mark_sure(results, sure_threshold(precision, scoring, self.report, self._contents.files), scoring)

    def _predict(self, examples: Sequence[Example]) -> list[Prediction]:
        return [result.prediction for result in self._stream(Entry(example, "") for example in examples)]
