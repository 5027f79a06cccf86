"""The work of the peer `frozen`: choosing encoders, embedding, and the regression.

Acclimate's networks only read the text, so that rows which `auto` has encoded are not encoded again.
"""

from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from acclimate._data.inputs import Inputs
from acclimate._encoders.backbone import find_revision, load_tokenizer
from acclimate._encoders.classifiers import has_classifier
from acclimate._encoders.encoder import NetworkEncoder
from acclimate._encoders.languages import knows_language
from acclimate._fitting.encoders import EncoderSpec, build_encoder
from acclimate._fitting.job import Job
from acclimate._runtime.examples import UNITS, Example, Prediction
from acclimate._runtime.tasks import build_task
from acclimate._seeds import sample

_Array: TypeAlias = NDArray[Any]
# Its own list, and not `auto`'s: the yardstick must stay as it is when that changes.
_MINILM, _ROBERTA = "sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH = {
    "text": ("intfloat/e5-base-v2",),
    "pair": ("cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-xsmall", _MINILM),
    "word": (_ROBERTA,),
}
_WORD_LAYERS = {_ROBERTA: 8}
_MOST_SENTENCES, _MOST_JOINED_PAIRS = 1000, 600  # Of the source.
_LANGUAGE_SAMPLE = 200
_C = 10.0
_SHOT_WEIGHT = 0.5  # Of all the shots, beside all the source.
_MOST_ITERATIONS = 1000  # scikit-learn's 100 stop short on words.


def choose_encoders(unit: str, *domains: list[Example]) -> tuple[str, ...]:
    tokenizer = load_tokenizer(_MINILM, find_revision(_MINILM))
    samples = ([item.text for item in sample(found, _LANGUAGE_SAMPLE, "language")] for found in domains)
    return _ENGLISH[unit] if all(knows_language(tokenizer, texts) for texts in samples) else (_MULTILINGUAL,)


def frozen_encoder(job: Job, inputs: Inputs, name: str) -> NetworkEncoder:
    unit = UNITS[inputs.task]
    apart = unit == "pair" and not has_classifier(name)
    layers = _WORD_LAYERS.get(name) if unit == "word" else None
    spec = EncoderSpec(name, "bi-encoder" if apart else "cross-encoder", "frozen", layers, unit == "text" or apart)
    task = build_task(inputs.task, inputs.labels, label_sets=inputs.label_sets)
    return build_encoder(job, inputs, task, spec).on_engine(job.engine).cached()


def embed(encoder: NetworkEncoder, examples: list[Example]) -> _Array:
    """[units, features], without the features that Acclimate's own heads add."""
    shape, states = encoder.network.shape, encoder.encode(examples).values
    if shape.own_head:  # The first token's state, less the cross-encoder's own logits.
        return states[:, : -shape.own_head[-1][0]]
    if shape.compares:
        u, v, _, _ = np.hsplit(states[:, :-1], 4)
        return np.hstack([u, v, abs(u - v), u * v, (u * v).sum(1, keepdims=True)])
    return states


def _regress(features: _Array, tags: _Array, weights: _Array, test: _Array, classes: int) -> _Array:
    """Probabilities [test units, classes]. A class with no example gets 0."""
    found, seen = np.zeros((len(test), classes), np.float32), np.unique(tags)
    head = LogisticRegression(C=_C, max_iter=_MOST_ITERATIONS)
    found[:, seen] = head.fit(features, tags, weights).predict_proba(test) if len(seen) > 1 else 1
    return found


def fit_and_predict(features: _Array, tags: _Array, sources: int, test: _Array, classes: int) -> _Array:
    """Probabilities [test units, classes]. The first `sources` units are the source's, and the rest the shots'."""
    centre, weights = features[:sources].mean(0), np.ones(len(features))
    weights[sources:] = _SHOT_WEIGHT * sources / max(len(features) - sources, 1)
    features, test = normalize(features - centre), normalize(test - centre)
    if tags.ndim == 1:
        return _regress(features, tags, weights, test, classes)
    return np.column_stack([_regress(features, marks, weights, test, 2)[:, 1] for marks in tags.T])


def _predict(encoder: NetworkEncoder, inputs: Inputs, texts: list[Example]) -> list[Prediction]:
    task, source = build_task(inputs.task, inputs.labels, label_sets=inputs.label_sets), inputs.examples["source"]
    joined = task.unit == "pair" and not encoder.network.shape.compares
    source = sample(
        source, _MOST_SENTENCES if task.unit == "word" else _MOST_JOINED_PAIRS if joined else len(source), "frozen"
    )
    learned = source + inputs.examples.get("shots", [])
    features, test = embed(encoder, learned), embed(encoder, texts)
    found = fit_and_predict(features, task.tags(learned), sum(task.count_units(source)), test, task.tag_count)
    decoded = task.decode_all(texts, task.for_decoding(found, encoder.preprocessor.rows(texts)))
    return [cast(Prediction, text.to_json() | own) for text, own in zip(texts, decoded, strict=True)]


def predict_by_encoder(job: Job, inputs: Inputs, texts: list[Example]) -> dict[str, list[Prediction]]:
    names = job.backbones or choose_encoders(UNITS[inputs.task], inputs.examples["source"], texts)
    return {name: _predict(frozen_encoder(job, inputs, name), inputs, texts) for name in names}
