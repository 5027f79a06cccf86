"""`acclimate demo`: sentiment, from restaurant reviews to comments on software."""

from pathlib import Path

from acclimate._api import fit

_SAMPLE = Path(__file__).parent
_RUNS: tuple[tuple[str, str, str, dict[str, Path]], ...] = (
    ("before", "source-only", "restaurant reviews alone", {}),
    ("after", "msp-da", "plus unlabelled comments", {"target": _SAMPLE / "target.txt"}),
    ("after", "mwr", "plus a few labelled comments", {"shots": _SAMPLE / "shots.tsv"}),
)


def run_demo(backbone: str | None, device: str | None) -> None:
    print("Adapting a sentiment classifier from restaurant reviews to comments on software.")
    print("The sample is model-written and model-labelled, and small: it shows the steps and is no benchmark.")
    lines = []
    for when, method, data, inputs in _RUNS:
        model = fit(
            _SAMPLE / "source.tsv",
            target=inputs.get("target"),
            shots=inputs.get("shots"),
            method=method,
            backbone=backbone,
            settings={"epochs": 12},
            device=device,
        )
        scores = model.evaluate(_SAMPLE / "test.tsv")
        lines.append(f"  {when:<8}{method:<13}{scores['accuracy']:.1%}  {data}")
    print(f"\nAccuracy on {scores['examples']} other comments:", *lines, sep="\n")
