"""The head that a `...ForSequenceClassification` model comes with: two dense layers on the first token's state."""

from typing import Any, NamedTuple

from acclimate._encoders.backbone import head_kind, load_classifier, load_config
from acclimate._encoders.dense import ACTIVATIONS, Dense
from acclimate._errors import warn


class Classifier(NamedTuple):
    """Where transformers keeps the two layers, and what stands between them."""

    first: str
    activation: str
    last: str


CLASSIFIERS = {
    "albert": Classifier("albert.pooler", "tanh", "classifier"),
    "bert": Classifier("bert.pooler.dense", "tanh", "classifier"),
    "deberta-v2": Classifier("pooler.dense", "gelu", "classifier"),
    "distilbert": Classifier("pre_classifier", "relu", "classifier"),
    "electra": Classifier("classifier.dense", "gelu", "classifier.out_proj"),
    **dict.fromkeys(
        ("camembert", "mpnet", "roberta", "xlm-roberta"), Classifier("classifier.dense", "tanh", "classifier.out_proj")
    ),
}


def _is_classifier(config: Any) -> bool:
    return head_kind(config) == "Sequence"


def has_classifier(name: str) -> bool:
    return _is_classifier(load_config(name))


def read_classifier(name: str, revision: str | None, config: Any) -> tuple[Dense, ...]:
    """The layers that give the model's own logits, or none if it has no such head or one that is not supported."""
    if not _is_classifier(config):
        return ()
    place = CLASSIFIERS.get(config.model_type)
    if place and config.model_type == "deberta-v2":
        place = place._replace(activation=config.pooler_hidden_act)
    if place is None or place.activation not in ACTIVATIONS:
        warn(f"The classifier of {name}, a {config.model_type} model, is not supported, so its own score is not used.")
        return ()
    if (model := load_classifier(name, revision)) is None:
        warn(f"{name} lacks the weights of its classifier, so its own score is not used.")
        return ()
    return tuple(
        Dense(model.get_parameter(f"{layer}.weight").data, model.get_parameter(f"{layer}.bias").data, activation)
        for layer, activation in ((place.first, place.activation), (place.last, "identity"))
    )
