"""One MSP-DA step: split at the age, meta-train on the easy side, meta-test on the hard side, update."""

from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate._encoders.batch import Batch, to_device, unit_tags
from acclimate._encoders.transformer import Memory, Output
from acclimate._heads.tags import is_labelled, unit_losses
from acclimate._meta import Vector, gradient, plain_attention, random_state, replay, trainable
from acclimate._methods.common.alignment import pick_path
from acclimate._methods.common.masking import mask_rows
from acclimate._methods.common.optimiser import Optimiser
from acclimate._methods.common.shares import hold_shares
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.msp_da.adversary import weigh_all, weigh_by_class
from acclimate._methods.msp_da.balance import Balance, build_balance
from acclimate._methods.msp_da.objective import Objective, Split
from acclimate._methods.msp_da.pacing import Pacing, split_at_age, trade_places
from acclimate._methods.msp_da.settings import MspDaSettings
from acclimate._methods.stage import Context, Drawn, Numbers, Stage, Stateful

_HELD_ROWS = 256
_META_EPS = 1e-16  # Meta-gradients carry a factor α, and would drown in Adam's usual 1e-8.


class Gradients(NamedTuple):
    model: Vector
    pacing: Vector | None
    numbers: Numbers


class MspDaStage(Stage):
    settings: MspDaSettings
    source_weights: SourceWeights
    cost = 1.7

    @property
    def holds_shares(self) -> bool:
        return self.settings.balance_labels and self.settings.prior_pull is None

    def setup(self, context: Context) -> None:
        self.context = context
        network, task, settings = context.transformer, context.task, self.settings.for_data(context)
        self.objective = Objective(network, settings, frozen=context.frozen)
        self.pacing = Pacing(
            task.group_count, self.objective.layer_width, by_class=settings.age_by_class, layers=settings.meta_layers
        )
        source = context.sample("source")
        tags = unit_tags(source)
        logits = context.encoder.logits(source)
        losses = unit_losses(logits, tags)
        self.pacing.start(losses, context.tagset.groups(tags), settings.age_quantile)
        self.balance: Balance | None = None
        if settings.balance_labels and task.exclusive:
            self._sample = context.sample("target", _HELD_ROWS) if self.holds_shares else context.sample("target")
            self.balance = build_balance(context, self._sample, settings.prior_pull)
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

    def stateful(self) -> dict[str, Stateful]:
        return {
            **super().stateful(),
            "domain": self.objective.domain,
            "pacing": self.pacing,
            "pacing_optimiser": self.pacing_optimiser,
            **({"balance": self.balance} if self.balance else {}),
        }

    @torch.no_grad()
    def split(self, batch: Batch, output: Output, progress: float = 0.0, clean: Tensor | None = None) -> Split:
        """Pseudo-label the target (section 3.3), by its `clean` logits if any, and cut both domains at the age."""
        settings, tagset, share = self.settings, self.context.tagset, self.settings.age_share(progress)
        is_source = is_labelled(batch.labels)
        logits, ranks = batch.gather(output.logits).clone(), None
        if clean is not None:
            logits[~is_source] = clean
        if self.balance:
            logits[~is_source], ranks = self.balance(logits[~is_source])
        tags = tagset.best_tags(logits)
        tags[is_source] = batch.labels[is_source]
        groups = tagset.groups(tags)
        losses = unit_losses(logits, tags)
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
            domain_weights = weigh_by_class(easy, is_source, groups, tagset.task.group_count)
        else:
            domain_weights = weigh_all(easy, is_source)
        labels = tagset.truths(tags).to(logits)
        if settings.temperature:
            labels[~is_source] = tagset.probabilities(logits[~is_source] / settings.temperature)
        summaries = batch.add_up(output.layers.sum(1)) / len(tags)
        adversary = settings.reversal(progress), domain_weights.to(logits)
        return Split(is_source, labels, groups, losses / stretch, easy, *adversary, summaries, batch)

    def hard_batch(self, batch: Batch, split: Split) -> tuple[Batch, Tensor]:
        """The hard units in their rows, so that the last layer works on them alone, and the count of source units."""
        flags = iter(split.hard.tolist())
        rows = [row.with_units(list(islice(flags, len(row.labels)))) for row in batch.rows]
        return self.context.collate([row for row in rows if row.labels]), split.is_source.sum()

    def _first_pass(
        self, batch: Batch, progress: float, clean: Tensor | None, memory: Memory | None = None
    ) -> tuple[Tensor, Output, Split, Tensor, Tensor]:
        """The features, the output, the split, this process's loss terms, and the weights of all."""
        features, output = self.objective.encode(batch, memory)
        split = self.split(batch, output, progress, clean)
        weights = self.objective.weights(self.pacing, split)
        self.source_weights.add(batch, weights[: len(split.labels)] * split.is_source.sum())
        return features, output, split, self.objective.terms(output, split), weights

    def gradients(
        self, batch: Batch, *, with_pacing: bool, progress: float = 1.0, clean: Tensor | None = None
    ) -> Gradients:
        objective, network, settings = self.objective, self.context.network, self.settings
        dropout = random_state(network.device)
        memory: Memory | None = {} if with_pacing and settings.tuning != "full" and not settings.dropout else None
        # The pass that replays this one's dropout has plain attention, which must draw the same masks.
        with plain_attention() if (with_pacing and settings.dropout) or settings.order == 2 else nullcontext():
            _, output, split, terms, weights = self._first_pass(batch, progress, clean, memory)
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

    def head_gradients(self, batch: Batch, *, progress: float = 1.0, clean: Tensor | None = None) -> Gradients:
        """As `gradients`, with an inner step of the head alone. One backward pass then serves both losses."""
        objective, settings = self.objective, self.settings
        features, _, split, terms, weights = self._first_pass(batch, progress, clean)
        train_loss = terms @ split.own(weights.detach())
        test_loss, products = objective.head_meta_test(features, split, train_loss)
        model = batch.add_up_each(gradient(train_loss + settings.beta * test_loss, trainable(objective)))
        pacing = None
        if settings.meta_spl:
            pacing = gradient(-settings.inner_rate * (products @ weights[: len(products)]), trainable(self.pacing))
        numbers = self._numbers(split, split.join(terms), weights, batch.add_up(test_loss.detach()))
        return Gradients(model, pacing, numbers)

    def draw_batch(self, rows: Drawn) -> tuple[Batch, Tensor | None]:
        """The step's batch with some tokens hidden, and the logits [units, tags] of its target rows with none."""
        context, source, target = self.context, rows["source"], rows["target"]
        if not (share := self.objective.settings.mask_share):
            return context.collate(source + target), None
        batch = context.collate(mask_rows(source + target, context.encoder.tokenizer, share, self.generator))
        ordered = [target[at - len(source)] for at in batch.order if at >= len(source)]
        return batch, to_device(context.encoder.logits(ordered), context.network.device)

    def step(self, rows: Drawn, step: int) -> Numbers:
        settings, progress = self.settings, step / max(1, self.steps - 1)
        batch, clean = self.draw_batch(rows)
        whole = step % settings.meta_every == 0 and not self.objective.frozen
        if whole or not settings.head_steps or settings.order == 2:
            with_pacing = settings.meta_spl and (whole or self.objective.frozen)
            found = self.gradients(batch, with_pacing=with_pacing, progress=progress, clean=clean)
        else:
            found = self.head_gradients(batch, progress=progress, clean=clean)
        self.update(found.model, step)
        if found.pacing is not None:
            self.pacing_optimiser.apply(found.pacing)
        if step == self.steps - 1 and self.balance and self.holds_shares and not self.context.target_prior:
            hold_shares(self.context, self._sample, self.balance.shares)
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
