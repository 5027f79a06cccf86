"""Which examples the frozen encoders read. Encoding is nearly all of a run's time, so this is what a budget cuts."""

from collections import Counter

from acclimate._fitting.problem import Problem
from acclimate._methods.task_defaults import defaults_for
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import sample

_MOST = {"source": (10_000, 80_000), "target": (1000, 12_000)}  # Examples, and units.
_FEWEST = {"source": 100, "target": 50}
_FEWEST_PER_LABEL = 5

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


def most_read(problem: Problem, role: str) -> int:
    """When time is no object."""
    examples, (most, most_units) = problem.examples[role], _MOST[role]
    return min(len(examples), most, len(examples) * most_units // max(sum(problem.task.count_units(examples)), 1))


def choose_subsets(problem: Problem) -> Subsets:
    """Those that set the features' scale come first."""
    given = problem.examples
    read = {"shots": given.get("shots", []), "names": problem.names}
    for role in _MOST.keys() & given.keys():
        most = most_read(problem, role)
        read[role] = shuffled(problem, role)[: max(_FEWEST[role], min(problem.job.settings.share_of(most), most))]
    if problem.labelled and not (defaults_for(problem.task).probe_rounds or problem.prior):
        read.pop("target", None)  # Nothing would learn from it.
    in_order = (role for role in ("source", "shots", "target", "names") if role in read)
    return {role: read[role] for role in in_order if any(problem.task.count_units(read[role]))}
