"""A fitted model. Importing this module does not import torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from acclimate._api.results import Check, Evaluation, Report, Suggestion, Verdict
from acclimate._data.checks import without_seen
from acclimate._data.hashes import SeenTexts
from acclimate._data.inputs import read_inputs
from acclimate._data.keywords import keyword_errors
from acclimate._data.options import ColumnNames, ReadOptions
from acclimate._data.outputs import Result
from acclimate._data.parts import Entry
from acclimate._data.reading import Data, Reader
from acclimate._errors import InputError, listed, warn
from acclimate._evaluation.sure import check_precision, mark_sure, sure_threshold
from acclimate._runtime.examples import Example, Prediction, count_labels
from acclimate._storage.contents import Contents

if TYPE_CHECKING:
    from acclimate._encoders.encoder import NetworkPredictor
    from acclimate._evaluation.scoring import Scoring
    from acclimate._runtime.tasks import Task


def _unpickle(kind: type["Model"], files: dict[str, bytes], device: str | None) -> "Model":
    from acclimate._api.fit import load

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, data in files.items():
            (path := Path(folder, name)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        return kind(replace(load(folder, device=device)._contents, folder=None))


class Model:
    """A fitted model, with the records of its run if they are at hand. `acclimate.fit` and `acclimate.load` make one.

    It pickles as the bytes of its folder, so a pickle holds none of your texts, and cannot `verify`.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        from acclimate._storage.model_folder import write_model

        with TemporaryDirectory() as folder:
            write_model(self._contents, Path(folder))
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        on_cpu = self._contents.predictor.members[0].encoder.network.device.type == "cpu"
        return _unpickle, (type(self), files, "cpu" if on_cpu else None)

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
    def report(self) -> Report:
        """The run's report.json, or without the run the model's, which quotes no text."""
        return cast(Report, self._contents.report)

    @keyword_errors()
    def predict(
        self, data: Data, *, read: Mapping[str, Any] | None = None, precision: float | None = None
    ) -> list[Prediction]:
        """Predict for each example.

        Args:
            data: A path, a DataFrame, a `datasets.Dataset`, or a list of texts, pairs of texts or dicts.
            read: Reading options, such as `{"text_column": "body"}`.
            precision: A rate such as 0.95. Each row, or span, gains `sure`, and the sure ones are right at that rate.

        Returns:
            One row for each example, in order.

        Example:
            >>> model.predict(["Where is my order?"])[0]["label"]
            'delivery'
        """
        check_precision(precision)
        if isinstance(data, str) and not os.path.exists(data):
            raise InputError(f"There is no file {data[:80]!r}. To predict for one text, pass it in a list.")
        return [result.prediction for result in self._renamed(read)._stream(self._entries(data, read), precision)]

    @keyword_errors()
    def evaluate(
        self, data: Data, *, read: Mapping[str, Any] | None = None, against: "Model | None" = None, errors: bool = False
    ) -> Evaluation:
        """Score the model on labelled examples, less those that it has trained on. Each counts by its `pick_weight`.

        Args:
            data: Labelled examples, in any form that `predict` takes.
            read: Reading options, such as `{"label_column": "stars"}`.
            against: A second model, for a paired test on the same examples.
            errors: Whether to list the rows that it got wrong, surest first, under `errors`.

        Returns:
            The scores, their interval, the scores by class and the confusion matrix.

        Example:
            >>> model.evaluate("test.csv", against=acclimate.load("production"))["against"]["difference"]
        """
        model, against = self._renamed(read), against and against._renamed(read)
        examples = model._read_gold(data, read, against)
        examples, seen = without_seen(examples, [own._contents.description for own in (model, against) if own])
        ours, theirs = model._predict(examples), against._predict(examples) if against else None
        scores = model._scoring.evaluate(examples, ours, model.labels, theirs) | ({"trained_on": seen} if seen else {})
        if errors:
            scores["errors"] = model._scoring.errors(examples, ours, model._task.field)
        return cast(Evaluation, scores)

    def _read_gold(self, data: Data, read: Mapping[str, Any] | None, against: "Model | None") -> list[Example]:
        if against is not None and not set(against._tasks) & set(self._tasks):
            raise InputError(f"Cannot compare a model for the task {self.task!r} with one for {against.task!r}.")
        if against is not None and against._label_sets != self._label_sets:
            raise InputError("Cannot compare a model that gives a text one label with one that gives it several.")
        if against is not None and not set(against.labels) & set(self.labels):
            raise InputError(
                f"The two models share no label: {listed(self.labels)} and {listed(against.labels)}. "
                "Those of a transformers model can be renamed with --label-map OLD=NEW."
            )
        reading = self if self._known_task or not against else against
        reader = reading._reader(data, read, role="evaluation data", known_labels=self.labels)
        examples = reader.examples(labelled=True)
        found = count_labels(examples)
        if unknown := [label for label in found if label not in self.labels]:
            problem = f"The model knows the labels {listed(self.labels)}, but {reader.name} has {listed(unknown)}"
            if len(unknown) == len(found):
                raise InputError(f"{problem}. Join them with --label-map OLD=NEW.")
            warn(f"{problem} too. Those count as errors, unless you join or drop them with --label-map.")
        if unreachable := self._task.count_unreachable(examples):
            warn(f"{unreachable} spans overlap another or end inside a word. They count as missed.")
        return examples

    @keyword_errors()
    def suggest(
        self, data: Data, n: int = 50, *, read: Mapping[str, Any] | None = None, seed: int = 0
    ) -> list[Suggestion]:
        """Pick the examples that are most worth labelling, of those that the model has not trained on.

        Args:
            data: Unlabelled target examples, in any form that `predict` takes.
            n: How many to pick.
            read: Reading options.
            seed: Another seed gives other picks.

        Returns:
            Rows with an empty `label`, `labels` or `events`. Filled in, they are `shots` for `fit`.

        Example:
            >>> picks = model.suggest("messages.txt", 20)
        """
        from acclimate._evaluation.suggest import suggest

        if n < 1:
            raise InputError(f"Ask for at least one example, not {n}.")
        model, examples = self._read_target(data, read)
        seen = SeenTexts.of(self._contents.description)
        return cast(list[Suggestion], suggest(model._caching_predictor(), examples, n, seen, seed))

    @keyword_errors()
    def verify(self, data: Data, *, read: Mapping[str, Any] | None = None) -> Verdict:
        """Measure the gain and the score on the target, from the run's verify.csv.

        Args:
            data: That file with its `label` column filled in, wholly or in part, or a copy of it, or its rows.
            read: Reading options.

        Returns:
            The new verdict. It replaces the one in `report`, and in the folders of the model and its run.

        Example:
            >>> acclimate.load("adapted").verify("adapted.run/verify.csv")["outcome"]
            'helped'
        """
        from acclimate._storage.model_folder import save_reports

        contents = replace(self._contents, report=self._verified_report(data, read))
        save_reports(contents, self._contents)
        self._contents = contents
        return self.report["check"]["verdict"] if "check" in self.report else self.report["verdict"]

    @keyword_errors()
    def check(
        self, data: Data, *, read: Mapping[str, Any] | None = None, run: str | os.PathLike[str] | None = None
    ) -> Check:
        """Compare a batch of new text with the text that the model was made for. It estimates no score.

        Args:
            data: At least 50 distinct examples, in any form that `predict` takes.
            read: Reading options.
            run: A new or empty folder, for a report and a verify.csv of this batch.

        Returns:
            Whether it has drifted, the share that is unfamiliar, the class shares, and the strangest texts.

        Example:
            >>> model.check("march.csv")["outcome"]
            'same'
        """
        from acclimate._verify.batch import check_batch, open_reference

        reference, folder = open_reference(self._contents), None if run is None else Path(run)
        return cast(Check, check_batch(self._contents, reference, self._read_target(data, read)[1], folder))

    def _verified_report(self, data: Data, read: Mapping[str, Any] | None) -> dict[str, Any]:
        from acclimate._verify.verdict import verified_report

        options = self._options(read)
        label_map = {**self._contents.description.get("label_map", {}), **options.label_map}
        return verified_report(self._contents, data, replace(options, label_map=label_map))

    @keyword_errors()
    def save(self, path: str | os.PathLike[str], *, run: str | os.PathLike[str] | None = None) -> None:
        """Write the model's folder, which holds none of your texts, and the folder of its run's records, which does.

        Args:
            path: A new or empty folder for the model.
            run: The same for the records. By default they go beside the model, to `PATH.run`.

        Example:
            >>> model.save("adapted")  # The report is adapted.run/report.html.
        """
        from acclimate._storage.model_folder import save

        self._contents = save(self._contents, Path(path), None if run is None else Path(run))

    @keyword_errors()
    def export(self, path: str | os.PathLike[str], *, to: str, int8: bool = False, target: Data | None = None) -> float:
        """Write a folder that runs without Acclimate, with a model card.

        Args:
            path: A new or empty folder.
            to: `onnx` or `transformers`. Where transformers cannot hold the model, it is distilled into one network.
            int8: For `onnx`: faster on a CPU, and a little less exact.
            target: For `transformers`: unlabelled texts to distil from, beside those that the run keeps.

        Returns:
            How often the export and the model agree, from 0 to 1.

        Raises:
            InputError: The format cannot hold this model, or gives other probabilities. Nothing is written.

        Example:
            >>> model.export("served", to="onnx")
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

    def _renamed(self, read: Mapping[str, Any] | None, *, drops: bool = True) -> "Model":
        """Under the label map of `read`, which renames only the labels of a user's own transformers model."""
        return self

    @property
    def _columns(self) -> list[ColumnNames]:
        return list(self._contents.description.get("input_columns", ()))

    def _options(self, read: Mapping[str, Any] | None) -> ReadOptions:
        options = replace(ReadOptions.parse(read), label_sets=self._label_sets, remembered=self._columns)
        return options if options.task in (self._known_task, *self._tasks) else options.for_model(self.task)

    def _reader(self, data: Data, read: Mapping[str, Any] | None, **needs: Any) -> Reader:
        return Reader(data, self._options(read), **needs)

    def _entries(self, data: Data, read: Mapping[str, Any] | None) -> Iterator[Entry]:
        return self._reader(data, read, labels=False).entries()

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
