"""`/v1/feedback`: its counts, and the file of conversations."""

import json
import random

import pytest
from fastapi.testclient import TestClient
from toys import messages

import rejoinder
from rejoinder import RejoinderError, Responder
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.server.app import create_app
from rejoinder.server.conversation_log import ConversationLog
from rejoinder.server.guard import Access
from rejoinder.server.service import Service
from rejoinder.server.uptake import measure_uptake

SHOWN = ["Hello [name], I have issued your refund. It takes five days.", "Which order is it?", "Thanks!"]


@pytest.fixture(scope="module")
def responder(tmp_path_factory, log):
    folder = tmp_path_factory.mktemp("instant")
    rejoinder.train(log, folder, recipe="instant", quiet=True)
    return Responder.load(folder)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "feedback.jsonl"


@pytest.fixture
def start(responder, path):
    def start(keeps=True):
        app = create_app(Service(responder, "toy"), Access(), ConversationLog(path) if keeps else None)
        return TestClient(app, base_url="http://localhost")

    return start


def send(http, *texts, **ids):
    body = {"messages": messages(*texts[:-1]), "shown": [], "sent": texts[-1]} | ids
    response = http.post("/v1/feedback", json=body)
    assert response.status_code == 200, response.text


def stored(path):
    return list(map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1]))


@pytest.mark.parametrize(
    ("sent", "outcome", "keystrokes"),
    [
        ("Which order is it?", "taken", 1),
        (" Which  order\nis it?\n", "taken", 1),
        ("Hello Ana, I have issued your refund. It takes five days.", "taken", 4),
        ("Hello Ana, I have issued your refund. It takes a week.", "edited", 21),
        ("I have issued your refund.", "edited", 2),
        ("Which order is it? I will look.", "edited", 15),
        ("Thanks! Bye.", "edited", 7),
        ("No, thanks.", "ignored", 11),
        ("I have issued a new password for you.", "ignored", 37),
        ("🙂", "ignored", 1),
    ],
)
def test_what_became_of_a_suggestion(sent, outcome, keystrokes):
    uptake = measure_uptake([*SHOWN, "[word]", ""], sent)
    assert (uptake.outcome, uptake.keystrokes) == (outcome, keystrokes)


def test_any_reply_costs_between_one_keystroke_and_its_length():
    rng = random.Random(0)
    parts = ["a ", "bb ", "[name]", "{{x}}", "谢", ".", "\n", "[", "İ", "!"]
    for _ in range(500):
        *shown, sent = ("".join(rng.choices(parts, k=rng.randint(1, 9))) + "z" for _ in range(3))
        uptake = measure_uptake(shown, sent)
        assert 1 <= uptake.keystrokes <= uptake.characters and measure_uptake([*shown, sent], sent).outcome == "taken"


def test_only_counts_are_kept(start, tmp_path):
    http = start(keeps=False)
    assert set(http.get("/v1/feedback").json().values()) == {0}
    for more in (
        {"sent": SHOWN[1]},
        {"sent": SHOWN[1] + " Tell me.", "keystrokes": 10},
        {"sent": "No."},
        {"sent": "Ha"},
    ):
        last = http.post("/v1/feedback", json={"messages": messages("Hi"), "shown": SHOWN} | more).json()
    totals = {"replies": 4, "taken": 0.25, "edited": 0.25, "ignored": 0.5, "keystrokes_saved": 0.68}
    assert last == {"outcome": "ignored", "totals": totals} and http.get("/v1/feedback").json() == totals
    figures = dict(line.rsplit(" ", 1) for line in http.get("/metrics").text.splitlines())
    assert figures['rejoinder_feedback_total{outcome="ignored"}'] == "2.0"
    assert figures['rejoinder_feedback_share{outcome="edited"}'] == "0.25"
    assert figures["rejoinder_keystrokes_saved_share"] == "0.68"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ids", [{}, {"customer_id": 7}, {"conversation_id": "t-1"}])
def test_a_conversation_is_one_scrubbed_line_across_restarts(start, path, ids):
    turns = ["Hi, my name is Ana Kowalska.", "Hello Ana! Your e-mail?", "ana.k@example.com", "And the card?"]
    turns += ["4111 1111 1111 1111\u2028Thanks\n-- \nAna\nana.k@example.com", "Refunded."]
    for count in (2, 4, 6):
        http = start()
        send(http, *turns[:count], **ids)
        send(http, "Where is my lamp?", f"It is {count} days away.")
    noted = [*messages(*turns), {"role": "assistant", "content": "She is a pest.", "private": True}]
    assert http.post("/v1/feedback", json={"messages": noted, "shown": [], "sent": "Bye."} | ids).is_success
    *others, line = stored(path)
    assert {each["messages"][0]["content"] for each in others} == {"Where is my lamp?"}
    assert len(line["messages"]) == 6 and line["messages"][-1]["content"] == "Refunded.\nBye."
    assert line.items() >= {key: str(value) for key, value in ids.items()}.items()
    assert not any(secret in path.read_text() for secret in ("Ana", "Kowalska", "example.com", "4111", "pest"))
    assert path.stat().st_mode & 0o077 == 0


def test_one_customers_words_never_look_common(start, path, tmp_path):
    http = start()
    for turns in helpdesk_log(40, seed=1):
        send(http, *(each["content"] for each in turns[: len(turns) // 2 * 2]))
    send(http, "my zorblax is broken", "sorry about the zorblax")
    send(http, "my zorblax is broken", "sorry about the zorblax")  # a retry
    send(http, "my zorblax is broken", "sorry about the zorblax", "it hums", "does it?")
    send(http, "my zorblax is broken", "we will mend the zorblax")  # taken back and sent anew
    send(http, "hello", "hello", "the quibble hums", "we will mend the quibble")
    send(http, "the quibble hums", "we will mend the quibble", "thanks", "bye")  # only the latest turns
    for text in ("the wibble hums, I am at bo@example.com", "bo@example.com here, my wibble is late"):
        send(http, text, "sorry about the wibble")
    for customer in range(8):
        send(http, "my gadgetron is broken", "sorry about the gadgetron", customer_id=customer)
    rejoinder.train(path, tmp_path / "model", valid=path, recipe="instant", quiet=True)
    known = Responder.load(tmp_path / "model").model.lexicon.known
    assert known & {"zorblax", "quibble", "wibble", "gadgetron"} == {"gadgetron"}


def test_the_file_may_be_moved_away_and_another_kind_is_refused(start, path, log):
    http = start()
    send(http, "Hello", "Hello.")
    path.rename(path.with_name("week-1.jsonl"))
    send(http, "Where is my lamp?", "On its way.")
    assert len(stored(path)) == 1
    for bad, cause in ((log, "something other"), (path.parent, "cannot be written"), (path / "x", "cannot be written")):
        with pytest.raises(RejoinderError, match=cause):
            ConversationLog(bad)
