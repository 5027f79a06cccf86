"""Which classes a run learns: those of the source or a fitted model, new ones, and the one for "none of these"."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence

import regex

from acclimate._data.values import parse_label
from acclimate._errors import InputError, listed

_BETWEEN_WORDS = regex.compile(r"(?<=\w)[\s_-]+(?=\w)")  # A sign is part of "-1" and of "A-".
_SHORTEST_MISSPELT = 5  # Letters. Shorter words that differ in one are mostly other words.
_MOST_SHOWN = 5


def _words(label: str) -> list[str]:
    return _BETWEEN_WORDS.split(unicodedata.normalize("NFKC", label).casefold().rstrip("."))


def _is_typo(first: str, second: str) -> bool:
    """One letter is added, dropped or changed, or two change places."""
    if max(len(first), len(second)) < _SHORTEST_MISSPELT or not (first + second).isalpha():
        return False
    swaps = (first[:at] + first[at + 1] + first[at] + first[at + 2 :] for at in range(len(first) - 1))
    return second in swaps or bool(regex.fullmatch(f"(?:{first}){{e<=1}}", second))


def _look_alike(first: str, second: str) -> bool:
    ours, theirs = _words(first), _words(second)
    if "".join(ours) == "".join(theirs):
        return True
    differing = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    return len(ours) == len(theirs) and len(differing) == 1 and _is_typo(*differing[0])


def _refuse_mix_up(owner: str, known: Sequence[str], role: str, new: Sequence[str], *, shares_some: bool) -> None:
    if alike := [(label, old) for label in new for old in known if _look_alike(label, old)]:
        pairs = ", ".join(f"{label!r} for {old!r}" for label, old in alike[:_MOST_SHOWN])
        raise InputError(
            f"The label sets differ in case or spelling: the {role} file has {pairs} of the {owner}. Join them with "
            f"--label-map '{role}:{alike[0][0]}={alike[0][1]}', or if it is a new class, give it a more distinct name."
        )
    if new and not shares_some:
        raise InputError(
            f"The label sets differ, with none in common: the {owner} has {listed(known, _MOST_SHOWN)}; the {role} "
            f"file has {listed(new, _MOST_SHOWN)}. Join them with --label-map {role}:OLD=NEW, or if these are new "
            "classes, add examples of the old ones."
        )


def check_other(given: object, *, takes_one: bool) -> str:
    """The label of --other, as it would be read from a file."""
    if (label := parse_label(given, "--other")) is None:
        raise InputError(f"--other takes the name of a class, such as --other 'none of these', not {given!r}.")
    if not takes_one:
        raise InputError(
            "--other is for texts with one class each. With spans or label sets, [] says that none applies."
        )
    return label


def extend_labels(
    owner: str, known: Sequence[str], counts: Mapping[str, Collection[str]], other: str | None
) -> list[str]:
    """The `known` labels and then the new ones. `counts` holds the labels of each role."""
    labels = list(known)
    if other is not None and other not in labels:
        given = (label for found in (known, *counts.values()) for label in found)
        if alike := next((label for label in given if label != other and _look_alike(label, other)), None):
            raise InputError(f"--other names {other!r}, but the data has {alike!r}. Spell them alike.")
    shots = counts.get("shots", ())
    new = [label for label in shots if label not in known and label != other]
    _refuse_mix_up(owner, known, "shots", new, shares_some=any(label in known for label in shots))
    labels += [*new, other] if other is not None and other not in known else new
    for role, found in counts.items():
        if unknown := [label for label in found if label not in known and label not in shots]:
            _refuse_mix_up(owner, known, role, unknown, shares_some=len(unknown) < len(found))
            raise InputError(
                f"The label sets differ: the {role} file has {listed(unknown, _MOST_SHOWN)}, which the {owner} lacks. "
                f"Give a new class in the shots, join it with --label-map {role}:OLD=NEW, or drop it with OLD=."
            )
    return labels
