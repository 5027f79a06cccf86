from dataclasses import replace

import pytest
import torch
import toys

from acclimate._encoders.encoder import NetworkEncoder
from acclimate._heads.shares import match_shares
from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.common.shares import hold_shares
from acclimate._methods.msp_da.adversary import weigh_all, weigh_by_class
from acclimate._methods.msp_da.balance import Balance, build_balance
from acclimate._methods.msp_da.pacing import Pacing, normalise, split_at_age
from acclimate._methods.stage import Context
from acclimate._runtime.tasks import build_task

T, F = True, False
CLASSES, SPANS = build_task("classify", ["a", "b"]), build_task("events", ["a", "b"])


def test_f_v_is_zero_from_the_age_up_and_below_one_before():
    weights = Pacing(1, 4, by_class=False).unit_weights(torch.tensor([0, 0.5, 1, 7]), torch.zeros(4, dtype=int))
    assert all(0 < weight < 1 for weight in weights[:2])
    assert weights[2:].tolist() == [0, 0]


def test_one_age_starves_a_rare_hard_class_and_an_age_for_each_does_not():
    losses = torch.cat([torch.linspace(0.001, 0.01, 90), torch.linspace(0.5, 1, 10)])
    groups = (torch.arange(100) >= 90).long()
    for by_class, easy_rare in ((False, 0), (True, 7)):
        pacing = Pacing(2, 4, by_class=by_class)
        pacing.start(losses, groups, 0.7)
        assert (losses < pacing.ages(groups))[90:].sum() == easy_rare


@pytest.mark.parametrize("scale", [0.01, 100])
def test_an_empty_side_is_filled_by_rank(scale):
    ratios = scale * torch.tensor([4.0, 1, 3, 2, 2.5, 9])
    easy, stretch = split_at_age(ratios, torch.tensor([T, T, T, T, F, F]), 0.5)
    assert easy.tolist() == [F, T, F, T, T, F]
    assert easy.tolist() == (ratios / stretch < 1).tolist()


def test_equal_losses_still_split():
    assert split_at_age(torch.ones(4), torch.ones(4, dtype=bool), 0.5)[0].sum() == 2


def test_reversal_keeps_values_and_scales_gradients():
    values = torch.tensor([1.0, -2.0], requires_grad=True)
    reversed_values = scale_gradient(values, -0.5)
    assert reversed_values.tolist() == values.tolist()
    assert torch.autograd.grad(reversed_values.sum(), values)[0].tolist() == [-0.5, -0.5]


def test_domain_loss_is_binary_cross_entropy_over_easy_source_and_all_target():
    heads, states, is_source = DomainHeads(2, 3), torch.randn(2, 4, 3), torch.tensor([T, T, F, F])
    found = heads(states, is_source, weigh_all(torch.tensor([T, F, F, T]), is_source))
    for layer, head in enumerate(heads.heads):
        logits = head(states[layer, [0, 2, 3]]).squeeze(-1)
        torch.testing.assert_close(found[layer], torch.nn.BCEWithLogitsLoss()(logits, torch.tensor([0.0, 1, 1])))


def test_weights_by_class_hide_the_domain_from_the_class():
    groups = torch.tensor([0, 0, 0, 1, 2, 0, 1, 1, 1])
    is_source = torch.arange(9) < 5
    weights = weigh_by_class(torch.arange(9) != 8, is_source, groups, 3)
    for side in (is_source, ~is_source):
        assert torch.bincount(groups[side], weights[side], 3).tolist() == pytest.approx([0.25, 0.25, 0])
    assert weights[8] == 0


def test_offsets_make_each_class_win_its_share():
    torch.manual_seed(0)
    logits = torch.randn(200, 3) + torch.tensor([1.5, 0, 0])
    membership, shares = torch.tensor([[1.0, 0], [0, 1], [0, 1]]), torch.tensor([0.3, 0.7])
    winners = (logits + match_shares(logits, membership, shares)).argmax(-1)
    torch.testing.assert_close(membership[winners].mean(0), shares, atol=0.02, rtol=0)


def test_a_class_the_model_is_unsure_of_ranks_as_high_as_one_it_is_sure_of():
    margins = torch.tensor([9.0, 8, 7, 6, -0.9, -0.8, -0.7, -0.6])
    logits = torch.stack([margins, torch.zeros(8)], dim=1)
    shifted, ranks = Balance(torch.eye(2), torch.ones(2), logits)(logits)
    assert shifted.argmax(-1).tolist() == [0] * 4 + [1] * 4
    assert ranks[:4].tolist() == ranks[4:].tolist() == [0.5 / 8, 2.5 / 8, 4.5 / 8, 6.5 / 8]


def test_weights_have_a_mean_of_one_over_the_easy_units_of_each_domain():
    weights, easy = torch.tensor([0.1, 0.3, 0, 0.5, 0]), torch.tensor([T, T, F, T, F])
    assert normalise(weights, easy, torch.arange(5) < 3).tolist() == pytest.approx([0.5, 1.5, 0, 1, 0])
    assert normalise(weights * 0, easy & F, torch.arange(5) < 3).tolist() == [0] * 5


@pytest.mark.parametrize(
    ("pull", "predicted", "share"),
    [(0, 18, 0.9), (0.5, 18, 0.75), (1, 18, 0.5), (None, 11, 0.55), (None, 17, 0.85)],
)
def test_the_shares_lie_between_the_prediction_and_the_source(bert, monkeypatch, pull, predicted, share):
    context = toys.set_up(bert, "classify", "msp-da", dev_share=0)[0].context
    logits = torch.tensor([[9.0, 0]] * predicted + [[0, 9]] * (20 - predicted))
    monkeypatch.setattr(NetworkEncoder, "logits", lambda *args: logits)
    target = context.rows["target"][:20]
    assert build_balance(context, target, pull).shares[0].item() == pytest.approx(share)
    shown = replace(context, likely_shares=(0.3, 0.7))
    assert build_balance(shown, target, pull).shares[0].item() == pytest.approx(0.3 if pull is None else share)
    told = replace(shown, target_prior=(0.2, 0.8))
    assert build_balance(told, target, pull).shares[0].item() == pytest.approx(0.2)


def test_the_trained_model_is_held_to_the_shares_of_its_pseudo_labels(bert):
    context = toys.set_up(bert, "classify", "msp-da")[0].context
    target = context.rows["target"]
    context.network.set_head(context.encoder.head.scaled(20))
    context.network.shift(-context.encoder.logits(target).mean(0))
    logits = context.encoder.logits(target)
    assert (logits.argmax(-1) == 0).float().mean().item() < 0.7
    hold_shares(context, target, torch.tensor([0.8, 0.2]))
    won = context.encoder.logits(target).argmax(-1) == 0
    assert won.float().mean().item() == pytest.approx(0.8, abs=0.04)


def test_pseudo_labels_come_from_the_text_with_nothing_hidden(bert):
    loop, (*_, stage) = toys.set_up(bert, "classify", "msp-da", mask_share=0.5)
    loop.begin(stage)
    context = loop.context
    rows = {"source": context.rows["source"][:6], "target": context.rows["target"][:8]}
    batch, clean = stage.draw_batch(rows)
    assert any(context.encoder.tokenizer.mask_id in row.views[0].ids for row in batch.rows)
    by_example = {row.example: context.encoder.logits([row])[0] for row in rows["target"]}
    expected = [by_example[row.example] for row in batch.rows if row.labels[0] < 0]
    torch.testing.assert_close(clean, torch.stack(expected))


@pytest.mark.parametrize(("method", "task"), [("msp-da", "classify"), ("msp-da", "events"), ("mwr", "match")])
def test_on_frozen_states_no_row_is_encoded_twice_and_the_head_learns_the_same(bert, monkeypatch, method, task):
    def train(kept):
        loop, (_, stage, *_) = toys.set_up(bert, task, method, tuning="frozen", max_steps=20, dropout=False)
        network, encoded = loop.context.network, []
        if not kept:
            monkeypatch.setattr(Context, "collate", lambda self, rows: self.network.collate(rows))
        features = network.features
        network.features = lambda chunk: encoded.append(len(chunk.labels)) or features(chunk)
        before = network.last_layer.weight.detach().clone()
        loop.begin(stage)
        encoded.clear()
        loop.train(stage, range(19))
        assert not torch.allclose(network.last_layer.weight, before)
        units = sum(len(row.labels) for rows in loop.context.rows.values() for row in rows)
        return sum(encoded) / units, network.last_layer.weight

    (passes, weight), (plain_passes, expected) = train(kept=True), train(kept=False)
    assert passes <= 1 < plain_passes
    torch.testing.assert_close(weight, expected, atol=1e-4, rtol=1e-3)
