"""Tiny encoders with what their makers add: sentence-transformers files, a classifier, a SentencePiece vocabulary."""

import json
import shutil
import string

import torch
import toys
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import acclimate
from acclimate._encoders.tokenizer import TransformersTokenizer
from acclimate._fitting.recipe import Recipe
from acclimate._runtime.encoder import build_preprocessor
from acclimate._runtime.predictor import Predictor
from acclimate._runtime.preprocessing import InputSpec
from acclimate._runtime.tasks import build_task
from acclimate._storage.model_folder import Contents

_ACTIVATIONS = ("torch.nn.modules.activation.Tanh", "torch.nn.modules.linear.Identity")
_LIMIT = {"model_max_length": 200}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def sentence_encoder(backbone, folder, pooling=None, widths=(), prompt=None, last="Normalize"):
    """The first Dense layer has a bias and tanh, and the second neither."""
    shutil.copytree(backbone, folder)
    kinds = ["Transformer", "Pooling", *["Dense"] * len(widths), last]
    modules = [
        {"idx": at, "path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", pooling or {"pooling_mode_mean_tokens": True})
    torch.manual_seed(1)
    for at, (inputs, outputs) in enumerate(zip((32, *widths), widths, strict=False)):
        own = folder / f"{at + 2}_Dense"
        sizes = {"in_features": inputs, "out_features": outputs, "bias": not at}
        write_json(own / "config.json", sizes | {"activation_function": _ACTIVATIONS[at]})
        save_file(
            torch.nn.ModuleDict({"linear": torch.nn.Linear(*sizes.values())}).state_dict(), own / "model.safetensors"
        )
    if prompt:
        prompts = {"prompts": {"other": "log ", "usual": prompt}, "default_prompt_name": "usual"}
        write_json(folder / "config_sentence_transformers.json", prompts)
    return folder


def cross_encoder(backbone, folder, outputs=3):
    shutil.copytree(backbone, folder)
    config = transformers.AutoConfig.from_pretrained(backbone, num_labels=outputs, initializer_range=0.3)
    torch.manual_seed(1)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return folder


def own_model(backbone, folder, names, kind="Sequence", **options):
    """With random weights, large enough that its predictions vary."""
    shutil.copytree(backbone, folder)
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
    config = transformers.AutoConfig.from_pretrained(
        backbone, initializer_range=0.3, max_position_embeddings=202, **labels, **options
    )
    torch.manual_seed(1)
    model = getattr(transformers, f"AutoModelFor{kind}Classification").from_config(config)
    with torch.no_grad():
        for value in model.parameters():  # Biases and norms start as 0 and 1, which would hide a mistake.
            value += 0.1 * torch.randn_like(value)
    model.save_pretrained(folder)
    write_json(folder / "tokenizer_config.json", _read_json(folder / "tokenizer_config.json") | _LIMIT)
    return folder


def _read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def unigram_tokenizer():
    """As XLM-RoBERTa's: its pieces include Chinese words, a bare marker and the special tokens."""
    special = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
    words = [f"▁{word}" for word in (*toys.FILLER["source"], "hit", "left")]
    pieces = ["▁", *words, "军队", "袭击", "城市", "中文", "了", *string.ascii_lowercase, *"SEP.,[]"]
    core = Tokenizer(
        models.Unigram([(token, 0.0) for token in special.values()] + [(piece, -3.0) for piece in pieces], 3)
    )
    core.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("\u200b", "")])
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    core.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 0), ("[SEP]", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special)


def unigram_encoder(backbone, folder):
    shutil.copytree(backbone, folder)
    unigram_tokenizer().save_pretrained(folder)
    return folder


def preprocessor(task, tokenizer, max_length, **options):
    """On a transformers tokenizer. `options` are the other fields of `InputSpec`."""
    spec = InputSpec(max_length=max_length, **options)
    return build_preprocessor(build_task(task, []), TransformersTokenizer(tokenizer), spec)


def logits(member, examples):
    return torch.from_numpy(member.encoder.encode(examples, member.head).values)


def member(backbone, task, method="source-only", **options):
    """Built as `fit` would, and not trained. `options` are those of `plan_job`."""
    return Recipe(toys.problem(backbone, task, method, **options)).learners[0].member()


def predictor_of(member, task="classify"):
    """Of one member with the toy data's labels."""
    return Predictor(build_task(task, sorted(toys.TRIGGERS if task == "events" else toys.CUES)), [member])


def model_of(member, task="classify"):
    """A model of one member that was only built."""
    predictor = predictor_of(member, task)
    description = {"task": task, "labels": predictor.task.labels, "method": "source-only", "seed": 0}
    return acclimate.Model(Contents(description | {"settings": {}, "inputs": {}}, predictor, [], {}))
