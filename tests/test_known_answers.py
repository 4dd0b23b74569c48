"""Every system of the papers, from nothing, on a task whose right answers are known.

The context decides which product a reply names, and four intents are equally valid.
"""

import random
from itertools import product

import pytest
from toys import NETWORKS, messages, write_log

from rejoinder import Responder, train
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.recipes.loading import is_everyday, load_recipe
from rejoinder.suggest.types import Request

PRODUCTS = ["kettle", "lamp", "tent", "chair", "camera", "jacket", "oven", "desk"]
OPENINGS = ["Hi.", "Hello.", "Hey.", "Help.", "Well."]
FAULTS = ["is broken", "is late", "is lost", "is wrong", "is dirty"]
INTENTS = {
    "Yes": "Yes we replace the {}",
    "No": "No you keep the {}",
    "Which": "Which {} is it",
    "Wait": "Wait for a {}",
}
PAPER_RECIPES = [name for name in NETWORKS if not is_everyday(load_recipe(name))]
SMALL = {
    **{"backbone.base": "", "backbone.width": 48, "backbone.layers": 1, "backbone.heads": 2, "backbone.dropout": 0},
    **{"backbone.vocabulary": 400, "backbone.context_tokens": 16, "backbone.reply_tokens": 8},
    **{"training.steps": 300, "training.batch_tokens": 384, "training.validation_tokens": 384},
    **{"stages.matcher_steps": 10, "stages.matcher_width": 8, "stages.matcher_turns": 1, "stages.matcher_words": 8},
    **{"stages.pool": 6, "training.precision": "fp32"},
}
OWN = {
    **{name: {"backbone.width": 96} for name in ("chvt", "cvae", "cvae-cl")},
    "gcl": {"stages.reference_steps": 300, "training.steps": 10},
    "ivae": {"training.steps": 600, "latent.gaussian_size": 16},
    **{name: {"training.steps": 600} for name in ("gvt", "tcvae", "rnn-cvae")},
    **{name: {"training.steps": 400} for name in ("plato", "plato-hlv")},
}
DRAWS = 8


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """A log, and unseen contexts with the product that each is about."""
    cases = [(f"{hello} My {thing} {fault}", thing) for hello, thing, fault in product(OPENINGS, PRODUCTS, FAULTS)]
    random.Random(0).shuffle(cases)
    log = [messages(text, reply.format(thing)) for text, thing in cases[40:] for reply in INTENTS.values()]
    folder = tmp_path_factory.mktemp("known")
    return write_log(folder / "train.jsonl", log[40:]), write_log(folder / "valid.jsonl", log[:40]), cases[:40]


def scores(task, folder, name, seed):
    """The share of unseen contexts whose first reply names the right product, and the mean number of right intents."""
    log, valid, unseen = task
    settings = SMALL | OWN.get(name, {})
    train(log, folder, valid=valid, recipe=name, settings=settings, seed=seed, quiet=True)
    count = load_recipe(name, settings).latent.codes or DRAWS
    responder = Responder.load(folder, {"reply.codes": count, "reply.samples": 0, "reply.beams": 0})  # always greedy
    conversations = [Dialogue((Turn("user", text),)) for text, _ in unseen]
    named = 0
    intents = 0
    for replies, (_, thing) in zip(responder.sample(conversations, Request(count)), unseen, strict=True):
        named += set(replies[0].split()) & set(PRODUCTS) == {thing}
        intents += len(set(replies) & {form.format(thing) for form in INTENTS.values()})
    return named / len(unseen), intents / len(unseen)


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_a_system_gets_the_content_right_and_its_latents_cover_the_intents(task, tmp_path, name):
    """A run this short can be unlucky, and another processor rounds its way to another run. So it has three tries."""
    latent = load_recipe(name).latent
    wanted_intents = 3 if latent.codes or latent.gaussian else 0.9
    failures = []
    for seed in range(3):
        content, intents = scores(task, tmp_path / str(seed), name, seed)
        if content >= 0.9 and intents >= wanted_intents:
            return
        failures.append((content, intents))
    pytest.fail(f"Content and intents in each try: {failures}")
