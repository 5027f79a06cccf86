"""`acclimate demo`: routing support requests, from a homeware shop's e-mails to a food-delivery app's chat."""

import os
import shlex
import shutil
from functools import partial
from itertools import count
from pathlib import Path

from acclimate._api.fit import fit
from acclimate._atomic import require_free, staged
from acclimate._errors import InputError
from acclimate._terminal import print_lines, say

_DEFAULT_FOLDER = "acclimate-demo"
_SAMPLE = Path(__file__).parent
_INPUTS = ("source.csv", "target.txt", "shots.csv", "test.csv")


def _unused(name: str) -> Path:
    """`name`, or else the first of `name-2`, `name-3` and so on that does not exist."""
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return Path(next(found for found in names if not os.path.lexists(found)))


def _choose_folder(out: Path | None) -> Path:
    folder = out or _unused(_DEFAULT_FOLDER)
    try:
        require_free(folder, folder=True)
    except InputError as error:
        raise InputError(f"{error} Pass --out with a new or empty folder that you can write in.") from None
    return folder


def _next_commands(folder: Path, backbone: str | None, device: str | None) -> list[str]:
    model, source, target, shots, test = (str(folder / name) for name in ("model", *_INPUTS))
    inputs = ["--source", source, "--target", target, "--shots", shots]
    encoder = ["--backbone", backbone] if backbone else []
    commands = [
        ["predict", model, target],
        ["evaluate", model, test],
        ["fit", *inputs, *encoder, "--out", str(_unused("my-model"))],
    ]
    return [shlex.join(["acclimate", *command, *(["--device", device] if device else [])]) for command in commands]


def run_demo(out: Path | None, backbone: str | None, device: str | None) -> None:
    folder = _choose_folder(out)
    print_lines(
        "Adapting a router of support requests, from a homeware shop's e-mails to a food-delivery app's chat.",
        "The sample is model-written and model-labelled, and small: it shows the steps and is no benchmark.",
    )
    source, target, shots, test = (_SAMPLE / name for name in _INPUTS)
    steps = {
        "before  the e-mails alone": (None, None),
        "after   plus unlabelled messages": (target, None),
        "after   plus a few labelled ones": (target, shots),
    }
    train = partial(fit, source, backbone=backbone, device=device)
    scores, baseline = {}, None
    for number, (title, (texts, labelled)) in enumerate(steps.items(), 1):
        say("", f"Fit {number} of {len(steps)}")
        model = train(target=texts, shots=labelled)
        baseline = baseline or model
        scores[title] = model.evaluate(test, against=baseline if labelled else None)
    against = scores[title]["against"]
    low, high = (100 * bound for bound in against["interval"])
    verdict = model.report["verdict"]
    print_lines(
        "",
        f"Accuracy on {scores[title]['examples']} other messages:",
        *(f"  {title:<32}  {found['accuracy']:.1%}" for title, found in scores.items()),
        f"Last less first: {100 * against['difference']:+.1f} points (95% interval: {low:+.1f} to {high:+.1f}).",
        "",
        f"Verdict on the last, from its own labels: {verdict['outcome']}. {verdict['summary']}",
    )
    # Written last and whole, so that a run that fails or is stopped leaves nothing in the way of the next.
    with staged(folder, folder=True) as scratch:
        for name in (*_INPUTS, "README.md"):
            shutil.copyfile(_SAMPLE / name, scratch / name)  # Not its mode: an installed package may be read-only.
        model.save(scratch / "model")
    print_lines(
        "",
        f"Saved the sample and the last model in {folder}. Open {folder / 'model.run' / 'report.html'}, or try:",
        *(f"  {command}" for command in _next_commands(folder, backbone, device)),
    )
