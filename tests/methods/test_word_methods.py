"""What makes ASP-MTL and DAEA those methods. test_methods.py has what all methods must do."""

from dataclasses import replace

import pytest
import torch
import toys
from torch.nn import functional

import acclimate
from acclimate._meta import gradient, trainable
from acclimate._methods.baselines.word_readers import domain_numbers


def begin(bert, method, *, sources=1, **settings):
    loop, (stage,) = toys.set_up(bert, "classify", method, dtype=torch.float64, dropout=False, **settings)
    network = loop.context.network
    network.shape = replace(network.shape, domains=sources + 1)
    loop.begin(stage)
    return stage, network, {role: loop.context.rows[role][:6] for role in ("source", "target")}


def flat_gradient(loss, module):
    return torch.cat([part.flatten() for part in gradient(loss, trainable(module), retain_graph=True).values()])


def one_by_one(stage, lstm, rows):
    return torch.cat([stage.network.read_with(lstm, stage.context.collate([row]).chunks[0].views[0]) for row in rows])


def test_the_adversary_descends_the_domain_loss_and_the_shared_lstm_ascends_it(bert):
    stage, network, rows = begin(bert, "asp-mtl")
    head, found = stage.helpers["domain_head"], stage.losses(rows, 0)["domain_loss"]
    logits = head(one_by_one(stage, network.lstm, rows["source"] + rows["target"]))
    plain = functional.cross_entropy(logits, torch.tensor([0] * 6 + [1] * 6))
    torch.testing.assert_close(flat_gradient(found, head), flat_gradient(plain, head))
    torch.testing.assert_close(flat_gradient(found, network.lstm), -flat_gradient(plain, network.lstm))
    assert flat_gradient(plain, network.lstm).norm() > 1e-3


def test_the_overlap_is_the_squared_frobenius_norm_and_each_term_has_its_weight(bert):
    stage, network, rows = begin(bert, "asp-mtl", domain_weight=0.2, orthogonality_weight=0.3)
    found = stage.losses(rows, 0)
    shared, private = (one_by_one(stage, lstm, rows["source"]) for lstm in (network.lstm, stage.helpers["private"][0]))
    product = sum(torch.outer(s / s.norm(), p / p.norm()) for s, p in zip(shared, private, strict=True))
    torch.testing.assert_close(found["overlap"], torch.linalg.matrix_norm(product) ** 2)
    penalties = 0.2 * found["domain_loss"] + 0.3 * found["overlap"]
    torch.testing.assert_close(found["loss"], found["source_loss"] + found["private_loss"] + penalties)


@pytest.mark.parametrize("present", [(0,), (1,), (0, 2)])
def test_each_source_trains_only_its_own_private_parts(bert, present):
    stage, _, rows = begin(bert, "asp-mtl", sources=3)
    rows["source"] = [replace(row, domain=present[at % len(present)]) for at, row in enumerate(rows["source"])]
    loss = stage.losses(rows, 0)["loss"]
    for parts in (stage.helpers["private"], stage.helpers["private_heads"]):
        assert tuple(at for at, part in enumerate(parts) if flat_gradient(loss, part).any()) == present


def test_each_domain_counts_the_same_however_many_rows_it_has():
    found = domain_numbers(torch.tensor([[9.0, 0, 0]] * 4), torch.tensor([0, 0, 0, 2]))
    assert (float(found["domain_accuracy"]), float(found["domain_loss"])) == pytest.approx((0.5, 4.5), abs=1e-3)


def test_daea_s_attention_is_queried_by_the_vector_that_tells_the_domain(bert):
    stage, network, rows = begin(bert, "daea")
    seen = {}
    for name, module in {"query": network.query, "told": stage.helpers["domain_head"]}.items():
        module.register_forward_pre_hook(lambda _, inputs, name=name: seen.update({name: inputs[0]}))
    stage.losses(rows, 0)
    assert torch.equal(seen["query"], seen["told"][:6])
    (view,) = stage.context.collate(rows["source"]).chunks[0].views
    words, domain = network.read_domain(view)
    assert not torch.allclose(network.attend(words, domain, view), network.attend(words, domain.flip(0), view))
    assert flat_gradient(network.attend(words, domain.detach(), view).sum(), network.domain_lstm).any()


def test_daea_learns_to_tell_several_sources_and_the_target_apart(bert):
    def rows(word, seed):
        return [row | {"text": f"{word} {row['text']}"} for row in toys.examples("classify", "source", 48, seed)]

    def accuracy(weight):
        settings = {"max_steps": 30, "learning_rate": 1e-2, "domain_weight": weight, "explain": False}
        data = {"source": [rows("hit", 0), rows("left", 1)], "target": rows("went", 2)}
        model = acclimate.fit(**data, method="daea", backbone=bert, settings=settings, device="cpu", progress=False)
        return model.history[-1]["domain_accuracy"]

    assert accuracy(1) > 0.9
    assert accuracy(0) < 0.6


@pytest.mark.parametrize("method", ["asp-mtl", "daea"])
def test_the_target_s_text_changes_the_network_s_gradient(bert, method):
    stage, network, rows = begin(bert, method)
    others = rows | {"target": stage.context.rows["target"][6:12]}
    assert not torch.allclose(*(flat_gradient(stage.losses(drawn, 0)["loss"], network) for drawn in (rows, others)))
