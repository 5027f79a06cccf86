"""Warnings about data that can be read, but is probably not what its owner meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from acclimate._data.hashes import SeenTexts
from acclimate._errors import listed, warn
from acclimate._runtime.examples import Example, count_labels

_SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL|SPILL)!|NAME\?)")
_FEWEST_LABELS = 20  # Fewer may well be classes with one example each.


def warn_of_odd_labels(labels: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(set(labels)):
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
        if _SPREADSHEET_ERROR.fullmatch(label):
            warn(
                f"The label {label!r} is a spreadsheet's error value. Mend it, or drop it with --label-map '{label}='."
            )
    for group in spellings.values():
        if len(group) > 1:
            difference = "letter case" if len({label.casefold() for label in group}) == 1 else "how they are typed"
            warn(
                f"The labels {listed(group)} differ only in {difference}, and count as different classes. "
                f"To join them, pass --label-map '{group[0]}={group[1]}'."
            )


def warn_of_unique_labels(examples: list[Example], known: Collection[str], role: str) -> None:
    new = [label for label in count_labels(examples) if label not in known]
    if len(new) >= _FEWEST_LABELS and len(new) > len(examples) / 2 and examples[0].events is None:
        warn(
            f"The {len(examples):,} rows of the {role} have {len(new):,} different labels, such as "
            f"{listed(new[:3])}. If those are ids or free text and not classes, name another with --label-column."
        )


def warn_of_conflicts(examples: list[Example], role: str) -> None:
    answers = defaultdict(set)
    for example in examples:
        answers[example.text, example.text_pair].add((example.label, frozenset(example.labels or ()), example.events))
    if texts := [text for (text, _), found in answers.items() if len(found) > 1]:
        warn(
            f"{len(texts):,} texts occur in the {role} with different labels, the first {texts[0][:60]!r}. "
            "Each row is learned as it is, so keep the right one and remove the others."
        )


def without_seen(examples: list[Example], manifests: Sequence[Mapping[str, Any]]) -> tuple[list[Example], int]:
    """The examples that none of these models has trained on, or all if none would be left, and the others' number."""
    learned, whose = list(map(SeenTexts.of, manifests)), "The model" if len(manifests) == 1 else "One of the models"
    fresh = [example for example in examples if not any(example in own for own in learned)]
    if not fresh:
        warn(f"{whose} has trained on all {len(examples)} texts, so the scores are too high. Score it on other texts.")
    elif len(fresh) < len(examples):
        seen = len(examples) - len(fresh)
        warn(f"{whose} has trained on {seen} of the {len(examples)} texts, so the scores leave those out.")
    return fresh or examples, len(examples) - len(fresh)


def warn_of_shared_texts(training: Iterable[Example], evaluation: list[Example], name: str) -> None:
    seen = {(example.text, example.text_pair) for example in training}
    if shared := [example for example in evaluation if (example.text, example.text_pair) in seen]:
        warn(
            f"{len(shared)} of {len(evaluation)} texts in the {name} are also in the training data, the first "
            f"{shared[0].text[:60]!r}. Scores on them are too high; remove them from one side."
        )
