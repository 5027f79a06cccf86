"""What `auto` may try: a network, and the methods that run on it in turn once it has learned the source."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace

from acclimate._errors import InputError, listed
from acclimate._fitting.builder import NetworkSpec
from acclimate._methods import get_method
from acclimate._methods.auto import AutoSettings
from acclimate._methods.common.new_classes import with_new_classes
from acclimate._methods.settings import Settings
from acclimate._methods.stage import Context, Stage

PROBE = "linear-probe"
_TUNING = ("self-train", "msp-da", "target-mlm", "fine-tune", "mwr")
# By the kind of unit. Self-training can lose on pairs, and mwr, run for each fold, gains nothing over fine-tune.
_WITHOUT_SHOTS = {"text": ["self-train"], "pair": [PROBE], "word": ["self-train"]}
_WITH_SHOTS = {"text": ["self-train", "fine-tune", PROBE], "pair": ["fine-tune", PROBE], "word": ["fine-tune"]}
_OWN_SETTINGS = {
    # Under a shift a head that fits the source more closely does no better, and embedding is most of its cost.
    PROBE: {"tuning": "frozen", "penalty": 10.0, "most_rows": 1000},
}
_SHORT_MWR_STEPS = 30  # It reads the shots, so it is run again for each fold.


def _settings_for(method: str, settings: Settings) -> Settings:
    common = {item.name: getattr(settings, item.name) for item in fields(Settings)} | _OWN_SETTINGS.get(method, {})
    if method == "mwr":
        common["max_steps"] = settings.max_steps or settings.share_of(_SHORT_MWR_STEPS)
    return get_method(method).settings(**common)


def source_stages(network: NetworkSpec, settings: Settings, context: Context) -> list[Stage]:
    """What a network learns once, before candidates branch from it."""
    if context.fitted or "source" not in context.rows:
        return []
    if not network.frozen:
        return get_method("auto").recipe(settings, context)
    source = replace(context, rows={"source": context.rows["source"]})
    return get_method(PROBE).recipe(_settings_for(PROBE, settings), source)


@dataclass(frozen=True)
class Candidate:
    network: NetworkSpec
    methods: tuple[str, ...]

    @property
    def name(self) -> str:
        return "+".join(self.methods)

    @property
    def reads_shots(self) -> bool:
        return any(get_method(method).trains_on("shots") for method in self.methods)

    def stages(self, settings: Settings, context: Context) -> list[Stage]:
        """What it adds to its network's source stages."""
        if self.network.frozen and "shots" not in context.rows:
            return []
        stages: list[Stage] = []
        for method in self.methods:
            if method == "fine-tune" and not (context.fitted or stages):
                method = "shots-only"
            stages += get_method(method).recipe(_settings_for(method, settings), replace(context, fitted=True))
        return with_new_classes(stages, settings, context) if self.reads_shots else stages


def _lacking(methods: list[str], roles: Collection[str], fitted: bool) -> list[str]:
    """A candidate starts from the source model, or with none, from the shots."""
    needs = [role for name in methods for role in get_method(name).needed(fitted=fitted or methods[0] == "fine-tune")]
    return [role for role in dict.fromkeys(needs) if role not in roles]


def list_methods(settings: AutoSettings, unit: str, roles: Collection[str], *, fitted: bool) -> list[list[str]]:
    """The methods of each candidate besides the source model, for the data that is there."""
    if not {"shots", "target"} & set(roles):
        if settings.candidates is None:
            return []
        raise InputError("The candidates of auto need --target or --shots to be judged on.")
    if settings.candidates in (None, "all"):
        usual = (_WITH_SHOTS if "shots" in roles else _WITHOUT_SHOTS)[unit]
        names = [*_TUNING, "fine-tune+self-train", PROBE] if settings.candidates else usual
        return [name.split("+") for name in names if not _lacking(name.split("+"), roles, fitted)]
    names = list(dict.fromkeys(str(settings.candidates).replace(" ", "").split(",")))
    for name in names:
        if name != PROBE and not set(name.split("+")) <= set(_TUNING):
            raise InputError(
                f"Unknown candidate {name!r}. The candidates are {listed([*_TUNING, PROBE])}; "
                "all but the last can be joined with +."
            )
        if lacking := _lacking(name.split("+"), roles, fitted):
            raise InputError(f"The candidate {name} needs {' and '.join(f'--{role}' for role in lacking)}.")
    return [name.split("+") for name in names]
