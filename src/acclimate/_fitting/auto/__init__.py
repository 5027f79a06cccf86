"""`auto`: branch candidates from the source model, choose among them, and say whether adapting helped."""

from acclimate._fitting.auto.candidates import Choice, Selection, Trunks
from acclimate._fitting.auto.labelled import choose_with_shots
from acclimate._fitting.auto.unlabelled import choose_without_labels

__all__ = ["Choice", "Selection", "Trunks", "choose"]


def choose(selection: Selection) -> Choice:
    return choose_with_shots(selection) if "shots" in selection.examples else choose_without_labels(selection)
