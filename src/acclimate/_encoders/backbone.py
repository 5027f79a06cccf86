"""Loading Hugging Face encoders and tokenizers. No code that comes with a model is ever run."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from acclimate._errors import InputError, listed

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

# A configuration can name an attention kernel to download and run. This overrides it with the library's own choice.
_ATTENTION = {"attn_implementation": None}


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence the reports about pretraining heads that an encoder leaves behind, and explain a failure."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # A damaged file can raise anything: tokenizers raises plain exceptions.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {name!r}. Give the name of a Hugging Face encoder that is cached or can be "
            f"downloaded, or a folder that holds one. ({cause})"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _without_pooler(encoder: Any) -> "PreTrainedModel":
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None
    return encoder


def find_revision(name: str) -> str | None:
    """The commit a hub name points to now, or None for a folder."""
    from transformers.utils.hub import cached_file

    if Path(name).is_dir():
        return None
    with _loading(name):
        config = cached_file(name, "config.json")
    return Path(str(config)).parent.name  # The cache keeps files under snapshots/COMMIT/.


def is_cached(name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def load_config(name: str) -> Any:
    from transformers import AutoConfig

    revision = find_revision(name)
    with _loading(name):
        return _from_cache_first(AutoConfig, name, revision)


def _from_cache_first(loader: Any, name: str, revision: str | None, **options: Any) -> Any:
    """A commit never changes, so a cached one needs no network, and no wait for one that is down."""
    load = partial(loader.from_pretrained, name, revision=revision, trust_remote_code=False, **options)
    if revision is not None:
        with suppress(OSError, ValueError):
            return load(local_files_only=True)
    return load()


def find_file(name: str, revision: str | None, file: str) -> str | None:
    """The path of a file that a model may lack, or None if it cannot be had."""
    from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache

    if revision is None:
        return str(path) if (path := Path(name, file)).is_file() else None
    if (cached := try_to_load_from_cache(name, file, revision=revision)) is not None:
        return cached if isinstance(cached, str) else None  # The cache also knows what a commit lacks.
    with suppress(Exception):  # The errors of the hub's HTTP library share no base with its own.
        file_exists(name, file, revision=revision)  # With no network this fails at once, where a download retries.
        return hf_hub_download(name, file, revision=revision)
    return None


def load_tokenizer(name: str, revision: str | None = None) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer

    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("It has no tokenizer files.")
    return tokenizer


def encoder_of(model: Any, name: str) -> "PreTrainedModel":
    encoder = model.base_model
    # T5's encoder, saved alone, says that it has no decoder, and is loaded with one.
    has_decoder = getattr(encoder.config, "is_encoder_decoder", False) or hasattr(encoder, "decoder")
    if has_decoder or encoder.main_input_name != "input_ids":
        raise InputError(
            f"{name!r} is a {encoder.config.model_type} model, not a text encoder such as BERT. "
            "Choose one of that kind, such as MiniLM, RoBERTa, DeBERTa or ModernBERT."
        )
    return _without_pooler(encoder)


def load_encoder(name: str, revision: str | None = None) -> "PreTrainedModel":
    from transformers import AutoModel

    with _loading(name):
        encoder, report = _from_cache_first(
            AutoModel, name, revision, dtype=torch.float32, output_loading_info=True, **_ATTENTION
        )
    encoder = encoder_of(encoder, name)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"The model {name!r} lacks weights that its configuration needs: {listed(missing, most=3)}.")
    return encoder


def head_kind(config: Any) -> str | None:
    """`Sequence` or `Token`, if the model was saved with a head that classifies those."""
    saved = config.architectures or ()
    kinds = (kind for kind in ("Sequence", "Token") for name in saved if name.endswith(f"For{kind}Classification"))
    return next(kinds, None)


def load_classifier(name: str, revision: str | None, kind: str = "Sequence") -> "PreTrainedModel | None":
    """The model with its own head, or None if that would be untrained."""
    from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

    with _loading(name):
        model, report = _from_cache_first(
            AutoModelForTokenClassification if kind == "Token" else AutoModelForSequenceClassification,
            name,
            revision,
            dtype=torch.float32,
            output_loading_info=True,
            **_ATTENTION,
        )
    return None if report["missing_keys"] else model


def build_encoder(folder: Path) -> "PreTrainedModel":
    """An encoder with untrained weights, from the configuration in `folder`."""
    from transformers import AutoConfig, AutoModel

    with _loading(str(folder)):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        return _without_pooler(
            AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False, **_ATTENTION)
        )


def hash_weights(module: nn.Module) -> str:
    hashed = hashlib.sha256()
    for value in module.parameters():
        hashed.update(value.detach().cpu().contiguous().numpy().data)
    return hashed.hexdigest()


def longest_input(encoder: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase") -> int:
    longest = getattr(encoder.config, "max_position_embeddings", None) or tokenizer.model_max_length
    positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(positions, "padding_idx", None)) is not None:
        longest -= padding + 1  # RoBERTa numbers positions from after its padding index.
    return min(longest, tokenizer.model_max_length)


def find_blocks(encoder: "PreTrainedModel") -> nn.ModuleList:
    """The transformer blocks. Models that share blocks between layers, such as ALBERT, have fewer than layers."""
    lists = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
    if not lists:
        raise InputError(f"Found no list of layers in this {encoder.config.model_type} model, so it cannot be adapted.")
    return next((blocks for blocks in lists if len(blocks) == encoder.config.num_hidden_layers), lists[0])


def keep_layers(encoder: "PreTrainedModel", count: int) -> None:
    """Drop all but the first layers, so that the encoder's output is what was its `hidden_states[count]`."""
    config = encoder.config
    if not 1 <= count <= config.num_hidden_layers:
        raise ValueError(f"layers must be from 1 to {config.num_hidden_layers}, not {count}")
    del find_blocks(encoder)[count:]
    config.num_hidden_layers = count
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:count]
    if hasattr(encoder, "final_norm"):  # ModernBERT's was trained on its last layer.
        encoder.final_norm = nn.Identity()
