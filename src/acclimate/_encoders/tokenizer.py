"""A transformers tokenizer, with what the runtime asks of one."""

import threading
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from acclimate._runtime.preprocessing import Encoding

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A tokenizer keeps the options of its last call. One lock serves all, since members share them and are copied.
_TOKENIZING = threading.Lock()
_ROLES = ("bos", "eos", "cls", "sep", "pad", "mask")


class TransformersTokenizer:
    def __init__(self, pretrained: "PreTrainedTokenizerBase") -> None:
        self.pretrained = pretrained
        self.pad_id, self.unknown_id = int(pretrained.pad_token_id or 0), int(pretrained.unk_token_id or 0)
        self.mask_id = self.unknown_id if pretrained.mask_token_id is None else int(pretrained.mask_token_id)
        by_role = {getattr(pretrained, f"{role}_token_id") for role in _ROLES}
        self.reserved_ids: set[int] = by_role - {None, pretrained.unk_token_id}
        self.has_types = "token_type_ids" in pretrained.model_input_names
        self.truncates_left = pretrained.truncation_side == "left"

    def encode(
        self, *columns: Sequence[str], max_length: int | None = None, framed: bool = True, special_tokens: bool = False
    ) -> list[Encoding]:
        if not columns[0]:
            return []
        options: dict[str, Any] = {"truncation": max_length is not None, "max_length": max_length, "verbose": False}
        options |= {"add_special_tokens": framed, "split_special_tokens": not special_tokens}
        options |= {"return_token_type_ids": True, "return_special_tokens_mask": True}
        with _TOKENIZING:
            found = self.pretrained(*map(list, columns), **options)
        if found.encodings:
            return found.encodings
        # One that is written in Python gives no offsets, and nothing then asks for them.
        parts = zip(found["input_ids"], found["token_type_ids"], found["special_tokens_mask"], strict=True)
        return [cast(Encoding, SimpleNamespace(ids=a, type_ids=b, special_tokens_mask=c)) for a, b, c in parts]

    def token_id(self, spelling: str) -> int | None:
        return self.pretrained.backend_tokenizer.token_to_id(spelling)
