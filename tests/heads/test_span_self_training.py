import numpy as np
import pytest
import torch

from acclimate._heads.labels import Labels
from acclimate._heads.logistic import logits_of
from acclimate._heads.probe import Probe
from acclimate._heads.source import source_head
from acclimate._heads.span_self_training import match_false_positives, self_train_spans
from acclimate._heads.tagsets import tagset_for
from acclimate._runtime.tasks import build_task

WORDS = 1500


def words(seed, *, shifted):
    """Feature 0 marks spans. In the shifted domain it is weaker, and feature 1, unused in the source, marks them."""
    random = np.random.default_rng(seed)
    tags = (random.random(WORDS) < 0.2).astype(np.int64)
    states = np.outer(tags, [1.0, 4.0] if shifted else [3.0, 0.0]) + random.normal(0, 0.8, (WORDS, 2))
    return torch.tensor(states).float(), torch.tensor(tags)


def adapt(target):
    """The source's head, the self-trained one, and the growth."""
    source, tags = words(0, shifted=False)
    tags = {"source": tags, "target": torch.full((len(target),), -1)}
    labels = Labels(tagset_for(build_task("events", ["a"])), tags, {role: torch.ones(len(tags[role])) for role in tags})
    probe = Probe.build(labels, {"source": source, "target": target}, [(2, 1.0)]).cross_validated()
    return source_head(probe), *self_train_spans(probe, np.full(len(target) // 10, 10), 0.0)


def test_spans_that_the_shift_hid_are_found():
    *heads, growth = adapt(words(1, shifted=True)[0])
    states, tags = words(2, shifted=True)
    before, after = ((logits_of(head, states).argmax(-1) != tags).sum() for head in heads)
    assert growth > 1.4
    assert after < 0.75 * before


def test_without_a_shift_the_spans_do_not_grow():
    assert adapt(words(1, shifted=False)[0])[2] == pytest.approx(1, abs=0.05)


def test_a_target_with_few_spans_is_not_tried():
    before, after, growth = adapt(words(1, shifted=True)[0][:50])
    assert growth is None
    assert after.weight == pytest.approx(before.weight)


def test_the_matched_logits_have_as_many_false_positives():
    torch.manual_seed(0)
    reference, logits = 2 * torch.randn(500, 5) + torch.tensor([4, 0, 0, 0, 0]), 2 * torch.randn(500, 5)

    def count(own):
        return int((own.softmax(-1)[:, 0] < 0.5).sum())

    assert count(logits) > 2 * count(reference) > 40
    assert count(logits + match_false_positives(logits, reference)) == pytest.approx(count(reference), abs=1)


@pytest.mark.parametrize("count", [1, 5, 50])
def test_logits_that_are_only_bolder_are_moved_back_even_with_no_false_positives(count):
    torch.manual_seed(0)
    reference, bolder = torch.randn(count, 3) + torch.tensor([30, 0, 0]), torch.tensor([9.0, 0, 0])
    assert match_false_positives(reference - bolder, reference) == pytest.approx(bolder, abs=1e-4)
