"""Which examples the frozen encoders read. Encoding is nearly all of a run's time, so this is what a budget cuts."""

from collections import Counter

from acclimate._data.examples import Example, count_labels
from acclimate._fitting.builder import Builder
from acclimate._fitting.classes import name_examples
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context
from acclimate._seeds import sample

_MOST = {"source": (10_000, 80_000), "target": (1000, 12_000)}  # Examples, and units.
_FEWEST = {"source": 100, "target": 50}
_FEWEST_PER_LABEL = 5


def _rare_labels_first(examples: list[Example]) -> list[Example]:
    """So that any first few hold every label."""
    seen: Counter[str] = Counter()
    first, rest = list[Example](), list[Example]()
    for example in examples:
        labels = count_labels([example])
        (first if any(seen[label] < _FEWEST_PER_LABEL for label in labels) else rest).append(example)
        seen.update(labels)
    return first + rest


class Reading:
    def __init__(self, builder: Builder, context: Context) -> None:
        self._builder, self._context, given = builder, context, builder.examples
        self.shuffled = {
            role: _rare_labels_first(sample(given[role], len(given[role]), builder.job.seed, "probe"))
            for role in _MOST
            if role in given
        }

    def _most(self, role: str) -> int:
        count, (most, most_units) = len(self.shuffled[role]), _MOST[role]
        units = sum(len(row.labels) for row in self._context.rows[role])
        return min(count, most, count * most_units // max(units, 1))

    @property
    def source_share(self) -> float:
        """How much of the source is read when time is no object."""
        return self._most("source") / len(self.shuffled["source"]) if "source" in self.shuffled else 1.0

    def examples(self, settings: Settings) -> dict[str, list[Example]]:
        """By role. Those that set the features' scale come first."""
        context, given = self._context, self._builder.examples
        read = {"shots": given.get("shots", []), "names": name_examples(self._builder.new, context)}
        for role, found in self.shuffled.items():
            most = self._most(role)
            read[role] = found[: max(_FEWEST[role], min(settings.share_of(most), most))]
        has_labels = "source" in given or "shots" in given
        if has_labels and not (context.task.probe_rounds or context.target_prior):
            read.pop("target", None)  # Nothing would learn from it.
        return {role: read[role] for role in ("source", "shots", "target", "names") if read.get(role)}
