"""The commands that train."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate._api import fit as api
from acclimate._cli.evaluate import print_source_scores
from acclimate._cli.flags import METRIC_NAMES, Device, Engine, Many, Other, key_values, reads
from acclimate._cli.repeats import last_values
from acclimate._cli.verify import next_step, print_verdict
from acclimate._distributed import launched_processes
from acclimate._errors import InputError
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._methods import DEFAULT_METHOD, REGISTRY
from acclimate._report.sources import summarise_sources
from acclimate._terminal import print_lines, say
from acclimate._training.stopping import Terminated

_ARCHITECTURE = "For match: cross-encoder (the default), bi-encoder, siamese-lstm or match-pyramid."
_BACKBONE = (
    "An encoder's name or folder. Repeat it to let auto choose among several. Without it auto chooses from a short "
    f"list, and the other methods use {DEFAULT_BACKBONE}."
)
_FROM = "A model to go on from: a fitted one, or your own fine-tuned transformers classifier or tagger."
_RUN = "The folder for the report, verify.csv and all else that quotes your texts. By default OUT.run."
_MACHINE_LABELS = "Target texts labelled by an LLM, a rule or an older model: learned from, never judged by."
_DEMO_OUT = "A new or empty folder for the sample and the model. By default acclimate-demo, or the next free."
_PRIOR = "A class's share of the target, if you know it. Repeat for others."


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}.") from None


def _read_prior(items: list[str]) -> dict[str, float]:
    shares = []
    for item in items:
        label, _, share = item.rpartition("=")  # A label may hold "=", as ">=50K" does.
        try:
            shares.append((label, float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)))
        except ValueError:
            label = ""
        if not label or ("=" in label and "," in label):
            raise InputError(
                f"--target-prior takes one LABEL=SHARE, such as pos=0.8, not {item!r}. Repeat it for more."
            )
    return last_values("--target-prior", shares)


@reads(roles=True)
def fit(
    read: dict[str, Any],
    out: Annotated[Path, Option(help="The model folder to write. It must be new or empty.", metavar="DIR")],
    source: Annotated[
        list[Path] | None, Option(help="Labelled examples. Repeat for several domains.", metavar="PATH")
    ] = None,
    target: Annotated[
        list[Path] | None, Option(help="Target text. Its labels are never read. Repeat to pool.", metavar="PATH")
    ] = None,
    shots: Annotated[
        list[Path] | None, Option(help="A few labelled target examples. Repeat to pool.", metavar="PATH")
    ] = None,
    machine_labels: Annotated[list[Path] | None, Option(help=_MACHINE_LABELS, metavar="PATH")] = None,
    source_dev: Annotated[
        Path | None, Option(help="Without it, some of the source is held out.", metavar="PATH")
    ] = None,
    method: Annotated[str, Option(help=f"{', '.join(REGISTRY)}.", metavar="NAME")] = DEFAULT_METHOD,
    backbone: Annotated[Many, Option(help=_BACKBONE, metavar="NAME")] = None,
    architecture: Annotated[str | None, Option(help=_ARCHITECTURE, metavar="NAME")] = None,
    word_vectors: Annotated[
        Path | None, Option(help="A GloVe text file, for the networks that read words.", metavar="FILE")
    ] = None,
    preset: Annotated[
        str | None, Option(help="paper: the method's model and settings as published.", metavar="NAME")
    ] = None,
    settings: Annotated[Many, Option("--set", help="See `acclimate methods`.", metavar="KEY=VALUE")] = None,
    config: Annotated[Path | None, Option(help="A TOML file of settings. --set wins over it.", metavar="FILE")] = None,
    target_prior: Annotated[Many, Option(help=_PRIOR, metavar="LABEL=SHARE")] = None,
    metric: Annotated[str | None, Option(help=f"What auto aims at: {METRIC_NAMES}", metavar="NAME")] = None,
    other: Other = None,
    budget: Annotated[float | None, Option(help="Shorten the run to about this long.", metavar="MINUTES")] = None,
    start: Annotated[Path | None, Option("--from", help=_FROM, metavar="NAME_OR_DIR")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that was stopped.")] = False,
    run: Annotated[Path | None, Option(help=_RUN, metavar="DIR")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same model on a CPU.", metavar="N")] = 0,
    device: Device = None,
    engine: Engine = "auto",
) -> None:
    """Train a model for the target domain. A role limits a reading flag to one input: --text-column target:body."""
    chosen = (_read_config(config) if config else {}) | key_values(settings, "--set")
    prior = _read_prior(target_prior or [])
    try:
        model = api.fit(
            source or None,
            target=target or None,
            shots=shots or None,
            machine_labels=machine_labels or None,
            source_dev=source_dev,
            method=method,
            out=out,
            backbone=backbone,
            architecture=architecture,
            preset=preset,
            settings=chosen,
            read=read,
            seed=seed,
            device=device,
            engine=engine,
            from_model=start,
            target_prior=prior,
            other=other,
            budget=budget,
            resume=resume,
            word_vectors=word_vectors,
            metric=metric,
            run=run,
        )
    except (KeyboardInterrupt, Terminated) as interrupt:
        say(" ".join(["Stopped.", *getattr(interrupt, "__notes__", ["Nothing had been trained yet."])]))
        raise  # typer exits with 130 for Ctrl-C.
    if not launched_processes().is_main:
        return
    print_source_scores(model.report)
    if "confidence" in model.report:  # A finished run of an earlier release has none.
        say(model.report["confidence"]["summary"])
    print_lines(f"Saved the model in {out}", *summarise_sources(model.report))
    if "verdict" in model.report:
        print_lines("")
        print_verdict(model.report["verdict"])
    sys.stdout.flush()
    say("", *next_step(model, out, run))  # Scripts take the last line of stdout for the verdict.


def demo(
    out: Annotated[Path | None, Option(help=_DEMO_OUT, metavar="DIR")] = None,
    backbone: Annotated[str | None, Option(help="An encoder's name or folder.", metavar="NAME")] = None,
    device: Device = None,
) -> None:
    """Adapt a pretrained model on a small bundled sample, and print the score before and after."""
    from acclimate._demo import run_demo

    run_demo(out, backbone, device)
