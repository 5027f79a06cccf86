"""`acclimate demo`: sentiment, from restaurant reviews to comments on software."""

from functools import partial
from pathlib import Path

from acclimate._api.fit import fit

_SAMPLE = Path(__file__).parent


def run_demo(backbone: str | None, device: str | None) -> None:
    print("Adapting a sentiment classifier from restaurant reviews to comments on software.")
    print("The sample is model-written and model-labelled, and small: it shows the steps and is no benchmark.")
    source, target, shots = (_SAMPLE / name for name in ("source.tsv", "target.txt", "shots.tsv"))
    before = fit(source, method="source-only", backbone=backbone, settings={"epochs": 12}, device=device)
    adapt = partial(fit, source, target=target, from_model=before, device=device)
    runs = {
        "before  restaurant reviews alone": before,
        "after   plus unlabelled comments": adapt(),
        "after   plus a few labelled ones": (last := adapt(shots=shots)),
    }
    scores = {title: model.evaluate(_SAMPLE / "test.tsv") for title, model in runs.items()}
    print(f"\nAccuracy on {next(iter(scores.values()))['examples']} other comments:")
    for title, found in scores.items():
        print(f"  {title}  {found['accuracy']:.1%}")
    verdict = last.report["verdict"]
    print(f"\nVerdict on the last, from its own labels: {verdict['outcome']}. {verdict['summary']}")
