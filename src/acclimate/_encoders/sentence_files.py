"""What an encoder's sentence-transformers files say of its pooling, its Dense layers, its prompt and its input."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from acclimate._encoders.dense import ACTIVATIONS, Dense
from acclimate._encoders.hub import HubError, fetch_file, find_file
from acclimate._errors import warn

# Prompts that only a model's card states, by a pattern for its name or its folder.
_CARD_PROMPTS = {r"(^|[/\\]|--)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?($|[/\\])": "query: "}
_POOLINGS = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}
_POOLING_FLAG = "pooling_mode_"
_POOLED = "sentence_embedding"
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError)


def _kind(module: Mapping[str, Any]) -> str:
    """The library has moved its classes between packages. Another package's class keeps its whole name."""
    name: str = module["type"]
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _pooling(config: Mapping[str, Any], *, prompted: bool) -> str:
    """Older files have a flag for each mode, and newer ones name the modes."""
    flagged = [key.removeprefix(_POOLING_FLAG) for key, on in config.items() if key.startswith(_POOLING_FLAG) and on]
    named = config.get("pooling_mode") or flagged or "mean"
    mode = named if isinstance(named, str) else " and ".join(named)
    if mode not in _POOLINGS:
        raise ValueError(f"its pooling, {mode}, is not supported")
    if prompted and _POOLINGS[mode] == "mean" and not config.get("include_prompt", True):
        raise ValueError("leaving the prompt out of the mean is not supported")
    return _POOLINGS[mode]


def _activation(config: Mapping[str, Any]) -> str:
    name = config.get("activation_function", "torch.nn.Tanh")
    if not name.startswith("torch.") or (activation := name.rpartition(".")[2].lower()) not in ACTIVATIONS:
        raise ValueError(f"its activation {name} is not supported")
    return activation


@dataclass(frozen=True)
class SentenceFiles:
    name: str
    revision: str | None

    def _path(self, *parts: str) -> str:
        file = str(PurePosixPath(*parts))
        if (path := fetch_file(self.name, self.revision, file)) is None:
            raise FileNotFoundError(f"{file} is missing")
        return path

    def _json(self, *parts: str) -> Any:
        with open(self._path(*parts), encoding="utf-8") as stream:
            return json.load(stream)

    def _optional(self, file: str) -> Any:
        return self._json(file) if find_file(self.name, self.revision, file) else None

    def _dense(self, folder: str, inputs: int) -> Dense:
        config = self._json(folder, "config.json")
        ends = {config.get(f"module_{end}_name") or _POOLED for end in ("input", "output")}
        if config.get("use_residual") or ends != {_POOLED}:
            raise ValueError(f"{folder} is not a plain layer on the pooled vector")
        weights = load_file(self._path(folder, "model.safetensors"))  # Never pytorch_model.bin, which is a pickle.
        weight = weights["linear.weight"]
        bias = weights.get("linear.bias", torch.zeros(len(weight)))
        if weight.shape != (*bias.shape, inputs):
            raise ValueError(f"{folder} does not take vectors of width {inputs}")
        return Dense(weight.float(), bias.float(), _activation(config))

    def pooling_and_dense(self, width: int, *, prompted: bool) -> tuple[str, tuple[Dense, ...]]:
        """Each module takes the output of the last, so they are followed up to the first that cannot be."""
        pooling, layers = "mean", list[Dense]()
        try:
            modules = list(self._optional("modules.json") or ())
            if modules and _kind(modules[-1]) == "Normalize":  # The head's features are rescaled anyway.
                modules.pop()
            for module in modules:
                if (kind := _kind(module)) == "Pooling":
                    pooling = _pooling(self._json(module["path"], "config.json"), prompted=prompted)
                elif kind == "Dense":
                    layers.append(self._dense(module["path"], len(layers[-1].bias) if layers else width))
                elif kind not in ("Transformer", "Dropout"):
                    raise ValueError(f"its module {kind} is not supported")
        except HubError:
            raise
        except _UNREADABLE as error:
            warn(
                f"{self.name} is not read wholly as its sentence-transformers files say: {error}. "
                f"It is read with pooling={pooling} and {len(layers) or 'no'} Dense layer{'s' * (len(layers) != 1)}."
            )
        return pooling, tuple(layers)

    def _input_setting(self, key: str, kind: type) -> Any:
        file = "sentence_bert_config.json"
        try:
            if (value := (self._optional(file) or {}).get(key)) is None or type(value) is kind:
                return value
            raise TypeError(f"it is {value!r}")
        except HubError:
            raise
        except _UNREADABLE as error:
            warn(f"{key} in the {file} of {self.name} cannot be read ({error}), so it is not applied.")
            return None

    def lower_cases(self) -> bool:
        return bool(self._input_setting("do_lower_case", bool))

    def max_length(self) -> int | None:
        """The number of tokens at which the makers cut a text."""
        return self._input_setting("max_seq_length", int)

    def prompt(self) -> str:
        """The default prompt, or else the one for classification, or else the card's."""
        try:
            config = self._optional("config_sentence_transformers.json") or {}
            prompts = config.get("prompts") or {}
            for key in (config.get("default_prompt_name"), "classification", "Classification"):
                if isinstance(prompt := prompts.get(key), str):
                    return prompt
        except HubError:
            raise
        except _UNREADABLE as error:
            warn(f"The prompts of {self.name} cannot be read ({error}). If it needs one, give it with --set prompt=.")
        return next((prompt for pattern, prompt in _CARD_PROMPTS.items() if re.search(pattern, self.name)), "")
