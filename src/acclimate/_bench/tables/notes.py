"""What a reader must know to trust the tables: the set-up, what the scale shrinks, and what is mixed or missing."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from acclimate._bench.peers import PEERS
from acclimate._bench.results import Result
from acclimate._bench.setup import Setup
from acclimate._bench.suites import ace05, fdu_mtl, mwr
from acclimate._bench.tables.selection import Selection

_SMALL = {
    "shifts": "all the data",
    "ace05": f"at most {ace05.SMALL_SOURCE:,} source sentences for {ace05.SMALL_EPOCHS} epochs, and at most "
    f"{ace05.SMALL_IN_DOMAIN} in-domain test sentences",
    "fdu-mtl": f"{fdu_mtl.SMALL_PER_DOMAIN} reviews from each source domain, {fdu_mtl.SMALL_UNLABELLED} unlabelled "
    f"ones, and the whole test. Trained networks get {fdu_mtl.SMALL_LENGTH} tokens and 1 epoch (the default for "
    "asp-mtl and daea)",
    "mwr": f"{mwr.SMALL_SOURCE:,} source pairs, {mwr.SMALL_LENGTH} tokens, 1 epoch (the default for siamese-lstm and "
    f"match-pyramid, and its default for shots-only), and at most {mwr.SMALL_TEST} test pairs. 1,000 shots get 1 pass, "
    "or 2 in shots-only",
}
_MOST_LISTED = 8


def _describe_encoders(setup: Setup, results: Sequence[Result]) -> str:
    choosing = sorted({result["method"] for result in results if result.get("chooses_backbone")})
    if all(result.get("chooses_backbone") for result in results):
        return "each system's own choice of encoder,"
    if choosing:
        return f"{setup.encoder_name}, but for the encoders that {' and '.join(choosing)} chose,"
    return setup.encoder_name


def _describe_scale(setup: Setup, results: Sequence[Result]) -> str:
    if setup.small:
        scale = f"Small scale: {_describe_encoders(setup, results)} with default settings, {_SMALL[setup.suite]}."
    else:
        scale = f"Paper scale: {setup.encoder_name} with each method's paper preset, where it has one."
    changed = ", ".join(f"{name}={value}" for name, value in setup.settings_among(setup.settings).items())
    vectors = f" Word vectors: {setup.vectors_name}." if setup.word_vectors else ""
    scale += f" With --other {setup.other!r}." if setup.other else ""
    scale += "".join(f" Altered with --{name} {share:g}." for name, share in setup.altered.items())
    scale += f" With --metric {setup.metric}." if setup.metric else ""
    return f"{scale}{f' Changed with --set: {changed}.' if changed else ''}{vectors} Scored on {setup.split}."


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED} more" * (len(items) > _MOST_LISTED)


def _span(values: Sequence[int]) -> str:
    return f"{min(values):,}" + f" to {max(values):,}" * (max(values) > min(values))


def _of_data(setup: Setup, results: Sequence[Result]) -> Iterator[str]:
    sizes: dict[str, list[int]] = {}
    for result in results:
        for role, size in result["sizes"].items():
            sizes.setdefault(role, []).append(size)
    yield f"Examples in a cell: {'; '.join(f'{role} {_span(sizes[role])}' for role in sorted(sizes))}."
    if dropped := [result["facts"]["dropped"] for result in results if "dropped" in result["facts"]]:
        yield (
            "Labelled and unlabelled reviews are normalised alike. Those that recur in a cell's test were dropped "
            f"from its source and its unlabelled text: {_span(dropped)} in a cell."
        )
    if setup.suite == "ace05":
        yield (
            "In-domain is the test on a fifth of the source's documents, averaged over the row's cells. Every word is "
            "scored, whereas the paper seems to score a subset of candidates."
        )


def _differ_in_settings(runs: Sequence[Result]) -> bool:
    first, *others = (run["settings"] for run in runs)
    return any(other.get(name, value) != value for other in others for name, value in first.items())


def _differ_in_code(results: Sequence[Result]) -> bool:
    """Each peer has code of its own, and the methods share theirs."""
    codes = {(result["method"] if result["method"] in PEERS else None, result["code"]) for result in results}
    return len(codes) > len({owner for owner, _ in codes})


def _of_peers(results: Sequence[Result]) -> Iterator[str]:
    for name, peer in PEERS.items():
        if own := [result for result in results if result["method"] == name]:
            libraries = sorted({" ".join(item) for result in own for item in result["libraries"].items()})
            yield f"{peer.note} It ran with {', '.join(libraries)}, and takes no setting from the scale or from --set."
        if cells := sorted({result["cell"] for result in own if len(result["tried"]) > 1}):
            yield f"On {_some(cells)}, {name} has the best score of several encoders, which flatters it."


def _of_mixing(selection: Selection) -> Iterator[str]:
    results = selection.results
    if len(versions := sorted({result["acclimate_version"] for result in results})) > 1:
        yield f"These results mix versions of acclimate: {', '.join(versions)}."
    elif _differ_in_code(results):
        yield "These results were not all trained by the same code."
    groups = groupby(results, key=lambda result: f"{result['system']} on {result['cell']}")
    if uneven := [name for name, runs in groups if _differ_in_settings(list(runs))]:
        yield f"The seeds were run with different settings for {_some(uneven)}."
    if stale := selection.superseded:
        cells = _some(sorted({result["cell"] for result in stale}))
        yield f"Left out for other data or backbone weights than their cell's latest: {len(stale)} runs, of {cells}."
    if failed := ["{system} on {cell} (seed {seed})".format_map(result) for result in selection.failed]:
        yield f"Failed, and so missing: {_some(failed)}."


def write_notes(setup: Setup, selection: Selection) -> dict[str, str | list[str]]:
    results = selection.results
    others = [*_of_data(setup, results), *_of_peers(results), *_of_mixing(selection)]
    return {"scale": _describe_scale(setup, results), "others": others}
