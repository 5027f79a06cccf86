"""What makes each of the papers' baselines the method it is, mostly against a direct computation."""

import math
from dataclasses import replace

import pytest
import torch
import toys
from torch.nn import functional

import acclimate
from acclimate._encoders.batch import unit_tags
from acclimate._meta import gradient, trainable
from acclimate._methods.baselines import daa, rtl
from acclimate._methods.baselines.adversarial import join_domains
from acclimate._methods.stage import mean_loss_gradient
from acclimate._runtime.examples import Example
from acclimate._training.sampling import Sampler


def begun(bert, method, task="classify", **settings):
    loop, stages = toys.set_up(bert, task, method, dtype=torch.float64, dropout=False, warmup_steps=0, **settings)
    loop.begin(stages[0])
    rows = {role: stages[0].rows(role)[: 9 if role == "source" else 4] for role in stages[0].streams}
    return loop.context, stages[0], rows


def update_of(stage, rows, step=0):
    updates = []
    stage.update = lambda found, step: updates.append(found)
    stage.step(rows, step)
    return updates[0]


def of_network(vector, context):
    return {name: vector[name] for name in trainable(context.network)}


def each_loss(context, rows):
    return torch.cat([context.network.losses(context.collate([row]).chunks[0]) for row in rows])


@pytest.mark.parametrize("task", toys.TASKS)
@pytest.mark.parametrize("method", ["dann", "adc", "uniform"])
def test_the_heads_descend_the_domain_loss_and_the_encoder_climbs_it(bert, method, task):
    context, stage, rows = begun(bert, method, task, domain_weight=0.7)
    network, point, by_domain, by_task = context.network, stage.optimiser.parameters, [], []
    for role, drawn in rows.items():
        features, layers = network.features_and_layers(context.collate(drawn))
        logits = stage.heads.logits(layers if method == "uniform" else features[None])
        by_domain.append(functional.binary_cross_entropy_with_logits(logits, 0 * logits.detach() + (role != "source")))
        by_task += [each_loss(context, drawn).mean()] * (role != "target")
    domain, classes = (gradient(torch.stack(parts).mean(), point) for parts in (by_domain, by_task))
    assert domain["adapters.0.down.weight"].abs().max() > 1e-6
    expected = {name: classes[name] + (1 if "domain" in name else -0.7) * domain[name] for name in point}
    torch.testing.assert_close(update_of(stage, rows), expected)


@pytest.mark.parametrize(
    ("method", "settings"),
    [("uniform", {}), ("focal", {"gamma": 0}), ("class-balanced", {"overlap": 0}), ("spl", {"first_age": 99})],
)
def test_each_rule_has_plain_training_as_a_limit(bert, method, settings):
    context, stage, rows = begun(bert, method, "events", domain_weight=0, **settings)
    expected = mean_loss_gradient(context.network, context.collate(rows["source"]))[1]
    torch.testing.assert_close(of_network(update_of(stage, rows), context), expected)


def test_focal_descends_the_focal_loss(bert):
    context, stage, rows = begun(bert, "focal", domain_weight=0, gamma=1.5)
    chances = (-each_loss(context, rows["source"])).exp()
    expected = gradient(-((1 - chances) ** 1.5 * chances.log()).mean(), trainable(context.network))
    torch.testing.assert_close(of_network(update_of(stage, rows), context), expected)


def test_class_balanced_follows_the_effective_number_of_each_type(bert):
    context, stage, _ = begun(bert, "class-balanced", "events", overlap=0.99)
    batch = context.collate(context.rows["source"])
    weights, groups = stage.weigh(None, batch, 0), context.tagset.groups(batch.labels)
    effective = torch.tensor([sum(0.99**at for at in range(count)) for count in groups.bincount()]).double()
    assert weights.mean() == pytest.approx(1)
    torch.testing.assert_close(weights / weights[0], effective[groups[0]] / effective[groups], rtol=1e-5, atol=0)
    assert weights[groups == 2].min() > 1.2 * weights[groups == 0].max()


def test_spl_lets_harder_units_in_as_its_age_grows(bert):
    _, stage, _ = begun(bert, "spl", max_steps=3, first_age=1, last_age=9)
    losses = torch.tensor([0.9, 2.9, 3.1, 9.1])
    assert [stage.weigh(losses, None, step).tolist() for step in range(3)] == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]]


def test_domcls_prefers_the_source_rows_that_look_like_the_target_and_never_changes_its_mind(bert):
    loop, (stage,) = toys.set_up(bert, "classify", "domcls", warmup_steps=0, max_steps=3, penalty=1)
    source = loop.context.rows["source"]
    planted = [replace(row, labels=(0,)) for row in loop.context.rows["target"][:20]]
    source[:20] = planted
    loop.begin(stage)

    def weights(rows):
        return stage.weigh(torch.zeros(1), loop.context.collate(rows), 0)

    before = weights(source)
    assert before.mean() == pytest.approx(1)
    assert weights(planted).mean() > 1.5 * weights(source[20:]).mean()
    loop.train(stage, range(3))
    assert torch.equal(weights(source), before)


def test_daa_s_relaxed_loss_and_overlap_equal_their_formulas():
    torch.manual_seed(0)
    logits, is_source = torch.randn(5, 2), torch.tensor([True, False])
    for layer, (ours, theirs) in enumerate(daa.relaxed_domain_losses(logits, is_source)):
        chances = logits[layer].sigmoid() / (1 + 2 ** (3 - layer))
        assert [ours, theirs] == pytest.approx([-math.log(chances[0]), -math.log(1 - chances[1])], abs=1e-5)
    joint, private = torch.randn(2, 7, 4)
    first, second = (functional.normalize(part - part.mean(0)) for part in (joint, private))
    torch.testing.assert_close(daa.overlap(joint, private), torch.linalg.matrix_norm(first.T @ second) ** 2 / 49)


def test_daa_s_critic_comes_to_keep_the_two_thirds_nearest_the_target(bert):
    _, stage, _ = begun(bert, "daa")
    source, target = 0.1 * torch.randn(2, 9, 32, dtype=torch.float64)
    source[:3] += 1
    for _ in range(60):
        kept = stage.select(source, target)
    assert kept.tolist() == [False] * 3 + [True] * 6


def test_daa_s_private_stacks_learn_from_their_own_terms_and_are_not_saved(bert):
    def moved(**settings):
        _, stage, rows = begun(bert, "daa", mask_share=0.5, **settings)
        return {name.partition(".")[0] for name, value in update_of(stage, rows).items() if value.any()}

    always = {"adapters", "head", "domain_heads"}
    assert moved(difference_weight=0, word_weight=0) == always
    assert moved(difference_weight=0) == always | {"target", "word_head"}
    assert moved(word_weight=0) == always | {"source", "target"}
    assert trainable(begun(bert, "daa")[0].network).keys() == trainable(begun(bert, "uniform")[0].network).keys()


def test_daa_classifies_from_the_kept_units_alone(bert):
    context, stage, rows = begun(bert, "daa")
    stage.select = lambda source, target: torch.arange(9) < 6
    shortest = sorted(rows["source"], key=lambda row: row.length)[:6]
    torch.testing.assert_close(stage.losses(rows, 0)["source_loss"], each_loss(context, shortest).mean())


def test_the_masker_hides_whole_tokens_but_no_special_one_and_the_shared_path_cannot_see_them(bert):
    context, _, rows = begun(bert, "bert-masker")
    network, (chunk,) = context.network, context.collate(rows["source"]).chunks
    network.scorer[-1].bias.data.zero_()
    paths, view = network.paths(chunk), chunk.views[0]
    hidden = paths.masks > 0.5
    torch.testing.assert_close(paths.masks, hidden.double())
    assert 0 < hidden.sum() < (view.ids > 3).sum()
    assert (view.ids[hidden] > 3).all()
    blanked = view._replace(ids=view.ids.masked_fill(hidden, context.encoder.tokenizer.mask_id))
    torch.testing.assert_close(paths.shared, chunk.pool(network.tokens(blanked), view, "mean"))
    assert torch.autograd.grad(paths.shared.square().sum(), network.scorer[0].weight)[0].any()


def test_the_masker_learns_to_hide_the_words_that_tell_the_domain(bert, tmp_path):
    settings = {"warmup_steps": 0, "max_steps": 100, "learning_rate": 5e-3, "explain": False}
    data = toys.data("classify", "bert-masker")
    acclimate.fit(**data, method="bert-masker", backbone=bert, settings=settings, progress=False, out=tmp_path / "m")
    encoder = acclimate.load(tmp_path / "m", device="cpu")._contents.predictor.members[0].encoder
    own = set(toys.FILLER["source"]) ^ set(toys.FILLER["target"])
    rows = encoder.preprocessor.rows([Example(row["text"]) for rows in data.values() for row in rows])
    chunks = encoder.network.collate(rows).chunks
    ids = torch.cat([chunk.views[0].ids.flatten() for chunk in chunks])
    masks = torch.cat([encoder.network.paths(chunk).masks.flatten() for chunk in chunks])
    telling = torch.isin(ids, torch.tensor(encoder.tokenizer.pretrained.convert_tokens_to_ids(sorted(own))))
    assert masks[telling].mean() > masks[~telling & (ids > 3)].mean() + 0.2


def test_merge_is_source_only_on_the_joined_data(bert):
    data = toys.data("classify", "merge")
    options = {"backbone": bert, "settings": {"epochs": 1, "dev_share": 0, "explain": False}, "progress": False}
    merged = acclimate.fit(**data, method="merge", device="cpu", **options)
    joined = acclimate.fit(data["source"] + data["shots"], method="source-only", device="cpu", **options)
    expected = [row["score"] for row in joined.predict(data["shots"])]
    # Only the head's first bias differs: it comes from the source's class shares, and both sets are balanced.
    assert [row["score"] for row in merged.predict(data["shots"])] == pytest.approx(expected, abs=1e-5)


def test_adc_draws_the_classes_of_the_shots_evenly_and_tells_them_from_the_source(bert):
    context, stage, rows = begun(bert, "adc")
    assert unit_tags(Sampler(context.rows["shots"], stage.streams["shots"], 0).draw(3)).bincount().tolist() == [4, 4]
    batch, is_source = join_domains(context, rows)
    assert is_source.tolist() == [any(row is other for other in rows["source"]) for row in batch.rows]


def test_returns_are_discounted():
    assert rtl.discounted(torch.tensor([1.0, 2, 4]), 0.5).tolist() == [3, 4, 4]


def test_rtl_s_policy_learns_to_drop_what_lowers_the_reward():
    torch.manual_seed(0)
    selector, episode = rtl.Selector(2), rtl.Episode()
    optimiser, states = torch.optim.Adam(selector.parameters(), 1e-2), torch.eye(2).repeat(2, 1)
    for _ in range(40):
        draws = selector.actor(states).detach().squeeze(1).sigmoid().expand(8, -1).bernoulli()
        episode.steps = [(states, kept, kept @ torch.tensor([1.0, -1, 1, -1])) for kept in draws]
        optimiser.zero_grad()
        selector(episode, 0.0).backward()
        optimiser.step()
    good, bad = selector.actor(torch.eye(2)).sigmoid().flatten().tolist()
    assert (good > 0.9, bad < 0.1) == (True, True)


def test_rtl_trains_the_source_head_on_kept_units_and_is_rewarded_by_shots_it_never_trains_on(bert):
    context, stage, rows = begun(bert, "rtl", episode_steps=2)
    assert len(stage.held_out) == 12
    assert sorted(row.example for row in stage.held_out + stage.rows("shots")) == list(range(48))
    stage.selector.actor[-1].bias.data.zero_()
    stage.target_optimiser.apply = lambda *args: None
    target_head, policy = context.network.last_layer.weight.clone(), stage.selector.actor[0].weight.clone()
    losses, before = each_loss(context, context.collate(rows["source"]).rows), each_loss(context, stage.held_out).mean()
    numbers = stage.step(rows, 0)
    kept = stage.episode.steps[0][1].bool()
    assert 0 < kept.sum() < 9
    torch.testing.assert_close(numbers["loss"], losses[kept].mean())
    torch.testing.assert_close(numbers["reward"], before - each_loss(context, stage.held_out).mean())
    assert torch.equal(context.network.last_layer.weight, target_head)
    assert not torch.equal(stage.source_head[-1].weight, target_head)
    assert torch.equal(stage.selector.actor[0].weight, policy)
    stage.step(rows, 1)
    assert not torch.equal(stage.selector.actor[0].weight, policy)
