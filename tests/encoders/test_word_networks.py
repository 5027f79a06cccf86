"""The networks that read word vectors."""

import random
from dataclasses import replace

import pytest
import torch
import toys

import acclimate
from acclimate._encoders.baselines.recurrent import BiLstm, Lstm, summarise
from acclimate._encoders.batch import collate
from acclimate._meta import align, plain_attention, trainable
from acclimate._methods.common.alignment import loss_parts, pick_path
from acclimate._runtime.rows import Row, Tokens

MATCHERS = ("siamese-lstm", "match-pyramid")


def set_up(bert, name, **settings):
    task, method, architecture = ("match", "mwr", name) if name in MATCHERS else ("classify", name, None)
    return toys.set_up(bert, task, method, architecture=architecture, dtype=torch.float64, **settings)[0].context


def pairs(count, seed):
    """Model-written: a pair matches if its second text repeats the first one's cue words."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        cues, label = rng.sample(["great", "fine", "awful", "poor"], 4), ["same", "other"][index % 2]
        other = cues[:2] if label == "same" else cues[2:]
        one, two = (" ".join([*rng.choices(toys.FILLER["source"], k=index % 3), *end]) for end in (cues[:2], other))
        rows.append({"text": one, "text_pair": two, "label": label})
    return rows


def view_of(*lengths):
    rows = [Row((Tokens([5] * length),), 0, (0,)) for length in lengths]
    return collate(rows, 0, torch.device("cpu")).chunks[0].views[0]


@pytest.mark.parametrize(
    ("name", "pooling"),
    [*((name, "mean") for name in (*MATCHERS, "asp-mtl", "daea")), ("siamese-lstm", "first"), ("asp-mtl", "first")],
)
def test_a_score_depends_on_neither_batch_mates_nor_padding(bert, name, pooling):
    context = set_up(bert, name, pooling=pooling)
    network, rows = context.network.eval(), context.rows["source"][:6]
    # A file's tokenizer adds no separators, and gives an empty text one unknown word.
    for ids in ([context.encoder.tokenizer.mask_id], [9]):
        rows.append(replace(rows[0], views=(Tokens(ids), *rows[0].views[1:])))
        rows.append(replace(rows[0], views=(Tokens(ids),) * len(rows[0].views)))
    batch = collate(rows, 11, network.device, cheap_padding=True)  # A real word, so a zero vector hides no leak.
    (chunk,) = batch.chunks
    alone = torch.cat([network.logits(context.collate([row]).chunks[0]) for row in batch.rows])
    torch.testing.assert_close(network.logits(chunk), alone)
    assert len(alone.unique(dim=0)) > 6


def test_the_unrolled_lstm_is_the_fused_one():
    torch.manual_seed(0)
    lstm, vectors = Lstm(5, 4), torch.randn(3, 6, 5)
    with plain_attention():
        unrolled = lstm(vectors)
    assert "Stack" in unrolled.grad_fn.name()
    assert "Stack" not in lstm(vectors).grad_fn.name()
    torch.testing.assert_close(unrolled, lstm(vectors))


def test_a_bilstm_reads_back_from_the_last_real_token():
    torch.manual_seed(0)
    both, vectors, view = BiLstm(5, 4), torch.randn(2, 6, 5), view_of(3, 6)
    states = both(vectors, view)
    torch.testing.assert_close(states[0, :3, 2:], both.back(vectors[:1, :3].flip(1))[0].flip(0))
    assert torch.equal(summarise(states, view, "first"), states[[0, 1], [2, 5]])


@pytest.mark.parametrize("name", MATCHERS)
def test_alignment_takes_forward_mode_and_agrees_with_the_reference(bert, name):
    context = set_up(bert, name, dropout=False)
    network = context.network.float()  # The fused kernels are for this type.
    assert pick_path(context, "fast") == "forward"
    parts = loss_parts(network, context.collate(context.rows["source"][:8]))
    direction = {name: torch.randn_like(value) for name, value in trainable(network).items()}
    fast, slow = (align(network, parts, direction, path) for path in ("forward", "reference"))
    torch.testing.assert_close(fast.products, slow.products, rtol=1e-3, atol=1e-3)
    weights = torch.rand(8)
    torch.testing.assert_close(fast.gradient(weights), slow.gradient(weights), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("method", ["source-only", "shots-only", "fine-tune", "mwr"])
@pytest.mark.parametrize("name", MATCHERS)
def test_the_few_shot_methods_learn(bert, name, method):
    data = {role: pairs(96, role) for role in toys.data("match", method)}
    steps = {"warmup_steps": 30, "max_steps": 4, "shot_epochs": 1} if method in ("mwr", "fine-tune") else {"epochs": 6}
    settings = steps | {"learning_rate": 5e-3, "explain": False}
    model = acclimate.fit(
        **data, method=method, architecture=name, backbone=bert, settings=settings, device="cpu", progress=False
    )
    assert model.evaluate(pairs(60, "test"))["accuracy"] > 0.85


@pytest.mark.parametrize("name", MATCHERS)
def test_the_commands_work(bert, tmp_path, cli, name):
    source, target, shots = (toys.write_jsonl(tmp_path / f"{seed}.jsonl", pairs(40, seed)) for seed in range(3))
    first, common = tmp_path / "first", ("--device=cpu", "--set=max_steps=2")
    flags = ("--source", source, "--target", target, "--method=source-only", "--backbone", bert, "--budget=1")
    assert cli("fit", *flags, f"--architecture={name}", *common, "--out", first)[0] == 0
    assert len((first.with_suffix(".run") / "weights.csv").read_text().splitlines()) == 41
    assert "source-only" in (first.with_suffix(".run") / "report.html").read_text()
    model = acclimate.load(first, device="cpu")
    assert len(model.suggest(target, 4)) == 4
    assert model.predict([{"text": "great", "text_pair": ""}, {"text": "a", "text_pair": "b"}])[1]["label"]
    later = acclimate.fit(shots=shots, method="fine-tune", from_model=model, settings={"max_steps": 2}, device="cpu")
    assert later.report["stages"] == [{"name": "shots", "steps": 2}]
