"""Which examples the frozen encoder reads. Encoding is nearly all of a run's time, so this is what a budget sets."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from acclimate._data.hashes import loose_spelling
from acclimate._fitting.lengths import estimate_tokens
from acclimate._fitting.problem import Problem
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import sample
from acclimate._verify.sample import SIZE


class _Cap(NamedTuple):
    fewest: int  # Examples, whatever the budget.
    examples: int
    units: int
    tokens: int


_CAPS = {"source": _Cap(100, 10_000, 80_000, 400_000), "target": _Cap(50, 1000, 12_000, 150_000)}
_CAPS["machine-labels"] = _CAPS["source"]
_FEWEST_PER_LABEL = 5
_MEASURED = 500  # Examples, to tell a role's mean size by.
_LONGEST = 512  # Tokens, that most encoders read at most.

Subsets = dict[str, list[Example]]  # By role.


def shuffled(problem: Problem, role: str) -> list[Example]:
    """A role's examples in one order for the whole run, so that all who take the first few share their states.

    Any first few hold every label.
    """
    seen, examples = Counter[str](), problem.examples.get(role, [])
    first, rest = list[Example](), list[Example]()
    for example in sample(examples, len(examples), problem.job.seed, "probe"):
        labels = count_labels([example])
        (first if any(seen[label] < _FEWEST_PER_LABEL for label in labels) else rest).append(example)
        seen.update(labels)
    return first + rest


def for_verify(problem: Problem) -> list[Example]:
    """The target texts that verify.csv may be drawn from. With machine labels it is a random part, whose own are not
    learned: the model would repeat them, and the texts that the labeller skipped are no random sample.
    """
    target = shuffled(problem, "target")
    if "machine-labels" not in problem.examples:
        return target
    return target[: min(max(SIZE, len(target) // 10), len(target) // 4)]


def mean_tokens(problem: Problem, role: str) -> float:
    """That are read of an example, about."""
    settings, some = problem.job.settings, sample(problem.examples[role], _MEASURED, "size")
    most = float("inf") if problem.task.unit == "word" else min(settings.max_length, _LONGEST) * settings.windows
    return fmean(min(estimate_tokens(example), most) for example in some)


def usual_cap(problem: Problem, role: str) -> int:
    """The most examples that are read without a budget."""
    cap, units = _CAPS[role], fmean(problem.task.count_units(sample(problem.examples[role], _MEASURED, "size")))
    return int(min(cap.examples, cap.units / max(units, 1), cap.tokens / mean_tokens(problem, role)))


def count_read(problem: Problem, role: str) -> int:
    """The setting `step_share` cuts what would be read, or raises the cap."""
    given, settings = len(problem.examples[role]), problem.job.settings
    return min(given, max(_CAPS[role].fewest, settings.share_of(min(given, usual_cap(problem, role)))))


def self_trains_spans(problem: Problem) -> bool:
    """Only without shots, and only a head that this run fits to the source, against which its spans are checked."""
    roles = problem.examples.keys() & {"source", "target", "shots"}
    return problem.task.unit == "word" and roles == {"source", "target"} and not problem.job.start


def choose_subsets(problem: Problem) -> Subsets:
    """Those that set the features' scale come first."""
    given = problem.examples
    read = {"shots": given.get("shots", []), "names": problem.names}
    read |= {role: shuffled(problem, role)[: count_read(problem, role)] for role in _CAPS if role in given}
    if "machine-labels" in given:  # A held-out shot would be learned through its copy.
        withheld = set(map(loose_spelling, [*read["shots"], *for_verify(problem)]))
        read["machine-labels"] = [row for row in read["machine-labels"] if loose_spelling(row) not in withheld]
    if problem.labelled and problem.task.unit == "word" and not (problem.prior or self_trains_spans(problem)):
        read.pop("target", None)  # Nothing would learn from it.
    in_order = (role for role in ("source", "shots", "target", "machine-labels", "names") if role in read)
    return {role: read[role] for role in in_order if any(problem.task.count_units(read[role]))}
