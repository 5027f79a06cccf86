"""What `auto` trains first, and what it may try next. `_auto` does the trying and choosing."""

from collections.abc import Collection
from dataclasses import dataclass

from acclimate._errors import InputError, listed
from acclimate._methods import get_method
from acclimate._methods.method import Method
from acclimate._methods.plain import source_stages
from acclimate._methods.settings import Settings, setting
from acclimate._methods.stage import Context, Stage

PROBE = "linear-probe"
_TUNING = ("self-train", "msp-da", "target-mlm", "fine-tune", "mwr")
# Those that earned their time: see docs/results.md.
_WITHOUT_SHOTS = {"classify": ["self-train"], "match": [PROBE], "events": ["self-train"]}
_WITH_SHOTS = {"classify": ["self-train", "fine-tune", PROBE], "match": ["fine-tune", PROBE], "events": ["fine-tune"]}


@dataclass(frozen=True)
class AutoSettings(Settings):
    candidates: str | None = setting(None, "methods to try, as a,b+c (b, then c), or all; auto: by task and data")
    folds: int = setting(3, "parts that the shots are cut into for cross-validation", least=2)


def _lacking(candidate: str, roles: Collection[str], fitted: bool) -> list[str]:
    """A candidate starts from the source model, or with none, from the shots."""
    names = candidate.split("+")
    started = fitted or names[0] == "fine-tune"
    needs = [role for name in names for role in get_method(name).needed(fitted=started)]
    return [role for role in dict.fromkeys(needs) if role not in roles]


def list_candidates(settings: AutoSettings, task: str, roles: Collection[str], *, fitted: bool) -> list[str]:
    """The candidates besides the source model, for the data that is there."""
    if not {"shots", "target"} & set(roles):
        if settings.candidates is None:
            return []
        raise InputError("The candidates of auto need --target or --shots to be judged on.")
    if settings.candidates is None:
        names = (_WITH_SHOTS if "shots" in roles else _WITHOUT_SHOTS)[task]
        return [name for name in names if not _lacking(name, roles, fitted)]
    if settings.candidates == "all":
        return [name for name in (*_TUNING, "fine-tune+self-train", PROBE) if not _lacking(name, roles, fitted)]
    names = list(dict.fromkeys(name.replace(" ", "") for name in settings.candidates.split(",")))
    for name in names:
        if name != PROBE and not set(name.split("+")) <= set(_TUNING):
            raise InputError(
                f"Unknown candidate {name!r}. The candidates are {listed([*_TUNING, PROBE])}; "
                "all but the last can be joined with +."
            )
        if lacking := _lacking(name, roles, fitted):
            raise InputError(f"The candidate {name} needs {' and '.join(f'--{role}' for role in lacking)}.")
    return names


def _recipe(settings: AutoSettings, context: Context) -> list[Stage]:
    return source_stages(settings, context) if "source" in context.rows else []


AUTO = Method(
    summary="Train the source model once, try ways to adapt it, keep the best and say whether that helped.",
    needs=(),
    uses=("source", "target", "shots"),
    settings=AutoSettings,
    recipe=_recipe,
    parallel=True,
)
