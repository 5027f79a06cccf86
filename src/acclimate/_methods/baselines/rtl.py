"""Reinforced Transfer Learning (Qu et al. 2019): a policy learns which source units to keep, by what the shots gain."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate._encoders.batch import unit_tags
from acclimate._encoders.layers import HIDDEN, feed_forward
from acclimate._errors import InputError
from acclimate._heads.tags import unit_losses
from acclimate._meta import gradient, trainable
from acclimate._methods.baselines.adversarial import mean_shares
from acclimate._methods.common.optimiser import Optimiser, rate_factor
from acclimate._methods.common.source_weights import SourceWeights
from acclimate._methods.method import MWR_PAPER, Method
from acclimate._methods.plain import ShotSettings, plan_source, shots_stage
from acclimate._methods.settings import setting
from acclimate._methods.stage import (
    FORWARD_COST,
    Context,
    Drawn,
    Numbers,
    Stage,
    Stateful,
    Stream,
    mean_loss_gradient,
)
from acclimate._runtime.rows import Row

_ENOUGH_FOR_A_SCORE = 100  # With fewer held-out rows one step seldom changes a prediction, so the loss is the reward.
_FEWEST_EPISODES = 10
_FIRST_ODDS = 1.5  # The policy starts by keeping most units.


@dataclass(frozen=True)
class RtlSettings(ShotSettings):
    shot_batch_size: int = setting(8, "shots trained on after each step on the source", least=1)
    reward_rows: int = setting(16, "shots held out for the reward, up to a quarter of them", least=1)
    episode_steps: int | None = setting(None, "auto: an epoch, or a tenth of the stage if that is less", least=1)
    discount: float = setting(0.8, "of later rewards", least=0, most=1)
    policy_rate: float = setting(1e-2, "learning rate of the actor and the critic", above=0)


def discounted(rewards: Tensor, discount: float) -> Tensor:
    """Returns [steps]: G_t = Σ_k discount^k r_(t+k)."""
    steps = torch.arange(len(rewards), device=rewards.device)
    return (discount ** (steps - steps.unsqueeze(1)).clamp(min=0).to(rewards)).triu() @ rewards


class Episode:
    """What the policy saw and did since it was last trained, with an entry for each step."""

    def __init__(self) -> None:
        self.steps: list[tuple[Tensor, ...]] = []  # States [units, state], kept [units], and the reward.

    def state_dict(self) -> dict[str, Tensor]:
        return {f"{step}.{at}": value for step, parts in enumerate(self.steps) for at, value in enumerate(parts)}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self.steps = [tuple(tensors[f"{step}.{at}"] for at in range(3)) for step in range(len(tensors) // 3)]


class Selector(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.actor = feed_forward([width, HIDDEN[0], 1])
        self.critic = feed_forward([width, HIDDEN[0], 1])
        nn.init.constant_(self.actor[-1].get_parameter("bias"), _FIRST_ODDS)

    def forward(self, episode: Episode, discount: float) -> Tensor:
        """The actor's and the critic's loss. Returns are standardised, since a step changes a loss by very little."""
        like = self.actor[0].get_parameter("weight")
        rewards = torch.stack([reward.to(like) for *_, reward in episode.steps])
        returns = discounted(rewards, discount)
        returns = (returns - returns.mean()) / returns.std(correction=0).clamp(min=1e-12)
        losses = []
        for (states, kept, _), found in zip(episode.steps, returns, strict=True):
            odds, values = (net(states.to(like)).squeeze(1) for net in (self.actor, self.critic))
            surprise = functional.binary_cross_entropy_with_logits(odds, kept.to(like), reduction="none")
            losses.append((surprise * (found - values.detach()) + (found - values).square()).mean())
        return torch.stack(losses).mean()


class RtlStage(Stage):
    """The network's head is the target's. The source has a copy of its own, which is not saved."""

    settings: RtlSettings
    source_weights: SourceWeights

    def setup(self, context: Context) -> None:
        self.context = context
        network, settings = context.network, self.settings
        self.source_head = copy.deepcopy(network.head)
        own = {f"source_head.{name}": value for name, value in trainable(self.source_head).items()}
        encoder = {name: value for name, value in trainable(network).items() if not name.startswith("head.")}
        self.optimiser = self.build_optimiser(encoder | own)
        self.target_optimiser = self.build_optimiser(trainable(network))
        self.selector = Selector(network.feature_count + 2 * context.task.tag_count + 2).to(network.last_layer.weight)
        self.selector_optimiser = Optimiser(trainable(self.selector), lambda name: settings.policy_rate)
        self.episode, self.source_weights = Episode(), SourceWeights(context.rows["source"], network.device)
        shots, held = context.sample("shots", len(context.rows["shots"])), self._held_count(context)
        self.held_out, self._trained_on = shots[:held], shots[held:]
        epoch = math.ceil(len(context.rows["source"]) / settings.batch_size)
        self.episode_steps = settings.episode_steps or max(2, min(epoch, self.steps // _FEWEST_EPISODES))

    def _held_count(self, context: Context) -> int:
        return min(self.settings.reward_rows, math.ceil(len(context.rows["shots"]) / 4))

    def rows(self, role: str) -> list[Row]:
        return self._trained_on if role == "shots" else super().rows(role)

    def work(self, context: Context) -> float:
        return super().work(context) + 2 * FORWARD_COST * self.steps * context.tokens(
            "shots", self._held_count(context)
        )

    def stateful(self) -> dict[str, Stateful]:
        names = ("source_head", "target_optimiser", "selector", "selector_optimiser", "episode")
        return super().stateful() | {name: getattr(self, name) for name in names}

    def held_out_score(self) -> Tensor:
        logits, tags = self.context.encoder.logits(self.held_out), unit_tags(self.held_out)
        if len(self.held_out) >= _ENOUGH_FOR_A_SCORE:
            return (logits.argmax(-1) == tags).to(logits).mean()
        return -functional.cross_entropy(logits, tags)

    @torch.no_grad()
    def states(self, features: Tensor, labels: Tensor) -> Tensor:
        """[units, state]: the features, scaled to length 1, with the loss and the probabilities under each head."""
        parts = [functional.normalize(features)]
        for logits in (self.source_head(features), self.context.network.head(features)):
            parts += [unit_losses(logits, labels).unsqueeze(1), logits.softmax(-1)]
        return torch.cat(parts, dim=1)

    def step(self, rows: Drawn, step: int) -> Numbers:
        network, before = self.context.network, self.held_out_score()
        batch = self.context.collate(rows["source"])
        features = torch.cat([network.features(chunk) for chunk in batch.chunks])
        states = self.states(features, batch.labels)
        kept = self.selector.actor(states).detach().squeeze(1).sigmoid().bernoulli()
        self.source_weights.add(batch, mean_shares(kept) * len(kept))
        loss = unit_losses(self.source_head(features), batch.labels) @ mean_shares(kept)
        self.update(gradient(loss, self.optimiser.parameters), step, ~kept.any())
        reward = self.held_out_score() - before
        self.episode.steps.append((states, kept, reward))
        if (step + 1) % self.episode_steps == 0:
            selector_loss = self.selector(self.episode, self.settings.discount)
            self.selector_optimiser.apply(gradient(selector_loss, trainable(self.selector)))
            self.episode.steps = []
        shot_loss, on_shots = mean_loss_gradient(network, self.context.collate(rows["shots"]))
        self.target_optimiser.apply(on_shots, rate_factor(step, self.steps, decay=self.decay))
        return {"loss": loss.detach(), "shot_loss": shot_loss, "reward": reward, "kept_share": kept.mean()}


def _recipe(settings: RtlSettings, context: Context) -> list[Stage]:
    if len(context.rows["shots"]) < 2:
        raise InputError("rtl needs at least two shots: one to train on and one to give the reward.")
    warmup, steps, source = plan_source(settings, context)
    streams = {"source": source, "shots": Stream(settings.shot_batch_size, balanced=True)}
    return [warmup, RtlStage("rtl", steps, streams, settings), shots_stage(settings, context)]


RTL = Method(
    summary="Reinforced Transfer Learning: a policy picks the source examples after which held-out shots score better.",
    needs=("source", "shots"),
    settings=RtlSettings,
    recipe=_recipe,
    paper={**MWR_PAPER, "warmup_steps": 0, "shot_batch_size": 64, "reward_rows": 100, "shot_epochs": 0},
    any_network=True,
)
