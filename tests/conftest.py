import functools
import io
import os
import re
import string
import sys
from types import SimpleNamespace

import pytest
import torch
from toys import train_toy, write_log
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

from rejoinder.cli import main
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.evaluation.protocols.bleu import paper_tokens
from rejoinder.recipes.loading import load_recipe
from rejoinder.suggest import sentence_encoder

os.environ[sentence_encoder.SETTING] = "off"  # for child processes too, so that no result depends on what is downloaded

TRAINED_LONGER = ("tiny", "pretrained", "chat", "chvt", "plato", "plato-hlv", "gvt", "svt", "bart-hlv")
STACK = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.2,
}
BART = {
    f"{part}_{key}": value
    for part in ("encoder", "decoder")
    for key, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 64))
}
SIZES = {
    "gpt2": (AutoModelForCausalLM, STACK),
    "bert": (AutoModelForMaskedLM, STACK),
    "roberta": (AutoModelForMaskedLM, STACK | {"pad_token_id": 0}),
    "bart": (
        AutoModelForSeq2SeqLM,
        BART | {"d_model": 32, "pad_token_id": 2, "decoder_start_token_id": 1, "init_std": 0.2},
    ),
    "t5": (
        AutoModelForSeq2SeqLM,
        {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    ),
}


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("data") / "log.jsonl", helpdesk_log(300, seed=0))


@pytest.fixture(scope="session")
def make_base(tmp_path_factory):
    """A small random stand-in for a pretrained model."""

    @functools.cache
    def make(model_type="llama", family=None, **extra):
        folder = tmp_path_factory.mktemp(model_type)
        texts = [message["content"] for turns in helpdesk_log(100, 1) for message in turns]
        if model_type in ("bert", "roberta"):
            words = [
                "[PAD]",
                "[CLS]",
                "[SEP]",
                "[UNK]",
                "[MASK]",
                *string.printable[:94],
                "##s",
                *string.ascii_lowercase,
            ]
            words += [f"##{letter}" for letter in string.ascii_lowercase] + re.findall(r"\w+", " ".join(texts).lower())
            tokenizer = BertTokenizer({word: index for index, word in enumerate(dict.fromkeys(words))})
        else:
            learned = TurnTokenizer.learn(texts, 500).tokenizer
            tokenizer = PreTrainedTokenizerFast(tokenizer_object=learned, bos_token="<|start|>", eos_token="<|end|>")
        tokenizer.save_pretrained(folder)
        usual_family, sizes = SIZES.get(model_type, (AutoModelForCausalLM, STACK | {"num_key_value_heads": 2}))
        tokens = {"vocab_size": len(tokenizer) + 8, "bos_token_id": 0, "eos_token_id": 1}
        torch.manual_seed(0)
        config = AutoConfig.for_model(model_type, **sizes, **tokens, **extra)
        (family or usual_family).from_config(config).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def stand_ins(make_base):
    """Settings that put such stand-ins in place of a recipe's pretrained weights."""

    def settings(recipe):
        backbone = load_recipe(recipe).backbone
        bases = {"backbone.base": backbone.base, "backbone.encoder_base": backbone.encoder_base}
        kinds = {"SmolLM2": "llama", "gpt2": "gpt2", "bart": "bart", "bert": "bert"}
        return {
            key: str(make_base(kind)) for key, name in bases.items() for part, kind in kinds.items() if part in name
        }

    return settings


@pytest.fixture(scope="session")
def trained(tmp_path_factory, log, stand_ins):
    """The folder of a toy model of any recipe, trained once for all tests."""

    @functools.cache
    def train(recipe="tiny"):
        folder = tmp_path_factory.mktemp(recipe)
        steps = 150 if recipe in TRAINED_LONGER else 40
        train_toy(log, folder, recipe, {"training.steps": steps} | stand_ins(recipe))
        return folder

    return train


@pytest.fixture(scope="session")
def model(tmp_path_factory, log):
    """A toy that is calibrated, and good enough for its replies to be checked."""
    folder = tmp_path_factory.mktemp("calibrated")
    train_toy(log, folder, settings={"training.steps": 300, "training.checked_replies": 100, "latent.codes": 16})
    return folder


@pytest.fixture
def real_encoder(monkeypatch):
    """Switches the sentence encoder on, for a test that is marked `hub`."""
    monkeypatch.delenv(sentence_encoder.SETTING)
    encoder = sentence_encoder.sentence_encoder()
    assert encoder, "The sentence encoder could not be downloaded."
    return encoder


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process. An exception that would print a traceback fails the test."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["rejoinder", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def vectors_file(tmp_path_factory):
    """Random vectors for the helpdesk's words, in GloVe's format."""
    words = sorted({word for turns in helpdesk_log(100, seed=1) for m in turns for word in paper_tokens(m["content"])})
    rows = torch.randn(len(words), 8, generator=torch.Generator().manual_seed(0)).tolist()
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    path.write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, rows, strict=True)))
    return path
