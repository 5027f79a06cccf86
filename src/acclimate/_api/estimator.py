"""Classify and match as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from acclimate._api.fit import fit
from acclimate._data.labels import THRESHOLD
from acclimate._data.values import parse_label, parse_text
from acclimate._data.weights import WeightedRows
from acclimate._errors import InputError, listed
from acclimate._fitting.validation import Backbones

_FIELDS = {1: ("text",), 2: ("text", "text_pair")}


def _rows(texts: Any, name: str) -> list[dict[str, str]]:
    """Columns count by position, whatever a frame calls them."""
    table = np.asarray(texts, dtype=object)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] not in _FIELDS:
        found = f"the shape {table.shape}" if table.ndim else f"a {type(texts).__name__}"
        raise InputError(f"{name} must be a list of texts, or have one or two columns of them. Found {found}.")
    if odd := [value for value in table.flat if isinstance(value, list | tuple | dict)]:
        raise InputError(f"{name} must hold only texts or only pairs of texts, but holds a {type(odd[0]).__name__}.")
    fields = _FIELDS[table.shape[1]]
    return [
        {field: parse_text(value, f"{name}, item {index}") for field, value in zip(fields, row, strict=True)}
        for index, row in enumerate(table)
    ]


def _as_marks(y: Any) -> NDArray[Any] | None:
    """`y` as a dense indicator matrix, if it has a column for each label."""
    table = y.toarray() if issparse(y) else np.asarray(y, dtype=object)
    return table if table.ndim == 2 and table.shape[1] > 1 else None


def _marked(texts: Any, y: Any, name: str, width: int) -> list[dict[str, Any]]:
    rows, marks = _rows(texts, name), _as_marks(y)
    if marks is None or marks.shape != (len(rows), width) or not all(mark in (0, 1) for mark in marks.flat):
        raise InputError(f"The labels of {name} must be a matrix of 0 and 1, of the shape {(len(rows), width)}.")
    return [
        {**row, "labels": [_column_name(at) for at in np.flatnonzero(own)]}
        for row, own in zip(rows, marks, strict=True)
    ]


def _column_name(column: Any) -> str:
    return f"label_{column}"  # Bare numbers would let the list [0, 1] pass for marks.


def _labelled(texts: Any, classes: Any, name: str) -> list[dict[str, str]]:
    rows, classes = _rows(texts, name), np.asarray(classes, dtype=object)
    if classes.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(f"{name} has {len(rows)} rows, but its labels have the shape {classes.shape}. Give one each.")
    for index, (row, value) in enumerate(zip(rows, classes.flat, strict=True)):
        if (label := parse_label(value, f"{name}, item {index}")) is None:
            raise InputError(f"{name}, item {index}: {value!r} counts as no label. Drop the row, or rename the class.")
        row["label"] = label
    return rows


def _weights(given: Any, count: int) -> NDArray[np.float64]:
    try:
        weights = np.broadcast_to(np.asarray(1 if given is None else given, dtype=np.float64), count)
    except (ValueError, TypeError):
        raise InputError(f"sample_weight must be a number for each of the {count} rows of X.") from None
    if count and not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("sample_weight must be finite and not negative, and above zero for some rows.")
    return weights


def _name(value: Any) -> str:
    """What the model calls a class."""
    return str(parse_label(value, "y"))


def _classes(y: Any, weights: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """And their shares."""
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, places = np.unique(y, return_inverse=True)
    if len(set(map(_name, classes))) < len(classes):
        raise InputError(f"Some of the classes {listed(classes.tolist())} read as the same label. Rename them.")
    return classes, np.bincount(places, weights) / weights.sum()


def _with_new_classes(
    classes: NDArray[Any], shares: NDArray[np.float64], others: Any
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Those of `others` that `y` lacks take their places among the classes, with no share."""
    by_name = dict(zip(map(_name, classes), shares, strict=True))
    if new := [value for value in np.ravel(others) if _name(value) not in by_name]:
        classes = np.unique(np.concatenate([classes, new]))
    return classes, np.array([by_name.get(_name(value), 0.0) for value in classes])


class AcclimateClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`acclimate.fit` for scikit-learn. `X` is the source: texts, or two columns of them for match.

    `target` holds target texts in the form of `X`, and `shots` is a pair `(X, y)` of labelled ones. They are given
    here because cross-validation cuts up any argument of `fit` that happens to be as long as `X`. The other
    parameters are those of `acclimate.fit`. After `fit`, `model_` is the `acclimate.Model`.

    With an indicator matrix as `y`, a text may have several labels, and `classes_` are the numbers of its columns.
    A pickle of a fitted estimator leaves out `target` and `shots`, so it holds none of your texts.

    Example:
        >>> classifier = AcclimateClassifier(target=messages, other="none").fit(emails, labels)
        >>> classifier.predict(["Where is my order?"])
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        target: Any = None,
        shots: tuple[Any, Any] | None = None,
        backbone: Backbones = None,
        architecture: str | None = None,
        settings: Mapping[str, object] | None = None,
        target_prior: Mapping[Any, float] | None = None,
        metric: str | None = None,
        other: Any = None,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        self.method = method
        self.target = target
        self.shots = shots
        self.backbone = backbone
        self.architecture = architecture
        self.settings = settings
        self.target_prior = target_prior
        self.metric = metric
        self.other = other
        self.seed = seed
        self.device = device

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        given = (name for name in ("target", "shots") if state[name] is not None and "model_" in state)
        return state | dict.fromkeys(given, ...)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, the verdict follows scikit-learn's diagram."""
        shown: dict[str, str] = super()._repr_mimebundle_(**options)
        if hasattr(self, "model_"):
            shown["text/html"] = shown.get("text/html", "") + self.model_._repr_html_()
        return shown

    def _shots(self, label: Callable[[Any, Any, str], list[dict[str, Any]]]) -> list[dict[str, str]] | None:
        if self.shots is None:
            return None
        if not (isinstance(self.shots, tuple | list) and len(self.shots) == 2):
            raise InputError("shots must be a pair (X, y): some target texts, and their labels.")
        return label(self.shots[0], self.shots[1], "shots")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the labels `y` of the source `X`, and return self. `sample_weight` says how much each row counts."""
        if any(given is ... for given in self.get_params().values()):
            raise InputError("The pickle of this estimator left out `target` and `shots`. Give them with set_params.")
        marks = _as_marks(y)
        label = _labelled if marks is None else partial(_marked, width=marks.shape[1])
        source = label(X, y, "X")
        weights = _weights(sample_weight, len(source))
        classes, shares = (
            _classes(y, weights) if marks is None else (np.arange(marks.shape[1]), np.zeros(marks.shape[1]))
        )
        if self.other is not None and isinstance(self.other, str) != isinstance(classes[0], str):
            raise InputError(f"other must be a string if the labels in y are, and else a number, not {self.other!r}.")
        self.model_ = fit(
            WeightedRows(source, weights.tolist()),
            target=None if self.target is None else _rows(self.target, "target"),
            shots=self._shots(label),
            method=self.method,
            task="match" if source and "text_pair" in source[0] else "classify",
            backbone=self.backbone,
            architecture=self.architecture,
            settings={"explain": False, **(self.settings or {})},  # A search would pay for weights.csv in every fold.
            target_prior={_name(value): share for value, share in (self.target_prior or {}).items()},
            metric=self.metric,
            other=None if self.other is None else _name(self.other),
            read={"label_sets": marks is not None},
            seed=self.seed,
            device=self.device,
            progress=False,
        )
        if marks is None and self.shots is not None:
            classes, shares = _with_new_classes(classes, shares, self.shots[1])
        if marks is None and self.other is not None:
            classes, shares = _with_new_classes(classes, shares, [self.other])
        self.classes_, self._shares, self._label_sets = classes, shares, marks is not None
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[examples, classes], in the order of `classes_`. An empty text gets the classes' shares in `y`.

        With several labels a text, each has its own score, and an empty text gets zeros.
        """
        check_is_fitted(self)
        rows, names = _rows(X, "X"), list(map(_column_name if self._label_sets else _name, self.classes_))
        if not rows:
            return np.empty((0, len(names)))
        if ("text_pair" in rows[0]) != (pairs := self.model_.task == "match"):
            raise InputError(f"This estimator was fitted on {'pairs of' if pairs else 'single'} texts, and X differs.")
        scores = [row["scores"] for row in self.model_.predict(rows)]
        found = np.array([[own.get(name, 0.0) for name in names] if own else self._shares for own in scores])
        if self._label_sets:
            return found
        return found / found.sum(1, keepdims=True)  # They were summed in float32, and log_loss asks for float64.

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest of `classes_` for each example, or an indicator matrix if `y` was one."""
        scores = self.predict_proba(X)
        return (scores > THRESHOLD).astype(int) if self._label_sets else self.classes_[scores.argmax(1)]
