"""One MSP-DA step: split at the age, meta-train on the easy side, meta-test on the hard side, update."""

from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._errors import warn
from acclimate._inference.units import predict_logits
from acclimate._meta import Vector, gradient, plain_attention, random_state, replay, trainable
from acclimate._methods.common.alignment import pick_path
from acclimate._methods.common.optimiser import Optimiser
from acclimate._methods.common.shares import group_membership, predicted_shares
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.msp_da.adversary import weigh_all, weigh_by_class
from acclimate._methods.msp_da.balance import Balance
from acclimate._methods.msp_da.objective import Objective, Split
from acclimate._methods.msp_da.pacing import Pacing, split_at_age, trade_places
from acclimate._methods.msp_da.settings import MspDaSettings
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stateful
from acclimate._models.transformer import Memory, Output
from acclimate._tasks.batch import Batch, unit_tags
from acclimate._tasks.tags import is_labelled

_REMEMBERED_ROWS_PER_CLASS = 32  # Enough to rank within a class, and recent enough to follow the model.
_TELLING_PULL = 0.15  # Over three standard errors of a share in the sample.
_META_EPS = 1e-16  # Meta-gradients carry a factor α, and would drown in Adam's usual 1e-8.


class Gradients(NamedTuple):
    model: Vector
    pacing: Vector | None
    numbers: Numbers


class MspDaStage(Stage):
    settings: MspDaSettings
    source_weights: SourceWeights
    cost = 1.7

    def setup(self, context: Context) -> None:
        self.context = context
        network, task, settings = context.transformer, context.task, self.settings
        self.objective = Objective(network, settings)
        self.pacing = Pacing(
            task.group_count, network.layer_width, by_class=settings.age_by_class, layers=settings.meta_layers
        )
        source = context.sample("source")
        tags = unit_tags(source)
        losses = task.losses(predict_logits(network, task, source), tags)
        self.pacing.start(losses, task.groups(tags), settings.age_quantile)
        self.balance = self._build_balance() if settings.balance_labels and task.exclusive else None
        for module in filter(None, (self.objective.domain, self.pacing, self.balance)):
            module.to(network.device, losses.dtype)
        self.source_weights = SourceWeights(context.rows["source"], network.device)
        self.optimiser = self.build_optimiser(trainable(self.objective))
        self.pacing_optimiser = Optimiser(
            trainable(self.pacing),
            lambda name: settings.age_rate if name == "log_age" else settings.meta_rate,
            eps=_META_EPS,
        )
        self.path = pick_path(context, settings.alignment, shared_rows=True)

    def _build_balance(self) -> Balance:
        context, task, pull = self.context, self.context.task, self.settings.prior_pull
        target = context.sample("target")
        logits = predict_logits(context.network, task, target)
        membership = group_membership(task.tag_groups).to(logits.dtype)
        recent = logits[-sum(len(row.labels) for row in target[: _REMEMBERED_ROWS_PER_CLASS * task.group_count]) :]
        if context.target_prior:
            return Balance(membership, logits.new_tensor(context.target_prior), recent)
        source, predicted = task.group_shares(context.rows["source"]).to(logits), predicted_shares(logits, membership)
        balance = Balance(membership, source**pull * predicted ** (1 - pull), recent)
        self._warn_of_pull(predicted, balance.shares)
        return balance

    def _warn_of_pull(self, predicted: Tensor, aimed: Tensor) -> None:
        """Without labels, a biased model and a target with other class shares look the same. The user may know."""
        task = self.context.task
        now, then = task.by_label(predicted), task.by_label(aimed)
        at = max(now, key=lambda label: float(abs(now[label] - then[label])))
        if abs(now[at] - then[at]) > _TELLING_PULL:
            warn(
                f"The warmed-up model predicts {at!r} for {now[at]:.0%} of the target, and msp-da "
                f"will pull that toward {then[at]:.0%}, since it takes the class shares to be like the source's. "
                "If the target's really differ, that hurts: give them with --target-prior, or --set prior_pull=0."
            )

    def stateful(self) -> dict[str, Stateful]:
        return {
            **super().stateful(),
            "domain": self.objective.domain,
            "pacing": self.pacing,
            "pacing_optimiser": self.pacing_optimiser,
            **({"balance": self.balance} if self.balance else {}),
        }

    @torch.no_grad()
    def split(self, batch: Batch, output: Output, progress: float = 0.0) -> Split:
        """Pseudo-label the target (section 3.3) and cut both domains at the age."""
        settings, task, share = self.settings, self.context.task, self.settings.age_share(progress)
        is_source = is_labelled(batch.labels)
        logits, ranks = batch.gather(output.logits).clone(), None
        if self.balance:
            logits[~is_source], ranks = self.balance(logits[~is_source])
        tags = task.best_tags(logits)
        tags[is_source] = batch.labels[is_source]
        groups = task.groups(tags)
        losses = task.losses(logits, tags)
        if settings.age != "learned" or not settings.meta_spl:
            self.pacing.start(losses[is_source], groups[is_source], share)
        if settings.split != "age":
            ages = self.pacing.ages(groups[is_source])
            losses[is_source] = ages * trade_places(losses[is_source] / ages, settings.split, self.generator)
        if ranks is not None:
            # A model may be unsure of a whole class on the target, so ranks within the class stand in for losses.
            losses[~is_source] = self.pacing.first_ages(groups[~is_source]) * ranks / share
        easy, stretch = split_at_age(losses / self.pacing.ages(groups), is_source, share)
        if settings.align_by_class:
            domain_weights = weigh_by_class(easy, is_source, groups, task.group_count)
        else:
            domain_weights = weigh_all(easy, is_source)
        labels = task.truths(tags).to(logits)
        if settings.temperature:
            labels[~is_source] = task.probabilities(logits[~is_source] / settings.temperature)
        summaries = batch.add_up(output.layers.sum(1)) / len(tags)
        return Split(is_source, labels, groups, losses / stretch, easy, domain_weights.to(logits), summaries, batch)

    def hard_batch(self, batch: Batch, split: Split) -> tuple[Batch, Tensor]:
        """The hard units in their rows, so that the last layer works on them alone, and the count of source units."""
        flags = iter(split.hard.tolist())
        rows = [row.with_units(list(islice(flags, len(row.labels)))) for row in batch.rows]
        return self.context.collate([row for row in rows if row.labels]), split.is_source.sum()

    def gradients(self, batch: Batch, *, with_pacing: bool, progress: float = 0.0) -> Gradients:
        objective, network, settings = self.objective, self.context.network, self.settings
        dropout = random_state(network.device)
        memory: Memory | None = {} if with_pacing and settings.tuning != "full" and not settings.dropout else None
        # The pass that replays this one's dropout has plain attention, which must draw the same masks.
        with plain_attention() if (with_pacing and settings.dropout) or settings.order == 2 else nullcontext():
            output = network(batch, memory)
        split = self.split(batch, output, progress)
        terms, weights = objective.terms(output, split), objective.weights(self.pacing, split)
        self.source_weights.add(batch, weights[: len(split.labels)] * split.is_source.sum())
        train = gradient(terms @ split.own(weights.detach()), trainable(objective), retain_graph=settings.order == 2)
        train, terms = batch.add_up_each(train), split.join(terms)
        if not split.hard.any():  # Only a source batch of one unit cannot be split.
            return Gradients(train, None, self._numbers(split, terms, weights, terms.new_zeros(())))
        test_loss, direction = objective.meta_test(train, *self.hard_batch(batch, split))
        test = direction
        if settings.order == 2:
            test = objective.through_inner_step(output, split, weights.detach(), direction)
        pacing = None
        if with_pacing:
            with replay(dropout, network.device):
                pacing = objective.pacing_gradient(self.pacing, split, weights, direction, self.path, memory)
        model = {name: value + settings.beta * test[name] for name, value in train.items()}  # Eq. 8, left
        return Gradients(model, pacing, self._numbers(split, terms, weights, test_loss))

    def step(self, rows: Drawn, step: int) -> Numbers:
        batch = self.context.collate(rows["source"] + rows["target"])
        with_pacing = self.settings.meta_spl and step % self.settings.meta_every == 0
        found = self.gradients(batch, with_pacing=with_pacing, progress=step / max(1, self.steps - 1))
        self.update(found.model, step)
        if found.pacing is not None:
            self.pacing_optimiser.apply(found.pacing)
        return found.numbers

    def _numbers(self, split: Split, terms: Tensor, weights: Tensor, test_loss: Tensor) -> Numbers:
        terms, weights, log_age = terms.detach(), weights.detach(), self.pacing.log_age.detach()
        units, source, easy = len(split.labels), split.is_source, split.easy
        numbers = {
            "loss": terms @ weights + self.settings.beta * test_loss,
            "meta_train_loss": terms @ weights,
            "meta_test_loss": test_loss,
            "source_loss": terms[:units][source].mean(),
            "domain_loss": terms[units:] @ weights[units:],
            "age": log_age.mean().exp(),
            "easy_share": easy[source].float().mean(),
            "target_easy_share": easy[~source].float().mean(),
        }
        series = {"layer_weight": weights[units:], "class_age": log_age.exp()}
        for name, side in {"easy": easy & source, "hard": split.hard, "target_easy": easy & ~source}.items():
            counts = torch.bincount(split.groups[side], minlength=self.context.task.group_count)
            series[f"{name}_mix"] = counts / counts.sum().clamp(min=1)
        return numbers | {f"{name}_{at}": value for name, values in series.items() for at, value in enumerate(values)}
