"""Settings: declared once, as dataclass fields with their limits, and checked before anything is loaded."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Self, TypeVar, get_args

from acclimate._errors import InputError, listed

_Value = TypeVar("_Value")
_LEARNING_RATES = {"adapters": 1e-3, "full": 1e-4, "frozen": 1e-3}
_HEAD_RATE_FACTORS = {"adapters": 2.0, "full": 20.0, "frozen": 2.0}
_PRECISIONS = ("auto", "float32", "bfloat16")
# Those that mean nothing to a frozen encoder with a solved head.
TUNING_SETTINGS = (
    *("epochs", "max_steps", "warmup_steps", "batch_size", "learning_rate", "head_rate_factor", "schedule"),
    *("weight_decay", "tuning", "adapter_size", "head_layers", "dropout"),
)
_PLANNING = ("epochs", "max_steps", "warmup_steps", "step_share", "dev_share", "explain")


def setting(
    default: _Value,
    meaning: str,
    *,
    choices: tuple[object, ...] = (),
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> _Value:
    limits = {"choices": choices, "least": least, "above": above, "most": most}
    return field(default=default, metadata={"meaning": meaning, **limits})


def tuning_or_frozen() -> str:
    """For a method that can also train its head alone, on features that are computed once."""
    return setting("adapters", "what is trained; frozen: the head alone", choices=("adapters", "full", "frozen"))


@dataclass(frozen=True)
class Settings:
    """Common to all methods. None stands for `auto`."""

    epochs: float | None = setting(None, "passes over the training data; auto: by task and size", above=0)
    max_steps: int | None = setting(None, "steps of the main stage; auto: from epochs", least=1)
    warmup_steps: int | None = setting(None, "source-only steps before the main stage; auto: from epochs", least=0)
    step_share: float = setting(1.0, "multiplies the steps, or the examples that auto reads; --budget sets it", above=0)
    batch_size: int = setting(16, "labelled rows in a step", least=2)
    learning_rate: float | None = setting(None, "peak rate; auto: 1e-3 for adapters, 1e-4 for full", above=0)
    head_rate_factor: float | None = setting(None, "multiplies the rate of heads; auto: 2, or 20 for full", above=0)
    schedule: str = setting("linear", "how the rate falls in a stage", choices=("linear", "constant"))
    weight_decay: float = setting(0.01, "AdamW's decay of weight matrices", least=0)
    max_length: int = setting(
        128, "tokens in a text, a pair or a window of a sentence; auto raises it for long texts", least=8
    )
    windows: int = setting(1, "windows of max_length tokens that a long text is read in, at most", least=1, most=64)
    tuning: str = setting("adapters", "what is trained", choices=("adapters", "full"))
    adapter_size: int = setting(64, "width of each adapter's bottleneck", least=1)
    pooling: str | None = setting(
        None, "how a text's tokens become one vector; auto: as the encoder's makers say", choices=("mean", "first")
    )
    prompt: str | None = setting(None, "text put before each input, or none; auto: as the encoder's makers say")
    head_layers: int = setting(0, "hidden layers in the head", choices=(0, 1, 2))
    dropout: bool = setting(False, "use the encoder's dropout in training")
    precision: str = setting(
        "auto", "of the encoder in training; auto: bfloat16 on a GPU that has it", choices=_PRECISIONS
    )
    dev_share: float = setting(0.05, "share of the source held out when there is no source dev set", least=0, most=0.5)
    log_every: int = setting(10, "steps between rows of history.jsonl", least=1)
    explain: bool = setting(True, "write weights.csv, at the cost of one more pass over the source, and texts.jsonl")

    @property
    def rate(self) -> float:
        return self.learning_rate or _LEARNING_RATES[self.tuning]

    @property
    def head_rate(self) -> float:
        return self.rate * (self.head_rate_factor or _HEAD_RATE_FACTORS[self.tuning])

    def share_of(self, planned: int) -> int:
        return math.ceil(self.step_share * planned)

    def common(self) -> dict[str, Any]:
        """The values of the common settings, less those that only plan a run and leave each step as it is."""
        names = [item.name for item in fields(Settings) if item.name not in _PLANNING]
        return {name: getattr(self, name) for name in names}

    def resolved(self) -> Self:
        """With the automatic rates filled in. The automatic steps depend on the data, and are in the report."""
        return replace(self, learning_rate=self.rate, head_rate_factor=self.head_rate / self.rate)


_Settings = TypeVar("_Settings", bound=Settings)


def show(value: object) -> str:
    """A value as `--set` takes it."""
    return "auto" if value is None else str(value).lower()


def _parse_prompt(value: object) -> str:
    """Its letter case and its spaces count."""
    if not isinstance(value, str):
        raise ValueError("a text, none or auto")
    return "" if show(value).strip() == "none" else value


def _convert(value: object, declared: Field[Any]) -> Any:
    kind, *optional = get_args(declared.type) or (declared.type,)
    text = show(value).strip()
    if optional and text == "auto":
        return None
    if declared.name == "prompt":
        return _parse_prompt(value)
    if kind is bool:
        if text not in ("true", "false"):
            raise ValueError("true or false")
        return text == "true"
    try:
        converted = kind(text)
    except ValueError:
        raise ValueError("a whole number" if kind is int else "a number") from None
    limits = declared.metadata
    if kind is float and not math.isfinite(converted):
        raise ValueError("a finite number")
    if limits["choices"] and converted not in limits["choices"]:
        raise ValueError(f"one of {listed(limits['choices'])}")
    if limits["least"] is not None and converted < limits["least"]:
        raise ValueError(f"at least {limits['least']}")
    if limits["above"] is not None and converted <= limits["above"]:
        raise ValueError(f"above {limits['above']}")
    if limits["most"] is not None and converted > limits["most"]:
        raise ValueError(f"at most {limits['most']}")
    return converted


def parse_settings(kind: type[_Settings], given: Mapping[str, object], method: str) -> _Settings:
    """Build settings from values or their spellings, and report every problem at once."""
    declared = {item.name: item for item in fields(kind)}
    values, problems = {}, []
    for name in given.keys() & declared.keys():
        try:
            values[name] = _convert(given[name], declared[name])
        except ValueError as expected:
            problems.append(f"The setting {name} must be {expected}, not {given[name]!r}.")
    problems.sort()
    if unknown := [name for name in given if name not in declared]:
        problems.append(f"Unknown setting {listed(unknown)} for {method}. Its settings are {', '.join(declared)}.")
    if problems:
        raise InputError(" ".join(problems))
    return kind(**values)
