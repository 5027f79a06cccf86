"""An epoch of `source-only` against transformers' Trainer, and the share of the processor that it puts to use."""

import copy
import tempfile
from collections.abc import Iterator
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, DataCollatorWithPadding, PrinterCallback, Trainer, TrainingArguments

from acclimate._meta import trainable
from acclimate._methods.plain import PlainStage
from acclimate._methods.stage import Context
from acclimate._training.loop import Loop
from speed.timing import compare, matmul_rate, require_same, take_turns
from speed.workload import Workload


class Classifier(nn.Module):
    """What a hand-written script would train: the library's encoder, with copies of the same adapters and head."""

    def __init__(self, backbone: str, network: nn.Module) -> None:
        super().__init__()
        still = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}  # As Acclimate's default has it.
        self.encoder = AutoModel.from_pretrained(backbone, add_pooling_layer=False, **still)
        self.encoder.requires_grad_(not network.adapters)
        self.adapters, self.head = copy.deepcopy(network.adapters), copy.deepcopy(network.head)
        for block, adapter in zip(self.encoder.encoder.layer, self.adapters, strict=False):
            block.register_forward_hook(lambda _, inputs, output, adapter=adapter: adapter(output)[0])

    def forward(self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> dict[str, Tensor]:
        states, mask = self.encoder(input_ids, attention_mask)[0], attention_mask.unsqueeze(-1)
        logits = self.head((states * mask).sum(1) / mask.sum(1))
        return {"loss": functional.cross_entropy(logits, labels), "logits": logits}


def _trainer(model: Classifier, context: Context, folder: str, **options: object) -> Trainer:
    rows = [{"input_ids": row.views[0].ids, "labels": row.labels[0]} for row in context.rows["source"]]
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "dataloader_pin_memory": False}
    on_cpu = context.network.device.type == "cpu"
    arguments = TrainingArguments(folder, num_train_epochs=1, use_cpu=on_cpu, **quiet, **options)
    trainer = Trainer(model, arguments, DataCollatorWithPadding(context.encoder.tokenizer.pretrained), rows)
    trainer.remove_callback(PrinterCallback)
    return trainer


def useful_flops(context: Context, *, training: bool) -> float:
    """Of the matrix products over the source's real tokens, with no gradient that nothing needs."""
    network, config = context.network, context.network.encoder.config
    lengths = torch.tensor([row.length for row in context.rows["source"]]).double()
    width, layers = config.hidden_size, config.num_hidden_layers
    linear = 2 * lengths.sum() * (4 * width**2 + 2 * width * config.intermediate_size)
    attention = 4 * width * lengths.square().sum()
    adapters = 4 * lengths.sum() * width * network.shape.adapter_size * len(network.adapters)
    forward = layers * (linear + attention) + adapters
    if not training:
        return float(forward)
    # With adapters no gradient goes below the first, and none to the frozen weights.
    return float(forward + (layers - 1) * (linear + 2 * attention) + 2 * adapters if network.adapters else 3 * forward)


def epoch_rows(workload: Workload, tuning: str, rows: int) -> Iterator[str]:
    """Neither side's time includes loading, tokenising, scoring or saving."""
    context, settings = workload.set_up("classify", "source-only", rows, tuning=tuning)
    network, model = context.network, Classifier(workload.backbone, context.network).to(workload.device)
    if len({sum(value.numel() for value in trainable(side).values()) for side in (network, model)}) > 1:
        raise SystemExit("The two sides train different parameters.")
    loop = Loop(context, seed=0, branch_name="timed")  # A branch is not scored at its end.

    def ours(_: int) -> None:
        stage = PlainStage("source", "source", rows // settings.batch_size, settings)
        loop.begin(stage)
        loop.train(stage, range(stage.steps))

    with tempfile.TemporaryDirectory() as folder:
        best = {"per_device_train_batch_size": settings.batch_size, "train_sampling_strategy": "group_by_length"}
        options = {"Trainer, defaults": {}, "Trainer, grouped by length": best}
        trainer = _trainer(model, context, folder)
        padded = trainer.data_collator(trainer.train_dataset[:8]).to(workload.device)
        logits = context.encoder.logits(context.rows["source"][:8])
        require_same("Trainer", logits, model(**padded)["logits"].detach().cpu())
        peers = {
            name: lambda _, own=own: _trainer(model, context, folder, **own).train() for name, own in options.items()
        }
        seconds = take_turns({"ours": ours, **peers}, workload.rounds, workload.device)
    share = useful_flops(context, training=True) / median(seconds["ours"]) / matmul_rate(workload.device)
    note = f"{share:.0%} of the matmul rate"
    yield from (compare(f"source-only epoch, {tuning}", name, seconds["ours"], seconds[name], note) for name in peers)
