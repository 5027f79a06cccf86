"""The encoders that `auto` chooses among: those that the user names, or a list that suits the task and the language."""

from collections.abc import Sequence
from pathlib import Path

from acclimate._encoders.backbone import find_revision, is_cached, load_tokenizer
from acclimate._encoders.classifiers import has_classifier
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.languages import knows_language
from acclimate._errors import InputError, warn
from acclimate._fitting.encoders import EncoderSpec, build_encoder
from acclimate._fitting.problem import Problem
from acclimate._fitting.subsets import count_read, mean_tokens
from acclimate._fitting.validation import DEFAULT_BACKBONE
from acclimate._methods.auto import auto_settings
from acclimate._runtime.examples import Example
from acclimate._seeds import sample
from acclimate._terminal import say

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_E5, _SMALL_E5, _ROBERTA = "intfloat/e5-base-v2", "intfloat/e5-small-v2", "FacebookAI/roberta-base"
_RELEVANCE, _ENTAILMENT = "cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-xsmall"
_ENGLISH = {"text": (_E5,), "pair": (_RELEVANCE, _ENTAILMENT, DEFAULT_BACKBONE), "word": (_ROBERTA,)}
_MEGABYTES = {_E5: 438, _SMALL_E5: 133, _RELEVANCE: 91, _ENTAILMENT: 283, _ROBERTA: 499}
_MEGABYTES |= {DEFAULT_BACKBONE: 91, MULTILINGUAL: 471}
# What e5-base-v2 reads on two cores. It is fixed, so that a budget picks the same encoder on any machine.
_TOKENS_PER_MINUTE = 45_000
_WORD_LAYERS = {_ROBERTA: 8}  # Its last layers serve its pretraining, and say less of a word.
_LANGUAGE_SAMPLE = 200


def short_name(backbone: str) -> str:
    return Path(backbone).name or backbone


def serves_frozen(backbone: str, unit: str) -> bool:
    """Whether a head on its frozen states is known to be about as good as tuning it."""
    return backbone in _ENGLISH[unit] or (unit == "text" and backbone in (_SMALL_E5, DEFAULT_BACKBONE, MULTILINGUAL))


def _sample_texts(problem: Problem) -> dict[str, list[str]]:
    def texts(examples: list[Example]) -> list[str]:
        some = sample(examples, _LANGUAGE_SAMPLE, "language")
        return [text for example in some for text in (example.text, example.text_pair) if text]

    return {role: texts(found) for role, found in problem.inputs.examples.items() if role != "source-dev"}


def warn_of_language(problem: Problem, encoders: Sequence[NetworkEncoder]) -> None:
    """If none of the encoders knows the language of some input."""
    tokenizers = [encoder.tokenizer.pretrained for encoder in encoders]
    samples = _sample_texts(problem).items()
    if roles := [role for role, texts in samples if not any(knows_language(own, texts) for own in tokenizers)]:
        warn(
            f"{encoders[0].backbone} does not seem to know the language of the {' and the '.join(roles)}: it splits "
            f"most words into pieces. A multilingual encoder may do far better, such as --backbone {MULTILINGUAL}."
        )


def _is_english(problem: Problem) -> bool:
    try:
        tokenizer = load_tokenizer(DEFAULT_BACKBONE, find_revision(DEFAULT_BACKBONE))
    except InputError:  # The encoder that is chosen is checked against the text in any case.
        return True
    return all(knows_language(tokenizer, texts) for texts in _sample_texts(problem).values())


def build_frozen(problem: Problem, backbone: str, architecture: str | None = None) -> NetworkEncoder:
    job, unit = problem.job, problem.task.unit
    if job.progress and backbone in _MEGABYTES and not is_cached(backbone):
        say(f"Fetching {backbone} ({_MEGABYTES[backbone]} MB). It is kept for later runs.")
    if architecture is None:  # Frozen, only a cross-encoder can read a joined pair.
        architecture = "bi-encoder" if unit == "pair" and not has_classifier(backbone) else "cross-encoder"
    layers = _WORD_LAYERS.get(backbone) if unit == "word" else None
    unit_length = unit == "text" or architecture == "bi-encoder"
    spec = EncoderSpec(backbone, architecture, "frozen", layers, unit_length, pools_words=unit == "word")
    return build_encoder(job, problem.inputs, problem.task, spec).on_engine(job.engine).cached()


def _is_short_of_time(problem: Problem) -> bool:
    if not (problem.job.budget and problem.task.unit == "text"):
        return False
    sizes = {role: len(found) for role, found in problem.examples.items()}
    sizes |= {role: count_read(problem, role) for role in ("source", "target") if role in sizes}
    return (
        sum(size * mean_tokens(problem, role) for role, size in sizes.items()) > problem.job.budget * _TOKENS_PER_MINUTE
    )


def _lists(problem: Problem) -> list[tuple[str, ...]]:
    """Each serves if nothing of those before it can be had."""
    job = problem.job
    if job.backbones:
        return [job.backbones]
    if job.names_architecture or auto_settings(job.settings).candidates:  # A small encoder is quick to tune.
        return [(DEFAULT_BACKBONE,)]
    english = [] if _is_short_of_time(problem) else [_ENGLISH[problem.task.unit]]
    english += [(_SMALL_E5,), (DEFAULT_BACKBONE,)] if problem.task.unit == "text" else [(DEFAULT_BACKBONE,)]
    return english if _is_english(problem) else [(MULTILINGUAL,), *english]


def load_shortlist(problem: Problem) -> list[NetworkEncoder]:
    """The frozen encoders to race."""
    job, errors = problem.job, dict[str, InputError]()
    for names in _lists(problem):
        encoders = []
        for name in (name for name in names if name not in errors):
            try:
                if job.raced and name not in job.raced:
                    raise InputError("The run that is resumed began without it.")
                encoders.append(build_frozen(problem, name, job.architecture if job.names_architecture else None))
            except InputError as error:
                errors[name] = error
        if encoders:
            for name, cause in errors.items():
                warn(f"Going on without the encoder {name}, so the model may be weaker. {cause}")
            return encoders
    raise list(errors.values())[-1]
