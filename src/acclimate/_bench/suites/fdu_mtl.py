"""MSP-DA's sentiment analysis: each of FDU-MTL's 16 domains in turn is the target, and the others are its sources."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from acclimate._bench.setup import Setup
from acclimate._bench.suites.base import Cell, Rows, Suite, find_files, missing_corpus, read_lines, unexpected
from acclimate._bench.systems import System
from acclimate._data.inputs import Source
from acclimate._runtime.examples import Example
from acclimate._seeds import sample

DOMAINS = (
    *("MR", "apparel", "baby", "books", "camera_photo", "dvd", "electronics", "health_personal_care", "imdb"),
    *("kitchen_housewares", "magazines", "music", "software", "sports_outdoors", "toys_games", "video"),
)
SYSTEMS = ("asp-mtl", "daea", "source-only", "dann", "bert-masker", "msp-da")
SMALL_PER_DOMAIN, SMALL_UNLABELLED, SMALL_LENGTH = 80, 600, 64
_LABELS = ["0", "1"]
_PARTS = ("train", "test", "unlabel")
_DEV_ROWS = 200  # Liu et al. hold these out of each train file, but the files do not say which they are.
# Undo the Treebank tokenisation of the labelled files: quotes, contractions and the final stop.
_REPAIRS = (
    (re.compile(r"``|''|[\u201c\u201d]"), '"'),
    (re.compile(r"[`\u2018\u2019]"), "'"),
    (re.compile(r" n't\b"), "n't"),
    (re.compile(r"\b(can(?= not\b)|gon(?= na\b)|wan(?= na\b)|got(?= ta\b)) "), r"\1"),
    (re.compile(r"\W+$"), ""),
)
_TOKEN = re.compile(r"\w+|[^\w\s]")
_NOT_LETTER = re.compile(r"[^a-z]+")


def normalise(text: str) -> str:
    """One form for the labelled files, which are lower-cased and tokenised, and the unlabelled ones, which are not."""
    text = text.lower()
    for pattern, replacement in _REPAIRS:
        text = pattern.sub(replacement, text)
    return " ".join(_TOKEN.findall(text))


def _spellings(text: str) -> set[str]:
    """Its letters alone, with and without the last, which the labelled files often lose."""
    letters = _NOT_LETTER.sub("", text.lower())
    return {letters, letters[:-1]} - {""}


def _read(path: Path) -> list[Example]:
    if path.suffix == ".unlabel":
        return [Example(line) for line in read_lines(path)]
    rows = [line.partition("\t") for line in read_lines(path)]
    if not rows or any(label not in _LABELS for label, _, _ in rows):
        raise unexpected(path, "0 or 1, a tab and a review on each line")
    return [Example(text, label=label) for label, _, text in rows]


class _TestFilter:
    """Normalises reviews as they are asked for, and holds back those that recur in a test."""

    def __init__(self, test: Iterable[Example]) -> None:
        self._known = {spelling for example in test for spelling in _spellings(example.text)}
        self.dropped = 0

    def __call__(self, reviews: Iterable[Example], domain: int = 0) -> Iterator[Example]:
        for review in reviews:
            if _spellings(review.text) & self._known:
                self.dropped += 1
            elif text := normalise(review.text):
                yield Example(text, label=review.label, domain=domain)


class FduMtl(Suite):
    def __init__(self, data: Path, setup: Setup) -> None:
        super().__init__(data, setup)
        self._reviews = cache(self._shuffle)

    def _shuffle(self, domain: str, part: str) -> list[Example]:
        reviews = _read(self._paths[f"{domain}.task.{part}"])
        return sample(reviews, len(reviews), domain)

    @cached_property
    def _paths(self) -> dict[str, Path]:
        wanted = [f"{domain}.task.{part}" for domain in DOMAINS for part in _PARTS]
        paths = {path.name: path for path in reversed(find_files(self.data, wanted.__contains__))}
        if lacking := [name for name in wanted if name not in paths]:
            raise missing_corpus(
                "FDU-MTL",
                self.data,
                wanted=f"DOMAIN.task.train, .task.test and .task.unlabel for each of {', '.join(DOMAINS)}. "
                f"{len(lacking)} of these are missing, such as {lacking[0]}.",
                home="Liu, Qiu and Huang (2017), https://www.aclweb.org/anthology/P17-1001.pdf. The files are at "
                "https://pan.baidu.com/s/1c2L6vdA, and in data/fdu-mtl of https://github.com/ccsasuke/man",
                terms="no licence accompanies the files. Cite their authors, and do not pass them on.",
            )
        return paths

    def cell_names(self) -> list[str]:
        return list(DOMAINS)

    def _source(self, name: str, index: int, unseen: _TestFilter) -> list[Example]:
        reviews = self._reviews(name, "train")
        if not self.setup.small:
            return list(unseen(reviews[:-_DEV_ROWS] or reviews, index))
        classes = (unseen([item for item in reviews if item.label == label], index) for label in _LABELS)
        return [item for pair in islice(zip(*classes, strict=False), SMALL_PER_DOMAIN // 2) for item in pair]

    def load(self, name: str) -> Cell:
        unseen = _TestFilter(self._reviews(name, "test"))
        others = [domain for domain in DOMAINS if domain != name]
        source = [review for index, domain in enumerate(others) for review in self._source(domain, index, unseen)]
        target = list(islice(unseen(self._reviews(name, "unlabel")), SMALL_UNLABELLED if self.setup.small else None))
        test = list(_TestFilter(())(self._reviews(name, "test")))
        roles, facts = {"source": Rows(source), "target": Rows(target)}, {"dropped": unseen.dropped}
        sources = [Source(domain, frozenset([index])) for index, domain in enumerate(others)]
        return Cell(name, "classify", _LABELS, roles, {"target": Rows(test)}, facts, sources=sources)

    def systems(self, cell: Cell) -> Sequence[str]:
        return SYSTEMS

    def settings(self, cell: Cell, system: System) -> dict[str, object]:
        if not self.setup.small:
            return {}
        return {"max_length": SMALL_LENGTH} if system.reads_word_vectors else {"max_length": SMALL_LENGTH, "epochs": 1}
