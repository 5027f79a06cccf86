"""The tokenizer of a transformers folder. It adds the prompt itself, and tells a pipeline where words begin."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, processors
from transformers import PreTrainedTokenizerFast

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._export.word_pieces import is_byte_level, mark_words


def _template(core: Tokenizer, prompt: list[str], first: str, second: str | None = None) -> list[str]:
    """What the tokenizer puts around the texts, with the `prompt` before the first."""
    encoded, pieces = core.encode(first, second), list[str]()
    for token, kind, text in zip(encoded.tokens, encoded.type_ids, encoded.sequence_ids, strict=True):
        piece = f"{token if text is None else '$' + 'AB'[text]}:{kind}"
        if text is None or piece not in pieces:
            pieces += [*(f"{name}:{kind}" for name in prompt if text == 0), piece]
    return pieces


def _with_prompt(core: Tokenizer, prompt: list[int]) -> None:
    single, pair = _template(core, ["prompt"], "a"), _template(core, ["prompt"], "a", "a")
    names = {piece.rpartition(":")[0] for piece in (*single, *pair)} - {"$A", "$B", "prompt"}
    special: list[Any] = [(name, core.token_to_id(name)) for name in sorted(names)]
    special.append({"id": "prompt", "ids": prompt, "tokens": list(map(core.id_to_token, prompt))})
    core.post_processor = processors.TemplateProcessing(single, pair, special)


def save_tokenizer(encoder: NetworkEncoder, folder: Path, embeddings: int, *, by_token: bool) -> list[int]:
    """Tokens may be added after the model's `embeddings` rows. Returns the row that each of them must copy."""
    tokenizer, spec, copied = deepcopy(encoder.tokenizer.pretrained), encoder.preprocessor.spec, list[int]()
    core = tokenizer.backend_tokenizer
    core.no_truncation()
    core.no_padding()
    prompt = core.encode(spec.prompt.rstrip(), add_special_tokens=False).ids
    if marks := by_token and is_byte_level(described := json.loads(core.to_str())):
        core, copied = mark_words(described, embeddings)
    if prompt:
        _with_prompt(core, prompt)
    if prompt or marks:  # A model's own tokenizer class would build its usual parts again when it is loaded.
        options = {"model_input_names": tokenizer.model_input_names, "truncation_side": tokenizer.truncation_side}
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, **options, **tokenizer.special_tokens_map)
    tokenizer.model_max_length = spec.max_length
    tokenizer.padding_side = "right"
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = not spec.special_tokens
    tokenizer.save_pretrained(folder)
    return copied
