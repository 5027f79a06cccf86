"""MWR's four corpora, read as pairs with the labels 0 and 1, from their releases or from common conversions."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from acclimate._bench.suites.base import find_files, missing_corpus, read_lines, unexpected
from acclimate._runtime.examples import Example

_Pairs = Iterator[tuple[str, str, str]]  # The two texts, and the label as the file spells it.
_Readers = Mapping[str, Callable[[Path], _Pairs]]  # By a pattern of file names.
_LABELS = {"0": "0", "neutral": "0", "negative": "0", "1": "1", "entails": "1", "entailment": "1", "positive": "1"}
_UNUSED = ("contradiction", "-")
_LONGEST_ANSWER = 40  # In TrecQA's train set. The paper does not state it, but its counts come out only with it.


def _tabs(path: Path) -> _Pairs:
    """Not by a CSV reader: quotation marks in these files are text."""
    for line in read_lines(path):
        first, second, label = line.split("\t")
        yield first, second, label


def _wikiqa_tsv(path: Path) -> _Pairs:
    for row in csv.DictReader(read_lines(path), delimiter="\t", quoting=csv.QUOTE_NONE, restval=""):
        yield row["Question"], row["Sentence"], row["Label"]


def _columns(first: str, second: str) -> Callable[[Path], _Pairs]:
    return lambda path: (
        (row[first], row[second], row["label"]) for row in csv.DictReader(read_lines(path), restval="")
    )


def _trecqa_xml(path: Path) -> _Pairs:
    """It is not XML, being unescaped. The line after an opening tag holds the tokens."""
    question = opened = ""
    for line in read_lines(path):
        if opened == "<question>":
            question = line.replace("\t", " ")
        elif opened in ("<positive>", "<negative>"):
            yield question, line.replace("\t", " "), opened.strip("<>")
        opened = line.strip()


def _snli_jsonl(path: Path) -> _Pairs:
    return ((row["sentence1"], row["sentence2"], row["gold_label"]) for row in map(json.loads, read_lines(path)))


def _snli_subset(path: Path) -> _Pairs:
    labels = {"1": "neutral", "2": "contradiction", "3": "entailment"}
    return ((first, second, labels[label]) for label, _, first, second in csv.reader(read_lines(path), delimiter="\t"))


def _scitail_json(path: Path) -> _Pairs:
    return ((row["sentence1"], row["sentence2"], row["label"]) for row in json.loads("\n".join(read_lines(path))))


class Corpus(NamedTuple):
    title: str
    answers: bool  # It pairs questions with answers, not premises with hypotheses.
    home: str
    terms: str
    train: tuple[_Readers, ...]  # The first alternative of which a file is there is read.
    test: tuple[_Readers, ...]


_SCITAIL_CSV, _TRECQA_CSV = _columns("sentence1", "sentence2"), _columns("qtext", "atext")
CORPORA = {
    "wikiqa": Corpus(
        "WikiQA",
        True,
        "http://aka.ms/WikiQA",
        "Microsoft Research's data licence, which is in the archive.",
        ({"WikiQA-train.txt": _tabs}, {"WikiQA-train.tsv": _wikiqa_tsv}),
        ({"WikiQA-test.txt": _tabs}, {"WikiQA-test.tsv": _wikiqa_tsv}),
    ),
    "trecqa": Corpus(
        "TrecQA",
        True,
        "http://cs.jhu.edu/~xuchen/packages/jacana-qa-naacl2013-data-results.tar.bz2",
        "no licence accompanies the files, and the sentences are newswire excerpts. Do not pass them on.",
        ({"train-all.csv": _TRECQA_CSV}, {"train2393.cleanup.xml": _trecqa_xml}, {"TRAIN-ALL.xml": _trecqa_xml}),
        (
            {"test-numbers.csv": _TRECQA_CSV},
            {"test-less-than-40.manual-edit.xml": _trecqa_xml},
            {"TEST.xml": _trecqa_xml},
        ),
    ),
    "snli": Corpus(
        "SNLI",
        False,
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        "CC BY-SA 4.0.",
        ({"snli_1.0_train.jsonl": _snli_jsonl}, {"train-subset-*.csv": _snli_subset}),
        ({"snli_1.0_test.jsonl": _snli_jsonl},),
    ),
    "scitail": Corpus(
        "SciTail",
        False,
        "https://allenai.org/data/scitail",
        "Apache-2.0, according to its BigBio dataset card.",
        (
            {"scitail_1.0_train.tsv": _tabs},
            {"scitail_validation.csv": _SCITAIL_CSV, "scitail_train_*.json": _scitail_json},
        ),
        ({"scitail_1.0_test.tsv": _tabs}, {"scitail_test.csv": _SCITAIL_CSV}),
    ),
}


def _read_file(path: Path, reader: Callable[[Path], _Pairs], title: str) -> list[Example]:
    try:
        rows = [(first.strip(), second.strip(), label.strip()) for first, second, label in reader(path)]
        pairs = [Example(first, second, _LABELS[label]) for first, second, label in rows if label not in _UNUSED]
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise unexpected(path, f"{title}'s pairs and labels ({type(error).__name__}: {error})") from error
    return [pair for pair in pairs if pair.text and pair.text_pair]


def _matching(paths: list[Path], pattern: str) -> list[Path]:
    """One file of each name, packed or not."""
    named = {path.name.removesuffix(".gz"): path for path in reversed(paths)}
    return [named[name] for name in sorted(named) if fnmatchcase(name, pattern)]


def read_pairs(folder: Path, name: str, part: str) -> list[Example]:
    """The "train" or "test" pairs of a corpus that lies anywhere under `folder`."""
    corpus, paths = CORPORA[name], find_files(folder, bool)
    for readers in getattr(corpus, part):
        if files := [(path, reader) for pattern, reader in readers.items() for path in _matching(paths, pattern)]:
            break
    else:
        wanted = [" or ".join(" with ".join(readers) for readers in side) for side in (corpus.train, corpus.test)]
        both = f"{wanted[0]}; and {wanted[1]}. Any may be gzipped."
        raise missing_corpus(corpus.title, folder, wanted=both, home=corpus.home, terms=corpus.terms)
    pairs = [pair for path, reader in files for pair in _read_file(path, reader, corpus.title)]
    if (name, part) == ("trecqa", "train"):
        pairs = [pair for pair in pairs if len((pair.text_pair or "").split()) <= _LONGEST_ANSWER]
    if len({pair.label for pair in pairs}) < 2:
        raise unexpected(files[0][0], f"{corpus.title}'s pairs of both classes")
    return list(dict.fromkeys(pairs)) if len(files) > 1 else pairs  # Samples of one train set overlap.
