"""Real corpora as they are distributed, and the shared cases with their right answers."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples

# From each corpus's SOURCE.md.
EXAMPLES = {
    "wikiqa/WikiQA-test.tsv": {"0": 5872, "1": 293},
    "wikiqa/WikiQA-dev.txt": {"0": 2593, "1": 140},
    "fdu-mtl/MR.task.train": {"0": 822, "1": 778},
    "fdu-mtl/imdb.task.train": {"0": 805, "1": 795},
    "fdu-mtl/books.task.unlabel": {None: 2000},
    "trecqa/test.csv": {"0": 1233, "1": 284},
    "trecqa/xml/TEST.xml": {"0": 1233, "1": 284},
    "scitail/scitail_test.csv": {"0": 1284, "1": 842},
    "scitail/train-fewshot": {"entails": 280, "neutral": 280},
    "snli/snli_1.0_dev.jsonl.gz": {"entailment": 3329, "neutral": 3235, "contradiction": 3278, None: 158},
    "snli/train-subset-2000.csv": {"1": 663, "2": 685, "3": 652},
}
TRIGGERS = {
    "litbank-events/tsv": 7849,
    "litbank-events/brat": 7849,
    "timebank-te3/TimeBank": 6698,
    "timebank-te3/AQUAINT": 4431,
    "timebank-te3/te3-platinum": 746,
    "bionlp-st-2013-cg": 9790,
    "bionlp-st-2013-pc": 6220 - 2,  # Two repeat another's span and type.
}


@pytest.fixture
def shared(shifts):
    """The path of a name in the shared folder."""

    def find(name):
        if not (shifts.parent / name).exists():
            pytest.skip(f"the folder in ACCLIMATE_SHARED has no {name}")
        return shifts.parent / name

    return find


@pytest.mark.parametrize("name", EXAMPLES)
def test_label_counts(shared, name):
    examples = read_examples(shared(f"data/{name}"), ReadOptions())
    assert Counter(example.label for example in examples) == EXAMPLES[name]
    assert {example.text_pair is None for example in examples} == {name.startswith("fdu")}


@pytest.mark.parametrize("name", TRIGGERS)
def test_trigger_counts(shared, name):
    examples = read_examples(shared(f"data/{name}"), ReadOptions())
    assert sum(len(example.events) for example in examples) == TRIGGERS[name]


@pytest.mark.parametrize(("cases", "count"), [("cases", 47), ("export-cases", 31)])
def test_every_shared_case_passes(shared, cases, count):
    command = [sys.executable, shared("check-cases"), "--cases", shared(cases), sys.executable, "-m", "acclimate"]
    run = subprocess.run(command, capture_output=True, text=True)
    summary = re.fullmatch(r"(\d+) passed, 0 failed\n", run.stdout)
    assert summary, run.stdout + run.stderr
    assert int(summary[1]) >= count
