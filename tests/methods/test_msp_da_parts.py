from dataclasses import replace

import pytest
import torch
import toys

from acclimate._methods.common.reversal import DomainHeads, scale_gradient
from acclimate._methods.common.shares import match_shares
from acclimate._methods.msp_da.adversary import weigh_all, weigh_by_class
from acclimate._methods.msp_da.balance import Balance
from acclimate._methods.msp_da.pacing import Pacing, split_at_age

T, F = True, False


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


@pytest.mark.parametrize(("pull", "share"), [(0, 0.9), (0.5, 0.75), (1, 0.5)])
def test_the_pull_sets_the_shares_between_the_prediction_and_the_source(bert, monkeypatch, pull, share):
    loop, (_, stage) = toys.set_up(bert, "classify", "msp-da", prior_pull=pull, dev_share=0)
    logits = torch.tensor([[9.0, 0]] * 9 + [[0, 9]])
    monkeypatch.setattr("acclimate._methods.msp_da.stage.predict_logits", lambda *args: logits)
    stage.context = loop.context
    assert stage._build_balance().shares[0].item() == pytest.approx(share)
    stage.context = replace(loop.context, target_prior=(0.2, 0.8))
    assert stage._build_balance().shares[0].item() == pytest.approx(0.2)
