"""Any folder of shifts. A shift is a folder with a source and a test, and perhaps a target, shots and a dev set."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acclimate._bench.setup import Setup
from acclimate._bench.suites.base import Cell, LeftOutError, Rows, Suite, unlabelled
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Data, read_labelled
from acclimate._errors import InputError, listed
from acclimate._runtime.examples import Example, count_labels

LAYOUT = (
    "folders that each hold a source and a test, and perhaps a target, shots and a dev, "
    "as files such as source.csv or as folders"
)
_DEFAULTS = {"source-only": (), "msp-da": ("target",), "fine-tune": ("shots",), "mwr": ("shots",)}


def _named(folder: Path, role: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.partition(".")[0] == role)


def find_shifts(data: Path) -> dict[str, Path]:
    if not data.is_dir():
        return {}
    shifts = {path.name: path for path in sorted(data.iterdir()) if path.is_dir() and _named(path, "source")}
    return shifts or ({data.resolve().name: data} if _named(data, "source") else {})


def flip_labels(examples: list[Example], labels: list[str], share: float) -> list[Example]:
    """Give `share` of the examples a wrong label: the same ones for every method and seed."""
    flipped = list(examples)
    for index in random.Random(0).sample(range(len(examples)), int(share * len(examples))):
        others = [label for label in labels if label != examples[index].label]
        flipped[index] = replace(examples[index], label=others[index % len(others)])
    return flipped


def skew_classes(examples: list[Example], labels: list[str], share: float) -> list[Example]:
    """Of two classes, drop examples of one until the first is `share` of them all."""
    if len(labels) != 2:
        raise LeftOutError("--skew needs two classes")
    rare, share = (labels[0], share) if share <= 0.5 else (labels[1], 1 - share)
    others = [example for example in examples if example.label != rare]
    return others + [example for example in examples if example.label == rare][: int(len(others) * share / (1 - share))]


def read_with_labels(
    folder: Path, role: str, task: str, labels: list[str], *, label_sets: bool = False
) -> list[Example]:
    path = _named(folder, role)[0]
    examples = read_labelled(path, ReadOptions(task=task, label_sets=label_sets), role=role, known_labels=labels)
    if unknown := count_labels(example for example in examples if example.events is None).keys() - set(labels):
        raise InputError(
            f"{path} has the labels {listed(sorted(unknown))}, but the source has {listed(labels)}. "
            "Give both the same labels, or a new one in the shots or with --other."
        )
    return examples


def read_shift(name: str, folder: Path, setup: Setup) -> Cell:
    split = setup.split
    paths = {role: _named(folder, role) for role in ("source", "target", "shots", split)}
    for role, found in paths.items():
        if len(found) > 1 and role != "source":  # Several sources are several domains.
            raise InputError(f"{folder} has more than one {role}: {listed(path.name for path in found)}. Keep one.")
    if not paths[split]:
        raise LeftOutError(f"it has no {split} file")
    given: dict[str, list[Data]] = {role: [*found] for role, found in paths.items() if role != split}
    inputs = read_inputs(given, options_by_role({}), other=setup.other)
    task, labels, examples = inputs.task, inputs.labels, inputs.examples
    test = read_with_labels(folder, split, task, labels, label_sets=inputs.label_sets)
    if setup.altered and any(example.label is None for example in test):
        raise LeftOutError("--flip and --skew need one label for each example")
    if setup.flip:
        examples["source"] = flip_labels(examples["source"], labels, setup.flip)
    if setup.skew:
        test = skew_classes(test, labels, setup.skew)
    if setup.skew and "target" in examples:
        examples["target"] = skew_classes(read_with_labels(folder, "target", task, labels), labels, setup.skew)
    roles = {role: unlabelled(found) if role == "target" else Rows(found) for role, found in examples.items()}
    return Cell(name, task, labels, roles, {"target": Rows(test)}, other=inputs.other, sources=inputs.sources)


class Shifts(Suite):
    has_dev = True

    def cell_names(self) -> list[str]:
        if not (shifts := find_shifts(self.data)):
            raise InputError(f"Found no shift in {self.data}. Expected {LAYOUT}.")
        return list(shifts)

    def load(self, name: str) -> Cell:
        try:
            return read_shift(name, find_shifts(self.data)[name], self.setup)
        except InputError as error:
            raise LeftOutError(str(error)) from error

    def systems(self, cell: Cell) -> Sequence[str]:
        names = [name for name, needs in _DEFAULTS.items() if set(needs) <= cell.roles.keys()]
        return [*names, "auto"] if len(names) > 1 else names
