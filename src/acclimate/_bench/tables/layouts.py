"""The tables of each suite: their rows, columns and reference, before any score is known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from acclimate._bench.results import Result
from acclimate._bench.setup import Setup
from acclimate._bench.suites import fdu_mtl, mwr
from acclimate._bench.suites.pairs import CORPORA
from acclimate._bench.tables import reported
from acclimate._methods import REGISTRY

_TITLES = {
    "shifts": "Methods on shifts",
    "ace05": "Event detection on ACE-05",
    "fdu-mtl": "Sentiment on FDU-MTL",
    "mwr": "Text matching with a few target labels",
}
_STAND_IN = "Event detection on shifts that stand in for ACE-05"
_DISTANCES = ("within a task", "across tasks")


@dataclass(frozen=True)
class Layout:
    name: str  # Part of a file name.
    title: str
    reference: str
    systems: Mapping[str, float | None]  # In order, each with the paper's mean.
    cells: Sequence[str]
    ablation: bool = False  # A cell is shown only if a variant was run on it.
    rates: bool = False  # Precision and recall are shown too.
    in_domain: bool = False
    differences: bool = False  # A second table gives each cell's paired differences.


def title_of(suite: str, results: Sequence[Result]) -> str:
    return _STAND_IN if any(result["facts"].get("stand_in") for result in results) else _TITLES[suite]


def _ace05(cells: Sequence[str], where: str) -> Iterator[Layout]:
    main = Layout("table-1", f"MSP-DA Table 1, {where}", "msp-da", reported.ACE05, cells, rates=True, in_domain=True)
    yield main
    for (number, subject), variants in reported.ACE05_ABLATIONS.items():
        systems = {f"msp-da:{name}": mean for name, mean in variants.items()} | {"msp-da": reported.ACE05_UNABLATED}
        title = f"MSP-DA Table {number}: {subject}, {where}"
        yield replace(main, name=f"table-{number}", title=title, systems=systems, ablation=True, in_domain=number == 3)


def _pairs(shots: int, across: int) -> list[str]:
    return [
        name
        for name, (source, target, count) in mwr.CELLS.items()
        if count == shots and (CORPORA[source].answers != CORPORA[target].answers) == across
    ]


def _mwr_ablation(number: int, name: str, subject: str, systems: Mapping[str, tuple[float, float]]) -> Iterator[Layout]:
    """The paper gives one mean within a task and one across. The last system is the reference."""
    for across, distance in enumerate(_DISTANCES):
        title = f"MWR Table {number}: {subject}, {distance}, {mwr.ABLATION_SHOTS} shots"
        means = {system: both[across] for system, both in systems.items()}
        cells = _pairs(mwr.ABLATION_SHOTS, across)
        yield Layout(f"{name}-{distance.split()[0]}", title, [*systems][-1], means, cells, ablation=number != 5)


def _mwr() -> Iterator[Layout]:
    for across, by_shots in enumerate((reported.MWR_WITHIN, reported.MWR_ACROSS)):
        for shots, means in by_shots.items():
            title = f"MWR Table {3 + across}: {_DISTANCES[across]}, {shots:,} shots"
            systems = dict(zip(mwr.SYSTEMS, means, strict=True))
            yield Layout(f"table-{3 + across}-{shots}", title, "mwr", systems, _pairs(shots, across))
    for architecture, pairs in reported.MWR_ARCHITECTURES.items():
        rows = {f"{method}@{architecture}": both for method, both in zip(mwr.SYSTEMS[1:], pairs, strict=True)}
        yield from _mwr_ablation(5, f"table-5-{architecture}", architecture, rows)
    for (number, subject), variants in reported.MWR_ABLATIONS.items():
        yield from _mwr_ablation(number, f"table-{number}", subject, {**variants, "mwr": reported.MWR_UNABLATED})


def _whole_layouts(setup: Setup, results: Sequence[Result]) -> list[Layout]:
    cells = sorted({result["cell"] for result in results})
    if setup.suite == "ace05":
        return list(_ace05(cells, title_of("ace05", results).removeprefix("Event detection ")))
    if setup.suite == "fdu-mtl":
        return [Layout("table-2", "MSP-DA Table 2", "msp-da", reported.FDU_MTL, fdu_mtl.DOMAINS)]
    if setup.suite == "mwr":
        return list(_mwr())
    return [Layout("table", f"Scores on {setup.split}", "source-only", {"source-only": None}, cells, differences=True)]


def _in_order(system: str) -> tuple[bool, int, str]:
    """As `acclimate methods` lists them, but for auto, which builds on the others."""
    methods = [*REGISTRY, method := system.partition("@")[0].partition(":")[0]]
    return method == "auto", methods.index(method), system


def lay_out(setup: Setup, results: Sequence[Result]) -> list[Layout]:
    """With only the rows and columns that have results. A system that the paper lacks joins its cell's main table."""
    layouts = _whole_layouts(setup, results)
    stored = {(result["cell"], result["system"]) for result in results}
    unplaced = stored - {(cell, system) for layout in layouts for cell in layout.cells for system in layout.systems}
    filled = []
    for layout in layouts:
        joining = {(cell, system) for cell, system in unplaced if cell in layout.cells}
        unplaced -= joining
        systems = {**layout.systems, **dict.fromkeys(sorted({system for _, system in joining}, key=_in_order))}
        counted = systems.keys() - {layout.reference} if layout.ablation else systems.keys()
        if cells := [cell for cell in layout.cells if any((cell, system) in stored for system in counted)]:
            rows = {name: mean for name, mean in systems.items() if any((cell, name) in stored for cell in cells)}
            filled.append(replace(layout, systems=rows, cells=cells))
    return filled
