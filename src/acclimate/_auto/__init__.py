"""`auto`: branch candidates from the source model, choose among them, and say whether adapting helped."""

from acclimate._auto.candidates import Bench, Choice, Trunks
from acclimate._auto.labelled import choose_with_shots
from acclimate._auto.unlabelled import choose_without_labels

__all__ = ["Bench", "Choice", "Trunks", "choose"]


def choose(bench: Bench) -> Choice:
    return choose_with_shots(bench) if "shots" in bench.examples else choose_without_labels(bench)
