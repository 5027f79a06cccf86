"""MSP-DA's event detection: from bn+nw to bc, cts and wl of ACE-05, or on event shifts that stand in for them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from acclimate._bench.suites.base import Cell, LeftOutError, Rows, Suite, find_files, missing_corpus, unlabelled
from acclimate._bench.suites.shifts import LAYOUT, find_shifts, read_shift
from acclimate._bench.systems import VARIANTS, System
from acclimate._data.formats.ace import best_passes
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._errors import InputError
from acclimate._runtime.examples import Example, count_labels
from acclimate._seeds import sample

SYSTEMS = ("source-only", "dann", "uniform", "focal", "class-balanced", "spl", "domcls", "daa", "msp-da")
TARGETS = ("bc", "cts", "wl")
SMALL_SOURCE, SMALL_IN_DOMAIN, SMALL_EPOCHS = 1200, 400, 2
_SOURCES = ("bn", "nw")
_SET_ASIDE = 0.2  # Of the source's documents for the in-domain test, and of a target's as its unlabelled text.
_OTHER_LANGUAGES = {"Arabic", "Chinese"}


def _split_documents(sentences: list[Example], purpose: str) -> tuple[list[Example], list[Example]]:
    """(those set aside, the rest). A sentence with no doc_id is a document of its own."""
    owners = [index if item.doc_id is None else (item.domain, item.doc_id) for index, item in enumerate(sentences)]
    documents = list(dict.fromkeys(owners))
    if len(documents) < 2:
        raise LeftOutError(f"it needs at least two documents to set aside the {purpose}")
    aside = set(sample(documents, max(1, round(_SET_ASIDE * len(documents))), purpose))
    owned = list(zip(owners, sentences, strict=True))
    return [item for owner, item in owned if owner in aside], [item for owner, item in owned if owner not in aside]


class Ace05(Suite):
    paper_seeds = (0, 1, 2, 3, 4)
    has_dev = True

    @cached_property
    def _documents(self) -> list[Path]:
        paths = find_files(self.data, lambda name: name.endswith(".apf.xml"))
        return best_passes(path for path in paths if not _OTHER_LANGUAGES & set(path.relative_to(self.data).parts))

    @cached_property
    def _sentences(self) -> list[Example]:
        return [sentence for path in self._documents for sentence in read_examples(path, ReadOptions(task="events"))]

    def cell_names(self) -> list[str]:
        if shifts := find_shifts(self.data):
            return list(shifts)
        if not self._documents:
            raise missing_corpus(
                "ACE-05",
                self.data,
                wanted=f"the English .sgm and .apf.xml files, in the folders bn, nw, bc, cts and wl. Or, to stand in "
                f"for it, event shifts: {LAYOUT}.",
                home="https://catalog.ldc.upenn.edu/LDC2006T06",
                terms="licensed by the Linguistic Data Consortium, for a fee. It may not be passed on.",
            )
        if self.setup.split == "dev":
            raise InputError("ACE-05's protocol has no dev split. Only shifts that stand in for it have one.")
        return list(TARGETS)

    def load(self, name: str) -> Cell:
        if shifts := find_shifts(self.data):
            shift = read_shift(name, shifts[name], self.setup)
            if shift.task != "events" or "target" not in shift.roles:
                raise LeftOutError("it is not a shift of events with a target")
            cell = self._cell(name, shift.roles["source"].examples, shift.roles["target"], shift.tests["target"])
            return replace(cell, sources=shift.sources)
        source = [sentence for sentence in self._sentences if sentence.genre in _SOURCES]
        if not source:
            raise InputError(f"Found no document of bn or nw, which are the source, in {self.data}.")
        target, test = _split_documents([item for item in self._sentences if item.genre == name], "unlabelled text")
        return self._cell(name, source, unlabelled(target), Rows(test))

    def _cell(self, name: str, source: list[Example], target: Rows, test: Rows) -> Cell:
        in_domain, source = _split_documents(source, "in-domain test")
        if self.setup.small:
            source, in_domain = sample(source, SMALL_SOURCE, "source"), sample(in_domain, SMALL_IN_DOMAIN, "in-domain")
        if not (labels := list(count_labels(source))):
            raise LeftOutError("its source has no span to train on")
        roles, tests = {"source": Rows(source), "target": target}, {"target": test, "in-domain": Rows(in_domain)}
        return Cell(name, "events", labels, roles, tests, {"stand_in": bool(find_shifts(self.data))})

    def systems(self, cell: Cell) -> Sequence[str]:
        return [*SYSTEMS, *(name for name in VARIANTS if name.startswith("msp-da:"))]

    def settings(self, cell: Cell, system: System) -> dict[str, object]:
        return {"epochs": SMALL_EPOCHS} if self.setup.small else {}
