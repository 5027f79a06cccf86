"""Any folder of shifts. A shift is a folder with a source and a test, and perhaps a target, shots and a dev set."""

from collections.abc import Sequence
from pathlib import Path

from acclimate._bench.suites.base import Cell, LeftOutError, Rows, Suite, unlabelled
from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._data.options import ReadOptions
from acclimate._data.reading import Data, read_labelled
from acclimate._errors import InputError, listed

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


def read_shift(name: str, folder: Path, split: str) -> Cell:
    paths = {role: _named(folder, role) for role in ("source", "target", "shots", split)}
    for role, found in paths.items():
        if len(found) > 1 and role != "source":  # Several sources are several domains.
            raise InputError(f"{folder} has more than one {role}: {listed(path.name for path in found)}. Keep one.")
    if not paths[split]:
        raise LeftOutError(f"it has no {split} file")
    given: dict[str, list[Data]] = {role: [*found] for role, found in paths.items() if role != split}
    inputs = read_inputs(given, options_by_role({}))
    test = read_labelled(paths[split][0], ReadOptions(task=inputs.task), role=split, known_labels=inputs.labels)
    if inputs.task != "events" and (unknown := {example.label for example in test} - set(inputs.labels)):
        raise InputError(
            f"{paths[split][0]} has the labels {listed(sorted(map(str, unknown)))}, "
            f"but the source has {listed(inputs.labels)}. Give both the same labels."
        )
    roles = {role: unlabelled(found) if role == "target" else Rows(found) for role, found in inputs.examples.items()}
    return Cell(name, inputs.task, inputs.labels, roles, {"target": Rows(test)})


class Shifts(Suite):
    has_dev = True

    def cell_names(self) -> list[str]:
        if not (shifts := find_shifts(self.data)):
            raise InputError(f"Found no shift in {self.data}. Expected {LAYOUT}.")
        return list(shifts)

    def load(self, name: str) -> Cell:
        return read_shift(name, find_shifts(self.data)[name], self.setup.split)

    def systems(self, cell: Cell) -> Sequence[str]:
        names = [name for name, needs in _DEFAULTS.items() if set(needs) <= cell.roles.keys()]
        return [*names, "auto"] if len(names) > 1 else names
