"""A model's files, from its folder or the Hugging Face hub. The cache is asked first, since a commit never changes."""

import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from acclimate._errors import InputError, warn

_CONFIG, _ADAPTER = "config.json", "adapter_config.json"
_OUR_NOTE = ".acclimate"  # Other programs must not take what one mirror lacks for absent.
_PAUSE = 60  # Seconds for which a hub that does not serve a model is not asked about it again.
_paused_until: dict[str, float] = {}


class HubError(InputError):
    """The hub gave neither a file nor the answer that there is none."""


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _summary(error: BaseException) -> str:
    return f"HTTP {status}" if (status := _status(error)) else str(error).strip().partition("\n")[0]


def _explained(name: str, file: str, error: BaseException) -> HubError:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    if isinstance(error, GatedRepoError):
        return HubError(f"The model {name!r} is gated. Ask for access on its Hugging Face page, and {log_in}.")
    if isinstance(error, RepositoryNotFoundError) or _status(error) == HTTPStatus.UNAUTHORIZED:
        return HubError(
            f"The Hugging Face hub shows no model {name!r}, and no folder has that name. Check the spelling. "
            f"If the model is private, {log_in}, with a valid token."
        )
    return HubError(
        f"Cannot load the model {name!r}: it is no folder, and its {file} is not cached and could not be fetched "
        f"from the Hugging Face hub ({_summary(error)}). Try again later, or give a folder that holds the model."
    )


def _failure_to_reach(name: str, revision: str | None) -> Exception | None:
    """One request, which fails at once where a download would retry for half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, _CONFIG, revision=revision))
    except Exception as error:  # The errors of the hub's HTTP library share no base with its own.
        return error
    return None


def _in_cache(name: str, revision: str, file: str) -> object:
    """The file's path, or a token if the commit is known to lack it, or else None."""
    from huggingface_hub import try_to_load_from_cache

    look = partial(try_to_load_from_cache, name, revision=revision)
    return look(file) or look(file + _OUR_NOTE)


def _note_absence(name: str, revision: str, file: str) -> None:
    """The hub's client does so only if the reply names a commit, which a mirror's may not."""
    if isinstance(config := _in_cache(name, revision, _CONFIG), str):
        note = Path(config).parents[2] / ".no_exist" / revision / (file + _OUR_NOTE)
        with suppress(OSError):  # The cache may be read-only.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def fetch_file(name: str, revision: str | None, file: str) -> str | None:
    """The path of a model's file, or None if it has none. With no `revision`, `name` is a folder."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError, RevisionNotFoundError

    if revision is None:
        return str(path) if (path := Path(name, file)).is_file() else None
    if cached := _in_cache(name, revision, file):
        return cached if isinstance(cached, str) else None
    try:
        return str(hf_hub_download(name, file, revision=revision))
    except Exception as error:
        cause = (error.__cause__ or error) if isinstance(error, LocalEntryNotFoundError) else error
        if _status(cause) != HTTPStatus.NOT_FOUND or isinstance(cause, RepositoryNotFoundError | RevisionNotFoundError):
            raise _explained(name, file, cause) from error
    _note_absence(name, revision, file)
    return None


def find_file(name: str, revision: str | None, file: str) -> str | None:
    """As `fetch_file`, for a file that many models lack. Where the hub serves none of a model, the cache is all."""
    if revision is not None and not _in_cache(name, revision, file):
        if time.monotonic() < _paused_until.get(name, 0):
            return None
        if (error := _failure_to_reach(name, revision)) and _status(error) != HTTPStatus.TOO_MANY_REQUESTS:
            _paused_until[name] = time.monotonic() + _PAUSE
            warn(
                f"{name} is read from its cached files alone, which may not be all: the Hugging Face hub cannot say "
                f"if it has a file {file} ({_summary(error)}). One run that reaches the hub completes the cache."
            )
            return None
    return fetch_file(name, revision, file)


def _adapter_refusal(name: str) -> InputError:
    return InputError(
        f"{name} is a PEFT adapter, such as LoRA, and not a whole model. Merge it into its base model with peft's "
        "merge_and_unload(), save that and the tokenizer to a new folder with save_pretrained(), and give that."
    )


def _main_commit(name: str) -> str:
    if not is_cached(name, _CONFIG) and (error := _failure_to_reach(name, None)) and not _status(error):
        raise _explained(name, _CONFIG, error) from error
    if not (config := fetch_file(name, "main", _CONFIG)):
        if fetch_file(name, "main", _ADAPTER):
            raise _adapter_refusal(name)
        raise InputError(f"{name!r} is no folder, and the Hugging Face hub has no {_CONFIG} under that name.")
    return Path(config).parent.name  # The cache keeps files under snapshots/COMMIT/.


def find_revision(name: str) -> str | None:
    """The cached commit of a hub name, or else its latest. None for a folder."""
    from huggingface_hub.errors import HFValidationError

    try:
        revision = None if Path(name).is_dir() else _main_commit(name)
    except HFValidationError as error:
        raise InputError(
            f"Cannot load the model {name!r}. It is neither a folder nor a name on the Hugging Face hub."
        ) from error
    if find_file(name, revision, _ADAPTER):
        raise _adapter_refusal(name)
    return revision


def refuse_unreadable_head(name: str) -> None:
    """Refuse, by its kind, a fine-tuned model whose predictions cannot be reproduced."""
    revision = find_revision(name)
    if any(find_file(name, revision, file) for file in ("config_setfit.json", "model_head.pkl")):
        raise InputError(
            f"{name} is a SetFit model. Its head is a pickle, which could run code and is never opened. To train a new "
            "head on its tuned encoder, give it to `acclimate fit` with --backbone."
        )


def is_cached(name: str, file: str = "model.safetensors") -> bool:
    return isinstance(_in_cache(name, "main", file), str)
