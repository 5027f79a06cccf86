"""A `tokenizer.json`, run by the tokenizers library. Its major versions 0 and 1 have different interfaces."""

import json
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import tokenizers

from .preprocessing import Encoding
from .token_offsets import OffsetFinder


class _IdsOnly:
    """An encoding of version 1, which has only ids and types. The rest is worked out when it is asked for."""

    def __init__(self, found: Any, text: str, tokenizer: "FileTokenizer", frame: set[int]) -> None:
        self.ids, self.type_ids = found.ids, found.type_ids
        self._text, self._tokenizer, self._frame = text, tokenizer, frame

    @property
    def special_tokens_mask(self) -> list[int]:
        return [int(token in self._frame) for token in self.ids]

    @cached_property
    def tokens(self) -> list[str]:
        return list(map(self._tokenizer.core.id_to_token, self.ids))

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        return self._tokenizer.offset_finder.find(self._text, self.tokens)


class FileTokenizer:
    def __init__(self, file: Path, pad_id: int, unknown_id: int, reserved_ids: Iterable[int], has_types: bool) -> None:
        self.pad_id, self.unknown_id, self.has_types = pad_id, unknown_id, has_types
        self.reserved_ids = set(reserved_ids)
        text = file.read_text(encoding="utf-8")
        described = json.loads(text)
        self.truncates_left = (described["truncation"] or {}).get("direction") == "Left"
        core: Any = tokenizers.Tokenizer.from_str(text)
        self._compiled = hasattr(core, "compile")
        self.core = core.compile() if self._compiled else core
        self._lock = threading.Lock()  # Version 0 keeps the options of its last call.
        self._frame = set(self.core.encode("").ids)
        prefix = described["model"].get("continuing_subword_prefix") or ""
        self.offset_finder = OffsetFinder(self._spell, self.core.id_to_token(unknown_id), prefix)

    def _spell(self, text: str) -> list[str]:
        return self.encode([text], framed=False)[0].tokens

    def encode(
        self, *columns: Sequence[str], max_length: int | None = None, framed: bool = True, special_tokens: bool = False
    ) -> list[Encoding]:
        inputs = list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))
        side = "left" if self.truncates_left else "right"
        if self._compiled:
            truncation = max_length and cast(Any, tokenizers).Truncation(max_length, direction=side)
            options = {"add_special_tokens": framed, "encode_special_tokens": not special_tokens}
            found = zip(self.core.encode_batch(inputs, truncation=truncation, **options), columns[0], strict=True)
            return [cast(Encoding, _IdsOnly(*pair, self, self._frame if framed else set())) for pair in found]
        with self._lock:
            self.core.no_truncation()
            if max_length:
                self.core.enable_truncation(max_length, direction=side)
            self.core.encode_special_tokens = not special_tokens
            return self.core.encode_batch(inputs, add_special_tokens=framed)

    def token_id(self, spelling: str) -> int | None:
        return self.core.token_to_id(spelling)
