import functools
import io
import sys
from types import SimpleNamespace

import pytest
import torch
from toys import train_toy, write_log
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from rejoinder.cli import main
from rejoinder.corpus.synthetic import helpdesk_log
from rejoinder.corpus.tokens import TurnTokenizer


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("data") / "log.jsonl", helpdesk_log(300, seed=0))


@pytest.fixture(scope="session")
def make_base(tmp_path_factory):
    """A small random stand-in for a pretrained model."""

    @functools.cache
    def make(model_type="llama", **extra):
        folder = tmp_path_factory.mktemp(model_type)
        learned = TurnTokenizer.learn((m["content"] for turns in helpdesk_log(100, seed=1) for m in turns), 500)
        fast = PreTrainedTokenizerFast(tokenizer_object=learned.tokenizer, bos_token="<|start|>", eos_token="<|end|>")
        fast.save_pretrained(folder)
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2}
        tokens = {"vocab_size": learned.size + 8, "bos_token_id": 0, "eos_token_id": 1}
        config = AutoConfig.for_model(
            model_type, intermediate_size=64, initializer_range=0.2, **sizes, **tokens, **extra
        )
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def trained(tmp_path_factory, log, make_base):
    """The folder of a toy model of any recipe, trained once for all tests."""

    @functools.cache
    def train(recipe="tiny"):
        folder, base = tmp_path_factory.mktemp(recipe), make_base() if recipe == "pretrained" else None
        train_toy(log, folder, recipe, {"training.steps": 150}, base=base)
        return folder

    return train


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
