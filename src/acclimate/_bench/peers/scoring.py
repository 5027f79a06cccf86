"""From a peer's predictions to the counts that are stored, as they are for a method."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

from acclimate._bench.grid import Run
from acclimate._bench.peers.base import Peer
from acclimate._bench.results import score_of, stored_counts, write_text
from acclimate._evaluation.choice import choose_metric
from acclimate._runtime.examples import Prediction
from acclimate._seeds import digest
from acclimate._training.devices import own_randomness


def _count(run: Run, predictions: list[Prediction]) -> dict[str, Any]:
    cell, left = run.cell, iter(predictions)
    metric = choose_metric(run.setup.metric, cell.scoring, cell.labels)
    return {
        name: stored_counts(metric.counts(rows.examples, list(islice(left, len(rows.examples)))))
        for name, rows in cell.tests.items()
    }


def _score(peer: Peer, run: Run) -> dict[str, Any]:
    """Of several encoders the best on the test counts. That flatters a peer, so it is never done for a method."""
    texts = [example.without_labels() for rows in run.cell.tests.values() for example in rows.examples]
    with own_randomness(run.job.device):
        found = peer.predict(run.job, run.inputs, texts)
    names = {run.setup.encoder: run.setup.encoder_name}
    counts = {names.get(name, name): _count(run, predictions) for name, predictions in found.items()}
    tried = {name: score_of({**run.record, "counts": own}) for name, own in counts.items()}
    chosen = max(tried, key=tried.__getitem__)
    return {"chosen": chosen, "tried": tried, "counts": counts[chosen]}


def score_peer(peer: Peer, run: Run, stages: Path) -> dict[str, Any]:
    if peer.seeded:
        return _score(peer, run)
    shared = stages / f"peer-{digest({**run.record, 'seed': None})[:24]}.json"
    if not shared.exists():
        write_text(shared, json.dumps(_score(peer, run)))
    return json.loads(shared.read_bytes())
