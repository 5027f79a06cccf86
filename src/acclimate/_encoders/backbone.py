"""Loading Hugging Face encoders and tokenizers. No code that comes with a model is ever run."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from acclimate._encoders.hub import fetch_file, find_file
from acclimate._encoders.hub import find_revision as find_revision
from acclimate._encoders.hub import is_cached as is_cached
from acclimate._encoders.sentence_files import SentenceFiles
from acclimate._errors import InputError, listed

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

# A configuration can name an attention kernel to download and run. This overrides it with the library's own choice.
_ATTENTION = {"attn_implementation": None}
# transformers takes one of these that it cannot fetch for absent, and would build another tokenizer.
_TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "spm.model", "sentencepiece.bpe.model")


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
    except InputError:
        raise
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


def _folder(name: str, revision: str | None) -> str:
    """Given a folder, transformers asks nothing of the hub."""
    config = revision and fetch_file(name, revision, "config.json")
    return str(Path(config).parent) if config else name


def load_config(name: str) -> Any:
    from transformers import AutoConfig

    with _loading(name):
        return AutoConfig.from_pretrained(_folder(name, find_revision(name)), trust_remote_code=False)


def _load_model(loader: Any, name: str, revision: str | None) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its files lack."""
    load = partial(
        loader.from_pretrained,
        trust_remote_code=False,
        use_kernels=False,  # Otherwise, on a GPU, transformers downloads code from the hub and runs it.
        dtype=torch.float32,
        output_loading_info=True,
        **_ATTENTION,
    )
    with _loading(name):
        try:
            model, report = load(_folder(name, revision))
        except OSError:
            if revision is None:
                raise
            fetch_file(name, revision, "model.safetensors")  # transformers would call it absent if the hub failed.
            model, report = load(name, revision=revision)
    return model, sorted(report["missing_keys"])


def _lower_casing(tokenizer: "PreTrainedTokenizerBase") -> "PreTrainedTokenizerBase":
    """Of the generic class, because a model's own class builds its normalizer anew whenever it is loaded."""
    from tokenizers import normalizers
    from transformers import PreTrainedTokenizerFast

    if not tokenizer.is_fast:
        raise ValueError("It needs lower-cased text, which its tokenizer cannot be set to give.")
    core = tokenizer.backend_tokenizer
    core.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [core.normalizer])])
    kept = {key: getattr(tokenizer, key) for key in ("model_input_names", "model_max_length", "truncation_side")}
    return PreTrainedTokenizerFast(tokenizer_object=core, **kept, **tokenizer.special_tokens_map)


def load_tokenizer(name: str, revision: str | None = None) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer

    for file in _TOKENIZER_FILES + (() if find_file(name, revision, "tokenizer.json") else _VOCABULARIES):
        find_file(name, revision, file)
    load = partial(AutoTokenizer.from_pretrained, name, revision=revision, trust_remote_code=False)
    with _loading(name):
        tokenizer: Any = None
        with suppress(OSError, ValueError, TypeError):  # A rare kind of tokenizer has other files.
            tokenizer = load(local_files_only=True)
        if not _has_vocabulary(tokenizer) and not _has_vocabulary(tokenizer := load()):
            raise ValueError("It has no tokenizer files.")
        return _lower_casing(tokenizer) if SentenceFiles(name, revision).lower_cases() else tokenizer


def _has_vocabulary(tokenizer: Any) -> bool:
    return tokenizer is not None and len(tokenizer) > len(tokenizer.all_special_ids)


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

    model, missing = _load_model(AutoModel, name, revision)
    encoder = encoder_of(model, name)
    if missing := [key for key in missing if not key.startswith("pooler.")]:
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

    loader = AutoModelForTokenClassification if kind == "Token" else AutoModelForSequenceClassification
    model, missing = _load_model(loader, name, revision)
    return None if missing else model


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
