"""The schema of `acclimate.json`. A bad value would give a traceback, or scores that mean nothing."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, StrictBool, StrictInt, ValidationError

from acclimate._encoders.architectures import ARCHITECTURES
from acclimate._encoders.batch import POOLINGS
from acclimate._encoders.dense import ALL_ACTIVATIONS
from acclimate._errors import listed
from acclimate._runtime.examples import TASKS, UNITS
from acclimate._storage.contents import MANIFEST
from acclimate._storage.memory import Memory

_LARGEST = 1e30  # Sums and shares of such numbers still fit in float32.
_WIDEST = 2**20  # A network is built before its weights are compared with it.


def _one_of(choices: Collection[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"Input should be one of {listed(choices)}")
        return value

    return AfterValidator(check)


_Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-_LARGEST, le=_LARGEST)]
_Width = Annotated[StrictInt, Field(ge=1, le=_WIDEST)]
_Dense = tuple[tuple[_Width, Annotated[str, _one_of(ALL_ACTIVATIONS)]], ...]


class MemberEntry(BaseModel, extra="allow"):
    """From `architecture` on, the fields are those of `Shape`."""

    folder: str
    weight: Annotated[_Number, Field(ge=0)]
    backbone: str
    revision: str | None
    holds_encoder: StrictBool
    weights_sha256: str | None = None
    own_tags: tuple[str, ...] = ()
    logit_offset: list[_Number] | None = None  # Only in upgraded folders. It is now a part of the head's bias.
    architecture: Annotated[str, _one_of(ARCHITECTURES)]
    tuning: Annotated[str, _one_of(("adapters", "full", "frozen"))]
    adapter_size: _Width
    pooling: Annotated[str, _one_of(POOLINGS)]
    compares: StrictBool
    head: tuple[_Width, ...]
    max_length: Annotated[StrictInt, Field(ge=8)]
    domains: Annotated[StrictInt, Field(ge=0, le=_WIDEST)] = 0
    layers: _Width | None = None
    prompt: str = ""
    projection: _Dense = ()
    own_head: _Dense = ()
    whole_sentences: StrictBool = False
    unit_length: StrictBool = False
    windows: _Width | None = None
    special_tokens: StrictBool = False
    pools_words: StrictBool = False


class _Calibration(BaseModel):
    factor: Annotated[_Number, Field(ge=1 / _LARGEST)]
    offsets: tuple[_Number, ...]


class Manifest(Memory, BaseModel):
    task: Annotated[str, _one_of(TASKS)]
    labels: list[str]
    task_options: dict[str, Any]  # The keywords of `build_task`.
    method: str
    settings: dict[str, Any]
    seed: StrictInt
    inputs: dict[str, Any]
    plan: dict[str, Any] | None = None
    other: str | None = None
    backbones: list[str] = []
    run_id: str | None = None
    holds_run: StrictBool = False
    label_map: dict[str, str] = {}
    files: list[str]
    adds_logits: StrictBool
    calibration: _Calibration | None = None
    members: list[MemberEntry]


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    place, keys = MANIFEST, [key for key in first["loc"] if isinstance(key, str)]
    if len(keys) > 1:
        place = f"member {first['loc'][1]} of {place}" if keys[0] == "members" else f"{keys[0]} of {place}"
    if first["type"] == "missing" and isinstance(first["loc"][-1], str):
        return f"{place} lacks {keys[-1]!r}"
    _, _, expected = first["msg"].rpartition("should ")
    subject = f"each item of {keys[-1]}" if isinstance(first["loc"][-1], int) else keys[-1]
    return f"{subject} in {place} must {expected}, not {first['input']!r:.80}"


def parse_manifest(stored: Mapping[str, Any]) -> Manifest:
    """Raises `ValueError` for what is wrong whatever the other files hold."""
    try:
        manifest = Manifest.model_validate(stored)
    except ValidationError as error:
        raise ValueError(_explain(error)) from None
    task, unit, labels = manifest.task, UNITS[manifest.task], manifest.labels
    if not 0 < len(labels) == len(set(labels)):
        raise ValueError(f"labels in {MANIFEST} must be a list of distinct strings, not {labels!r:.80}")
    if manifest.other not in (None, *labels):
        raise ValueError(f"other in {MANIFEST} must be one of the labels, not {manifest.other!r:.80}")
    if manifest.task_options.get("label_sets") and unit == "word":
        raise ValueError(f"label_sets in {MANIFEST} is not for events")
    if not manifest.members:
        raise ValueError(f"{MANIFEST} lists no member")
    for index, member in enumerate(manifest.members):
        misreads = (member.compares and unit != "pair") or (member.pools_words and unit != "word")
        if misreads or unit not in ARCHITECTURES[member.architecture].units:
            raise ValueError(f"member {index} of {MANIFEST} is not a network for the task {task!r}")
        if (member.windows or 1) > 1 and unit != "text":
            raise ValueError(f"member {index} of {MANIFEST} has windows, which the task {task!r} does not pool")
    if (total := sum(member.weight for member in manifest.members)) < 1 / _LARGEST:
        raise ValueError(f"the members' weights in {MANIFEST} sum to {total:g}, so they cannot be averaged")
    return manifest
