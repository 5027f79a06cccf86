"""Heads on frozen states that learn each source row as far as the shots trust it.

Each fold weighs the sources and races the encoders anew, so that no shot has a say in the model that predicts it.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

from acclimate._fitting.auto.probe import Probe
from acclimate._fitting.auto.race import Examples, Standing, race_again
from acclimate._fitting.auto.selection import Trained
from acclimate._fitting.auto.thresholded import heads_for
from acclimate._fitting.builder import Builder
from acclimate._fitting.sources.appraisal import Appraisal, Appraiser
from acclimate._fitting.sources.trust import Trust
from acclimate._training.learner import Learner

_GOOD_FIT = 0.55  # A cosine. With two classes that is an accuracy near 75%.


class Weighing:
    """The sources, as read by the encoder that best predicts each one's labels from its other rows."""

    def __init__(self, builder: Builder, bases: Sequence[Learner], read: Examples) -> None:
        self._builder, self._bases, self._read = builder, bases, read
        appraisers = (Appraiser(builder, base.context, read["source"]) for base in bases)
        self._appraiser = max(appraisers, key=lambda appraiser: sum(appraiser.sources.fits))

    @property
    def explains_weak_heads(self) -> bool:
        """Whether one of several sources is easy alone. Then the mixture is at fault, which tuning would not mend."""
        fits = self._appraiser.sources.fits
        return len(fits) > 1 and max(fits) > _GOOD_FIT

    def trust(self, without: Collection[int] = ()) -> Trust:
        shots = [shot for index, shot in enumerate(self._read["shots"]) if index not in without]
        return self._appraiser.sources.weigh(self._appraiser.units(shots))

    @cached_property
    def _probes(self) -> list[Probe]:
        return [Probe(base, self._read) for base in self._bases]

    def standing(self, trust: Trust, usual: Standing) -> Standing:
        if self._builder.job.start:  # A fitted model keeps its encoders.
            return usual._replace(probes=[probe.trusting(trust.weights) for probe in usual.probes])
        return race_again([probe.trusting(trust.weights) for probe in self._probes])

    def appraisal(self, *, used: bool) -> Appraisal | None:
        """None for one source in which the shots find no fault."""
        trust = self.trust()
        if trust.whole and len(trust.findings) == 1:
            return None
        weights = self._appraiser.weights(trust, self._builder.examples["source"]) if used else None
        return Appraisal(self._appraiser, trust, "shots", weights)


class WeighedHeads:
    reads_shots = True

    def __init__(self, weighing: Weighing, standing: Standing) -> None:
        self._weighing, self._usual = weighing, standing
        self.networks = heads_for(standing).networks
        self.standing = standing  # Of the heads that were trained last.

    def train(self, fold: int | None = None, without: Collection[int] = ()) -> Trained:
        trust = self._weighing.trust(without)
        self.standing = self._usual if trust.whole else self._weighing.standing(trust, self._usual)
        heads = heads_for(self.standing)
        self.networks = list(dict.fromkeys([*self.networks, *heads.networks]))
        return heads.train(fold, without)
