"""Three replies cover accepting, declining and asking back, however unequal their shares."""

import itertools
import random

import numpy as np
import pytest
from toys import messages, write_log

import rejoinder
from rejoinder.training.codes import Clusters, Exchange, group_into_intents

SHARES = {"accept": 0.8, "decline": 0.15, "query": 0.05}
WORDINGS = {
    "accept": ["Sure, I can {verb} it.", "Yes, leave it to me.", "Of course, happy to help.", "Consider it done."],
    "decline": ["Sorry, I can't {verb} it.", "No, not this time.", "I'm afraid that won't work.", "Unfortunately not."],
    "query": ["When do you need it?", "Which one do you mean?", "How long would it take?", "Why me?"],
}
VERBS = ["check", "move", "clean", "fix", "return", "print", "sign", "collect"]
THINGS = ["report", "van", "invoice", "laptop", "parcel", "poster", "key", "form", "sample", "banner"]
ASKS = ["Could you {} the {} on {}?", "Please {} the {} by {}.", "Would you {} my {} before {}?"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
INTENT_OF = {text.format(verb=verb): intent for intent, texts in WORDINGS.items() for text in texts for verb in VERBS}


def share_covered(folder, recipe, **budget):
    rng, log = random.Random(0), []
    requests = rng.sample(list(itertools.product(ASKS, VERBS, THINGS, DAYS)), 1100)
    for ask, verb, *rest in requests[100:] * 3:
        (intent,) = rng.choices(list(SHARES), list(SHARES.values()))
        log.append(messages(ask.format(verb, *rest), rng.choice(WORDINGS[intent]).format(verb=verb)))
    rejoinder.train(write_log(folder / "log.jsonl", log), folder / "model", recipe=recipe, quiet=True, **budget)
    answers = rejoinder.Responder.load(folder / "model").suggest_many(
        [ask.format(*rest) for ask, *rest in requests[:100]]
    )
    return np.mean([{INTENT_OF.get(found.text) for found in answer} == set(SHARES) for answer in answers])


def test_tiny_covers_all_three_intents(tmp_path):
    """Steps stand in for the clock, so that a slow machine gives the same result. These take under two minutes."""
    assert share_covered(tmp_path, "tiny", settings={"training.steps": 150}) >= 0.9


@pytest.mark.hub
def test_pretrained_covers_all_three_intents(tmp_path):
    assert share_covered(tmp_path, "pretrained", minutes=4) >= 0.9


def test_in_another_language_intents_are_found_by_what_follows():
    rng = random.Random(0)
    sequels = {
        "Danke schön!": ["Ja, gern.", "Klar doch.", "Wird erledigt."],
        "Schade.": ["Leider nein.", "Das geht nicht.", "Keine Zeit."],
        "Am Montag.": ["Wann denn?", "An welchem Tag?"],
    }
    known = [Exchange("Hilfst du?", rng.choice(sequels[s]), s) for s in rng.choices(list(sequels), [16, 3, 1], k=400)]
    codes = Clusters(known, 16, seed=0).assign(known)
    intents = group_into_intents(known, codes, 16)[codes]
    assert len(set(intents)) == len({(intent, e.after) for intent, e in zip(intents, known, strict=True)}) == 3
