"""The command that lists the methods."""

from dataclasses import fields
from itertools import starmap

from acclimate._methods import REGISTRY, get_method
from acclimate._methods.settings import Settings, show
from acclimate._terminal import print_lines


def _assignment(name: str, value: object) -> str:
    rounded = float(f"{value:.4g}") if isinstance(value, float) else value
    return f"{name}={show(rounded)}"


def _print_settings(kind: type[Settings], skipped: set[str]) -> None:
    for item in fields(kind):
        if item.name not in skipped:
            choices = " | ".join(map(show, item.metadata["choices"]))
            meaning = item.metadata["meaning"] + (f" ({choices})" if choices else "")
            print_lines(f"    {_assignment(item.name, item.default):<24}  {meaning}")


def methods() -> None:
    """List each method, what it needs, and its settings with their defaults."""
    for name in REGISTRY:
        method = get_method(name)
        print_lines(name, f"  {method.summary}")
        needs, uses = ([f"--{role}" for role in roles] for roles in (method.needs, method.uses))
        data = f"Needs {' and '.join(needs)}" if needs else f"Uses those given of {', '.join(uses)}"
        print_lines(f"  {data}. Tasks: {', '.join(method.tasks)}." + " Several labels a text too." * method.label_sets)
        common = {item.name: item.default for item in fields(Settings)}
        _print_settings(
            method.settings,
            {item.name for item in fields(method.settings) if (item.name, item.default) in common.items()},
        )
        if method.paper:
            print_lines(f"  --preset paper: {' '.join(starmap(_assignment, method.paper.items()))}")
        print_lines("")
    print_lines("Settings of every method")
    _print_settings(Settings, set())
