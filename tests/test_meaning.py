"""Getting the sentence encoder, and keeping quiet about what a log does not cover."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load, save
from word_encoder import encode

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.suggest import sentence_encoder
from rejoinder.suggest.familiarity import Topics
from rejoinder.text.small_talk import substance


def test_without_the_hub_there_is_no_encoder_and_no_wait_or_noise(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # which refuses connections, since it does not listen
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        environment = os.environ | hub | {sentence_encoder.SETTING: "", "no_proxy": "127.0.0.1"}
        code = "from rejoinder.suggest.sentence_encoder import sentence_encoder; print(sentence_encoder())"
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=20)
    assert (done.stdout.strip(), done.stderr) == (b"None", b"")


def test_a_folder_without_the_encoder_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv(sentence_encoder.SETTING, str(tmp_path))
    with pytest.raises(RejoinderError, match="missing or damaged"):
        sentence_encoder.sentence_encoder()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        *[(text, "") for text in ("ok", "Hi! Are you still there?", "jo@example.com", "It's order #A-99312", "👍")],
        ("My name is [name]", ""),
        ("Good morning.\nMy order is not here. Thanks a lot!", "My order is not here."),
        *[(text, text) for text in ("Can anyone see me today?", "Where is order 48213?", "error 502", "退款" * 40)],
    ],
)
def test_small_talk_is_left_out(message, expected):
    assert substance(message) == expected


THINGS = "lamp sofa desk chair shelf mirror carpet curtain pillow blanket stool wardrobe".split()
FAULTS = "broken scratched missing wobbly stained".split()


def chat(*texts, customer=""):
    turns = tuple(Turn(ASSISTANT if index % 2 else USER, text) for index, text in enumerate(texts))
    return Dialogue(turns, customer_ids=(customer,) if customer else ())


def shop(count):
    return [chat(f"My {THINGS[n % 12]} is {FAULTS[n % 5]}.", "Sorry.", customer=f"c{n}") for n in range(count)]


@pytest.fixture(scope="module")
def topics():
    return Topics.from_arrays(load(save(Topics.fit(shop(200), shop(30), encode).arrays())))


def test_another_subject_is_unfamiliar_and_the_logs_own_or_small_talk_is_not(topics):
    for text in ("What is the weather forecast?", "Book me a hotel"):
        assert not topics.is_familiar(chat(text).turns, encode)
        assert not topics.is_familiar(chat("Hello", "How can I help?", text).turns, encode)
    for text in ("The sofa came scratched", "ok", "Hello!", "[email]", "48213"):
        assert topics.is_familiar(chat(text).turns, encode)


def test_a_remark_after_a_familiar_message_gets_the_benefit_of_the_doubt():
    vectors = {"known": [1.0, 0.0], "doubtful": [0.45, 0.89], "far": [0.1, 0.99]}
    topics = Topics(np.array([[1.0, 0.0]]), np.zeros((0, 2)), bar=0.5)

    def is_familiar(*texts):
        return topics.is_familiar(chat(*texts).turns, lambda some: np.array([vectors[t] for t in some]).reshape(-1, 2))

    assert is_familiar("known", "Yes?", "doubtful")
    assert not is_familiar("doubtful") and not is_familiar("far", "Yes?", "doubtful")
    assert not is_familiar("known", "Yes?", "far")


@pytest.mark.parametrize(("writers", "is_kept"), [(1, False), (2, False), (3, True)])
def test_a_centre_needs_three_customers_however_often_fewer_write(writers, is_kept):
    secret = "Zebra xylophone quarrel"
    few = [chat(secret, f"Reply {n}.", secret, customer=f"w{n % writers}") for n in range(24)]
    centres = Topics.fit([*shop(100), *few], shop(10), encode).centres
    assert ((centres @ encode([secret])[0]).max() > 0.9) == is_kept


@pytest.mark.parametrize("count", [0, 1, 20])
def test_a_small_log_silences_nothing(count):
    assert Topics.fit(shop(count), [], encode).is_familiar(chat("Book me a hotel").turns, encode)
