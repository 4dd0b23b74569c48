"""Toy data, toy sizes and small helpers for the tests."""

import functools
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import torch
from safetensors.torch import load_file

import rejoinder
from rejoinder.dialogues.dialogue import ASSISTANT
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.batch import Batch
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe, recipe_names
from rejoinder.recipes.networks import scratch_networks
from rejoinder.store.config import ModelConfig, TrainingSummary
from rejoinder.store.folder import Model
from rejoinder.training.preparation import as_learned

CPU = torch.device("cpu")
TOY = {
    "backbone.width": 32,
    "backbone.layers": 2,
    "backbone.heads": 2,
    "backbone.vocabulary": 500,
    "backbone.context_tokens": 48,
    "backbone.reply_tokens": 24,
    "training.batch_tokens": 256,
    "training.validation_tokens": 256,
    "training.learning_rate": 5e-3,
    "training.precision": "fp32",
    "training.steps": 6,
    "training.checked_replies": 0,
    "stages.matcher_width": 16,
    "stages.matcher_turns": 3,
    "stages.matcher_words": 8,
    "stages.pool": 6,
}
NETWORKS = [name for name in recipe_names() if load_recipe(name).has_network]
COMMAND = [sys.executable, "-m", "rejoinder"]


def messages(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def write_log(path, conversations):
    path.write_text("".join(json.dumps({"messages": turns}) + "\n" for turns in conversations), encoding="utf-8")
    return path


def write_answers(path, answers):
    path.write_text("".join(json.dumps({"replies": [{"text": text} for text in texts]}) + "\n" for texts in answers))
    return path


def train_toy(data, out, recipe="tiny", settings=None, **options):
    return rejoinder.train(data, out, recipe=recipe, settings=TOY | (settings or {}), **{"quiet": True} | options)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def same_weights(first, second):
    ours = load_file(first / "model.safetensors")
    theirs = load_file(second / "model.safetensors")
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def hide_word(word, monkeypatch, placeholder="[word]"):
    """Train as a release would that scrubs one more word."""

    def hidden(dialogue):
        turns = (replace(turn, text=re.sub(f"(?i){word}", placeholder, turn.text)) for turn in dialogue.turns)
        return replace(dialogue, turns=tuple(turns))

    def scrub_more(*arguments):
        learned, lexicon = as_learned(*arguments)
        return replace(learned, train=list(map(hidden, learned.train))), lexicon

    monkeypatch.setattr("rejoinder.training.preparation.as_learned", scrub_more)


def toy_options(settings=None):
    return [f"--set={key}={value}" for key, value in (TOY | (settings or {})).items()]


def run_process(*arguments, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
    )


def random_system(recipe, settings=None):
    """Every weight is random and large, so that no part is idle as it is at the start of training."""
    torch.manual_seed(0)
    recipe = load_recipe(recipe, TOY | {"backbone.base": ""} | (settings or {}))
    tokenizer = TurnTokenizer.learn([], 260)
    system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer)
    for weight in system.parameters():
        if weight.ndim == 2:
            torch.nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
    return system.eval()


@functools.cache
def random_model(name):
    """A `random_system` that reads and writes text. A name that ends in "+z" adds a Gaussian to the recipe."""
    recipe, _, has_z = name.partition("+")
    settings = {"backbone.reply_tokens": 10, "backbone.layers": 1, "privacy.scrub": False}
    if has_z:
        settings["latent.gaussian"] = True
    tokenizer = TurnTokenizer.learn([], 260)
    config = ModelConfig(
        run="random",
        recipe=load_recipe(recipe, TOY | {"backbone.base": ""} | settings),
        architecture={},
        marks=tokenizer.marks,
        repliers=(ASSISTANT,),
        summary=TrainingSummary(conversations=0, replies=0, minutes=0),
    )
    model = Model(config, tokenizer, Lexicon())
    if config.recipe.has_network:
        vars(model)["system"] = random_system(recipe, settings)
    return model


def batch_of(pairs, code=0):
    """From (context, reply) lists of token ids."""
    return Batch.of_pairs(pairs, CPU)._replace(codes=torch.full((len(pairs),), code))


@contextmanager
def serving(*options, **environment):
    """The real command on a free loopback port."""
    command = [*COMMAND, "serve", "--port=0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            said = process.stderr.readline()
            assert said.startswith("Serving on "), said
            yield SimpleNamespace(url=said.split()[-1], process=process)
        finally:
            process.terminate()
