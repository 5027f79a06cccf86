"""The encoders that `auto` chooses among: those that the user names, or a list that suits the task and the language."""

from pathlib import Path
from typing import NamedTuple

from acclimate._data.examples import Example
from acclimate._encoders.backbone import find_revision, is_cached, load_tokenizer
from acclimate._encoders.classifiers import has_classifier
from acclimate._encoders.languages import knows_language
from acclimate._errors import InputError, warn
from acclimate._fitting.builder import Builder, NetworkSpec
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._seeds import sample
from acclimate._tasks import TASKS
from acclimate._terminal import say
from acclimate._training.learner import Learner

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_E5, _ROBERTA = "intfloat/e5-small-v2", "FacebookAI/roberta-base"
_RELEVANCE, _ENTAILMENT = "cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-xsmall"
_ENGLISH = {"text": (_E5, DEFAULT_BACKBONE), "pair": (_RELEVANCE, _ENTAILMENT, DEFAULT_BACKBONE), "word": (_ROBERTA,)}
_MEGABYTES = {DEFAULT_BACKBONE: 91, _E5: 133, _RELEVANCE: 91, _ENTAILMENT: 283, _ROBERTA: 499, MULTILINGUAL: 471}
_WORD_LAYERS = {_ROBERTA: 8}  # Its last layers serve its pretraining, and say less of a word.
_LANGUAGE_SAMPLE = 200


class Entrants(NamedTuple):
    bases: list[Learner]  # A frozen network on each encoder.
    proven: bool  # They are the whole built-in list, whose frozen states are known to serve.


def short_name(backbone: str) -> str:
    return Path(backbone).name or backbone


def _sample_texts(builder: Builder) -> dict[str, list[str]]:
    def texts(examples: list[Example]) -> list[str]:
        some = sample(examples, _LANGUAGE_SAMPLE, "language")
        return [text for example in some for text in (example.text, example.text_pair) if text]

    return {role: texts(found) for role, found in builder.inputs.examples.items() if role != "source-dev"}


def warn_of_language(builder: Builder, learner: Learner) -> None:
    tokenizer = learner.member.task.tokenizer
    if roles := [role for role, texts in _sample_texts(builder).items() if not knows_language(tokenizer, texts)]:
        warn(
            f"{learner.member.backbone} does not seem to know the language of the {' and the '.join(roles)}: it splits "
            f"most words into pieces. A multilingual encoder may do far better, such as --backbone {MULTILINGUAL}."
        )


def _is_english(builder: Builder) -> bool:
    try:
        tokenizer = load_tokenizer(DEFAULT_BACKBONE, find_revision(DEFAULT_BACKBONE))
    except InputError:  # The encoder that is chosen is checked against the text in any case.
        return True
    return all(knows_language(tokenizer, texts) for texts in _sample_texts(builder).values())


def build_frozen(builder: Builder, backbone: str) -> Learner:
    job, unit = builder.job, TASKS[builder.inputs.task].unit
    if job.progress and backbone in _MEGABYTES and not is_cached(backbone):
        say(f"Fetching {backbone} ({_MEGABYTES[backbone]} MB). It is kept for later runs.")
    apart = unit == "pair" and not has_classifier(backbone)  # Frozen, only a cross-encoder can read a joined pair.
    layers = _WORD_LAYERS.get(backbone) if unit == "word" else None
    spec = NetworkSpec(backbone, "bi-encoder" if apart else "cross-encoder", "frozen", layers, unit == "text" or apart)
    return builder.build(spec, short_name(backbone))


def enter(builder: Builder) -> Entrants:
    """Build what can be had of the first list that has any. The others are named in a warning."""
    job, english = builder.job, _ENGLISH[TASKS[builder.inputs.task].unit]
    lists = [job.backbones] if job.backbones else [english, (DEFAULT_BACKBONE,)]
    if not (job.backbones or _is_english(builder)):
        lists.insert(0, (MULTILINGUAL,))
    errors: dict[str, InputError] = {}
    for names in lists:
        bases = []
        for name in (name for name in names if name not in errors):
            try:
                if job.raced and name not in job.raced:
                    raise InputError("The run that is resumed began without it.")
                bases.append(build_frozen(builder, name))
            except InputError as error:
                errors[name] = error
        if bases:
            for name, cause in errors.items():
                warn(f"Going on without the encoder {name}, so the model may be weaker. {cause}")
            return Entrants(bases, proven=not (errors or job.backbones))
    raise list(errors.values())[-1]
