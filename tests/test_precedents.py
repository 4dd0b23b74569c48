import random
from dataclasses import replace

import pytest
from toys import messages, train_toy, write_log

from rejoinder import Responder
from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.training.precedents import fit_precedents

ANSWERS = {"parcel": "It left this morning.", "invoice": "I will send a copy.", "password": "Try the reset link."}


def exchanges(count):
    dice = random.Random(0)
    topics = dice.choices(list(ANSWERS), k=count)
    return [
        (f"about {' '.join(dice.sample('my the our old new late own'.split(), 3))} {t}", ANSWERS[t]) for t in topics
    ]


def dialogues(pairs):
    return [Dialogue((Turn("user", asked, learn=False), Turn("assistant", told))) for asked, told in pairs]


def test_a_small_log_is_answered_well_before_the_network_has_learned_it(tmp_path):
    train_toy(write_log(tmp_path / "log", [messages(*pair) for pair in exchanges(60)]), tmp_path / "model")
    asked = [f"about my {topic}" for topic in ANSWERS]
    ours, without = (
        [
            answer[0].text
            for answer in Responder.load(tmp_path / "model", {"reply.precedents": count}).suggest_many(asked)
        ]
        for count in (6, 0)
    )
    assert ours == list(ANSWERS.values()) != without


def test_nothing_is_kept_of_one_conversation_or_its_copies():
    found = fit_precedents(dialogues(exchanges(40) + [("zebra crossing", "Mind the giraffe.")] * 3))
    assert b"zebra" not in found.to_bytes() and b"giraffe" not in found.to_bytes() and b"parcel" in found.to_bytes()
    assert sum(found.guess([Turn("user", "parcel")]).values()) == pytest.approx(found.trust) and 0.5 < found.trust < 1


def test_open_chat_gets_none():
    assert not fit_precedents(dialogues((f"q {n}", f"a {n}") for n in range(50))).guess([Turn("user", "q 1")])


def test_two_conversations_of_one_customer_count_as_one():
    told = dialogues([("zebra one", "Mind the giraffe."), ("zebra two", "Mind the giraffe.")])
    log, theirs = dialogues(exchanges(40)), [replace(dialogue, thread="7") for dialogue in told]
    assert (
        b"giraffe" in fit_precedents(log + told).to_bytes()
        and b"giraffe" not in fit_precedents(log + theirs).to_bytes()
    )
