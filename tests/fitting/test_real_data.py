"""The real shifts, and a small pretrained model from the hub."""

import json

import torch

import acclimate
from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples
from acclimate._encoders.backbone import load_tokenizer
from acclimate._encoders.batch import collate
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._methods.stage import Stream
from acclimate._runtime.encoder import build_preprocessor
from acclimate._runtime.preprocessing import InputSpec
from acclimate._runtime.tasks import build_task
from acclimate._training.sampling import Sampler

BACKBONE = "google/bert_uncased_L-2_H-128_A-2"


def test_little_of_any_shift_s_batches_is_padding(shifts):
    sources = sorted(shifts.glob("*/source.jsonl"))
    assert len(sources) >= 6
    tokenizer = TransformersTokenizer(load_tokenizer(BACKBONE))
    for path in sources:
        examples = read_examples(path, ReadOptions())
        task = build_task("match" if examples[0].text_pair else "classify", [])
        sampler = Sampler(
            build_preprocessor(task, tokenizer, InputSpec(max_length=128)).rows(examples), Stream(16), seed=0
        )
        batches = [collate(sampler.draw(step), tokenizer.pad_id, torch.device("cpu")) for step in range(30)]
        masks = torch.cat([chunk.views[0].mask.flatten() for batch in batches for chunk in batch.chunks])
        assert masks.float().mean() > 0.75, path


def test_msp_da_keeps_finding_triggers_and_its_folder_pins_the_backbone(shifts, tmp_path):
    shift = shifts / "litbank-to-timebank"
    settings = {"epochs": 1.5, "learning_rate": 3e-3}
    data = {"source": shift / "source.jsonl", "target": shift / "target.jsonl"}
    model = acclimate.fit(**data, method="msp-da", backbone=BACKBONE, settings=settings, out=tmp_path / "m")
    scores = model.evaluate(shift / "dev.jsonl")
    assert scores["f1"] > 0.3
    (member,) = json.loads((tmp_path / "m" / "acclimate.json").read_text())["members"]
    assert (len(member["revision"]), member["holds_encoder"]) == (40, False)
    assert acclimate.load(tmp_path / "m").evaluate(shift / "dev.jsonl") == scores
