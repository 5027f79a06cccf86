"""Tiny random encoders, and model-written data that they can learn."""

import json
import random
import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from acclimate._data.inputs import options_by_role, read_inputs
from acclimate._fitting.problem import Problem
from acclimate._fitting.recipe import Recipe
from acclimate._fitting.validation import plan_job
from acclimate._methods import get_method
from acclimate._training.loop import Loop

FIXTURES = Path(__file__).parent.parent / "fixtures"
FAMILIES = ("bert", "distilbert", "roberta", "modernbert")
TASKS = ("classify", "match", "events")
FILLER = {
    "source": ["the", "soup", "table", "was", "bread", "our", "menu", "plate"],
    "target": ["the", "build", "cache", "was", "server", "our", "patch", "log"],
}
CUES = {"pos": ["great", "fine"], "neg": ["awful", "poor"]}
TRIGGERS = {"Attack": ["hit", "opened fire"], "Move": ["left", "went"]}
_WORDS = sorted({w for group in (FILLER, CUES, TRIGGERS) for items in group.values() for i in items for w in i.split()})
_SPECIAL = {"cls_token": "[CLS]", "pad_token": "[PAD]", "sep_token": "[SEP]", "unk_token": "[UNK]"}


def _tokenizer(family):
    if family in ("roberta", "modernbert"):  # Byte-level, with the space inside the token.
        words = [*_WORDS, *(f"Ġ{word}" for word in _WORDS), *sorted(pre_tokenizers.ByteLevel.alphabet())]
        vocabulary = {token: index for index, token in enumerate([*_SPECIAL.values(), *words])}
        core = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = decoders.ByteLevel()
    else:
        words = [*_WORDS, *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *".,-[]"]
        vocabulary = {token: index for index, token in enumerate([*_SPECIAL.values(), *words])}
        core = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        core.normalizer = normalizers.BertNormalizer()
        core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pair = "[CLS] $A [SEP] [SEP] $B [SEP]" if family == "roberta" else "[CLS] $A [SEP] $B:1 [SEP]:1"
    core.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", pair, [("[CLS]", 0), ("[SEP]", 2)])
    names = ["input_ids", "attention_mask", *["token_type_ids"] * (family == "bert")]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=names, **_SPECIAL)


def save_backbone(family, folder):
    tokenizer = _tokenizer(family)
    common = {"vocab_size": len(tokenizer), "pad_token_id": 1, "max_position_embeddings": 130}
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    own = {
        "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
        "albert": {**sizes, "embedding_size": 16},
        "longformer": {**sizes, "attention_window": 8},
        "deberta-v2": {**sizes, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
        "modernbert": {
            **sizes,
            **dict.fromkeys(("attention_dropout", "embedding_dropout", "mlp_dropout"), 0.1),
            **{"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2},
            "global_attn_every_n_layers": 2,
            "local_attention": 4,
        },
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **common, **own.get(family, sizes))
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _sentence(rng, domain, extra):
    # Each domain borrows now and then: a random encoder can know nothing of a word that it has never seen.
    words = rng.choices(FILLER[domain] * 4 + FILLER["source"] + FILLER["target"], k=rng.randint(1, 6))
    for item in extra:
        words.insert(rng.randint(1, len(words)), item)
    return words


def _events(rng, domain):
    types = {phrase: kind for kind, phrases in TRIGGERS.items() for phrase in phrases}
    text, events = "", []
    for item in _sentence(rng, domain, rng.choices(list(types), k=rng.randint(0, 2))):
        if item in types:
            events.append({"start": len(text), "end": len(text) + len(item), "type": types[item]})
        text += f"{item} "
    return {"text": text.strip(), "events": events}


def examples(task, domain, count, seed=0):
    """The cue words and triggers are shared by the domains; most of the other words belong to one."""
    rng = random.Random(f"{task} {domain} {seed}")
    if task == "events":
        return [_events(rng, domain) for _ in range(count)]
    rows = []
    for index in range(count):
        label = list(CUES)[index % 2]
        text = " ".join(_sentence(rng, domain, rng.choices(CUES[label], k=2)))
        other = " ".join(_sentence(rng, domain, []))
        rows.append(
            {"text": text, "label": label} if task == "classify" else {"text": other, "text_pair": text, "label": label}
        )
    return rows


def data(task, method):
    """The inputs that `method` needs, as arguments of `fit`."""
    sizes = {"source": ("source", 160, 0), "target": ("target", 80, 0), "shots": ("target", 48, 1)}
    return {role: examples(task, *sizes[role]) for role in sizes if get_method(method).trains_on(role)}


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def problem(backbone, task, method="source-only", *, device="cpu", **options):
    """The toy data that `method` needs, as a run sees it. `options` are those of `plan_job`."""
    inputs = read_inputs({role: [rows] for role, rows in data(task, method).items()}, options_by_role({}))
    return Problem.of(plan_job(inputs, method, backbone=backbone, device=device, **options), inputs)


def set_up(backbone, task, method, *, dtype=torch.float32, architecture=None, device="cpu", **settings):
    """A loop and the method's stages, with every trainable weight moved off its start so that no gradient is zero."""
    settings = {"adapter_size": 4, "dropout": True, **settings}
    posed = problem(backbone, task, method, architecture=architecture, settings=settings, device=device)
    job, context = posed.job, Recipe(posed).context
    context.network.to(dtype).train()
    torch.manual_seed(0)  # Or the point would depend on what building a run happens to draw.
    with torch.no_grad():
        for value in context.network.parameters():
            value += 0.1 * torch.randn_like(value) * value.requires_grad
    return Loop(context, seed=0), [stage for stage in get_method(method).recipe(job.settings, context) if stage.steps]
