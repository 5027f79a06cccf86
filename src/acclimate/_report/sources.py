"""The words for what each source was worth, which the page and the terminal share."""

from collections.abc import Mapping, Sequence
from typing import Any

_MEASURES = {"shots": "the shots' labels", "target": "the model's own predictions for the target"}
_PRINTED_ROWS, _PRINTED_CHARACTERS = 5, 70
_FEWEST_SCORED = 20  # With fewer, even a perfect score is in doubt by over 15 points.

Entry = Mapping[str, Any]


def source_names(sources: Sequence[Entry]) -> list[str]:
    """Files of one name are told apart by their place in the order given."""
    names = [source["name"] for source in sources]
    return [name if names.count(name) == 1 else f"{name} (source {at})" for at, name in enumerate(names, start=1)]


def measure(sources: Sequence[Entry]) -> str:
    """What the sources were judged by."""
    return _MEASURES.get(sources[0]["measured_on"], "the labels of all the sources")


def remark(source: Entry) -> str:
    faults = {
        "Its labels look inverted: check them.": source["inverted"],
        "Many of its labels look wrong.": source["noisy"],
        "It was left out.": source["weight"] == 0,
        f"It was given a weight of {source['weight']:.2f}.": 0 < source["weight"] < 1,
    }
    return " ".join(sentence for sentence, holds in faults.items() if holds)


def place(row: Entry) -> str:
    return f"row {row['row']}" if row["line"] is None else f"line {row['line']}"


def summarise_sources(report: Entry) -> list[str]:
    """Lines for the terminal."""
    if not (sources := report.get("sources")):
        return []
    names = source_names(sources)
    lines = ["", f"Sources, judged by {measure(sources)}. A worth below 0 harms."]
    for name, source in zip(names, sources, strict=True):
        lines.append(f"  {name}: worth {source['worth']:+z.2f}. {remark(source)}".rstrip())
    if rows := report.get("mislabelled", [])[:_PRINTED_ROWS]:
        lines.append("Most likely to be mislabelled:")
    for row in rows:
        text = row["text"][:_PRINTED_CHARACTERS] + "..." * (len(row["text"]) > _PRINTED_CHARACTERS)
        lines.append(f"  {names[row['source']]}, {place(row)}, labelled {row['label'] or 'with nothing'}: {text}")
    return lines


def too_few_source_examples(report: Mapping[str, Any]) -> str | None:
    """What to say in place of the scores on held-out source, if those would mean nothing."""
    count = report.get("data", {}).get("source-dev", {}).get("examples", _FEWEST_SCORED)
    return f"Too few source examples were held out to give a score: {count}." if count < _FEWEST_SCORED else None
