"""A system is one row of a table: a method with some settings and an architecture, or a peer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from acclimate._bench.peers import PEERS
from acclimate._bench.peers.base import Peer
from acclimate._encoders import architectures
from acclimate._errors import InputError, listed
from acclimate._methods import REGISTRY, get_method

VARIANTS: dict[str, dict[str, object]] = {
    "msp-da:no-meta-spl": {"meta_spl": False},
    "msp-da:no-dann": {"domain_weight": 0},
    "msp-da:no-pl": {"target_weight": 0},
    "msp-da:random": {"split": "random"},
    "msp-da:reversed": {"split": "reversed"},
    **{f"msp-da:age-{share}": {"age": "fixed", "age_quantile": share / 100} for share in (25, 50, 75)},
    "msp-da:age-rising": {"age": "rising"},
    **{f"msp-da:layers-{way}": {"layer_weights": way} for way in ("constant", "up", "down")},
    "mwr:start-one": {"start_weights": "one"},
    "mwr:start-random": {"start_weights": "random"},
    "mwr:reptile": {"direction": "reptile"},
    "auto:no-shots": {},
    "linear-probe:no-shots": {},
    "frozen:no-shots": {},
}
ARCHITECTURES = [name for name, kind in architectures.ARCHITECTURES.items() if kind.offered]


@dataclass(frozen=True)
class System:
    name: str
    method: str
    settings: Mapping[str, object] = field(default_factory=dict)
    architecture: str | None = None  # None leaves it to the method.

    @property
    def peer(self) -> Peer | None:
        return PEERS.get(self.method)

    @property
    def reads_word_vectors(self) -> bool:
        if self.peer:
            return False
        name = self.architecture or get_method(self.method).own_architecture
        return name is not None and architectures.ARCHITECTURES[name].reads_words

    @property
    def setting_names(self) -> set[str]:
        return set() if self.peer else {item.name for item in fields(get_method(self.method).settings)}

    def trains_on(self, role: str) -> bool:
        return (self.peer or get_method(self.method)).trains_on(role) and f":no-{role}" not in self.name


def get_system(name: str) -> System:
    """From METHOD or METHOD:VARIANT, either of which may be followed by @ARCHITECTURE, or from a peer's name."""
    base, at, architecture = name.partition("@")
    method = base.partition(":")[0]
    if method not in (*REGISTRY, *PEERS) or (base != method and base not in VARIANTS):
        known = listed([*REGISTRY, *PEERS, *VARIANTS], most=100)
        raise InputError(f"Unknown method {base!r}. The methods are {known}. Most may end in @ARCHITECTURE.")
    if at and method in PEERS:
        raise InputError(f"The peer {method} has its own architecture. Ask for {base}, not {name}.")
    if at and architecture not in ARCHITECTURES:
        raise InputError(f"Unknown architecture in {name!r}. The architectures are {listed(ARCHITECTURES)}.")
    return System(name, method, VARIANTS.get(base, {}), architecture or None)
