"""Models with a memory, as a team uses them: `instant`, and the default's way of starting and ending."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import messages, train_toy, write_log

import rejoinder
from rejoinder import RejoinderError, Responder
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.config import read_config
from rejoinder.suggest.candidates import CandidateGenerator
from rejoinder.training import instant, trainer
from rejoinder.training.preparation import with_fitted_limits

FIXES = {
    "printer": "Please restart the printer and try once more.",
    "password": "I have sent you a link to reset the password.",
    "invoice": "A copy of the invoice is on its way to you.",
}
GOODBYE, CHECK = "Goodbye, and have a lovely day.", "Let me know how you get on."
REFUND = "I want a refund for my lamp."


def texts(answer):
    return [suggestion.text for suggestion in answer]


def nonsense(rng):
    return " ".join(rng.choices("we it can so see that now this will you".split(), k=9)).capitalize() + "."


def free_typing(count, seed=0):
    """No reply recurs whole, but its stock sentences do."""
    rng = random.Random(seed)
    for topic in rng.choices(list(FIXES), k=count):
        asked = f"Hello, thanks, {rng.choice(['my', 'the', 'our'])} {topic} is a problem {rng.randrange(99)}"
        yield messages(asked, f"{FIXES[topic]} {CHECK} {nonsense(rng)}", "Thanks", f"{GOODBYE} {nonsense(rng)}")


def train_instant(folder, log, **options):
    rejoinder.train(write_log(folder / "log.jsonl", log), folder / "model", recipe="instant", quiet=True, **options)
    return folder / "model"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return train_instant(tmp_path_factory.mktemp("instant"), free_typing(120))


def test_stock_sentences_are_offered_though_no_whole_reply_recurs(desk):
    for topic, fix in FIXES.items():
        assert Responder.load(desk).suggest(f"Hello, my {topic} is a problem")[0].text == f"{fix} {CHECK}"


def test_a_goodbye_is_never_the_answer_to_an_opening_message(desk):
    responder = Responder.load(desk)
    assert responder.suggest(["My printer is a problem", FIXES["printer"], "Thanks"])[0].text == GOODBYE
    opening = texts(responder.suggest("Thanks", n=32, always=True))
    assert opening and not any("Goodbye" in text for text in opening)


def test_an_agent_who_has_just_written_gets_a_follow_up(desk):
    assert Responder.load(desk).suggest(messages("Hello, my invoice is a problem", FIXES["invoice"]))[0].text == CHECK


@pytest.mark.parametrize("typed", ["I", "I ha", "I have sent", "I have sent ", "i HAVE sent you a l"])
def test_a_completion_goes_on_from_any_letter_to_the_end_of_a_sentence(desk, typed):
    first = Responder.load(desk).suggest("Hello, my password is a problem", prefix=typed)[0].text
    assert first.startswith(typed) and first.lower() == f"{FIXES['password']} {CHECK}".lower()


def test_a_completion_goes_on_after_words_that_the_log_never_had(desk):
    answer = Responder.load(desk).suggest("My printer is a problem", prefix="Gosh, Zbigniew! Please restart ")
    assert answer[0].text.startswith(f"Gosh, Zbigniew! {FIXES['printer']}")


def test_a_log_in_several_languages_is_answered_in_the_customers(tmp_path):
    said = {
        "Where is my order?": ("What is the number?", "It is on its way."),
        "Wo ist meine Bestellung?": ("Wie lautet die Nummer?", "Sie ist unterwegs."),
        "我的订单在哪里？": ("请问号码是多少？", "已经在路上了。"),
    }
    log = [messages(f"{n} {asked}", told[0], "OK", told[1]) for n in range(20) for asked, told in said.items()]
    responder = Responder.load(train_instant(tmp_path, log))
    for asked, told in said.items():
        assert texts(responder.suggest([asked, told[0], "OK"])) == [told[1]]
    assert responder.suggest("我的订单在哪里？", prefix="请问")[0].text == "请问号码是多少？"


def test_a_mail_of_150_words_is_offered_whole(tmp_path):
    rng = random.Random(0)
    mail = " ".join(nonsense(rng) for _ in range(17))
    log = [messages(f"Question {n} about the lamp", mail) for n in range(20)]
    assert Responder.load(train_instant(tmp_path, log)).suggest("Question about the lamp")[0].text == mail
    dialogues = [Dialogue((Turn("user", mail, learn=False), Turn("assistant", mail * 2)))]
    fitted = with_fitted_limits(load_recipe("pretrained", {"backbone.context_tokens": 64}), dialogues).backbone
    assert (fitted.context_tokens, fitted.reply_tokens) == (64, 320)


def test_a_mail_keeps_its_list_whole_and_is_completed_after_its_greeting(tmp_path):
    steps = "Here is how:\n1. Log in to the shop.\n2. Open your orders.\n3. Print the label."
    names = ["Ivo", "Anna", "Peter", "Maria", "Laura", "David", "Emma", "Oliver"] * 3
    log = [
        messages(
            f"My name is {name}. How do I return lamp {n}?", f"Hi {name},\nYou can return it.\n{steps}\nKind regards"
        )
        for n, name in enumerate(names)
    ]
    responder, asked = Responder.load(train_instant(tmp_path, log)), "My name is Sophie. How do I return lamp 5?"
    whole = f"Hi Sophie,\nYou can return it.\n{steps}"  # cleaning takes the sign-off
    assert responder.suggest(asked)[0].text == whole
    assert responder.suggest(asked, prefix="Hi Sophie,")[0].text.startswith("Hi Sophie,\nYou can return it.")
    for conversation in ([asked], messages(asked, "Hi Sophie,\nYou can return it.")):
        found = texts(responder.suggest(conversation, n=32, always=True))
        assert found and all(steps in text or not re.search(r"Log in|Open your|Print the", text) for text in found)
    assert not any("Log in" in text for text in texts(responder.suggest(messages(asked, whole), always=True)))
    assert not responder.suggest(asked, prefix="Please xqz ")


def test_a_network_never_shows_a_reply_that_is_cut_off(tmp_path):
    told = "It is sent. " + "You will soon have the lamp that we made for all of those who asked us nicely to do so."
    log = write_log(tmp_path / "log", [messages(f"Lamp {n}?", told) for n in range(40)])
    train_toy(log, tmp_path / "model", settings={"training.steps": 80, "backbone.reply_tokens": 12})
    found = texts(Responder.load(tmp_path / "model", {"reply.memory": False}).suggest("Lamp?"))
    assert "It is sent." in found and all(text.endswith(".") for text in found)


def test_a_macro_leads_the_suggestions_only_when_it_answers(desk, command, tmp_path):
    macro = "Our warranty covers cracked screens for two years, {{ticket.requester.first_name}}."
    (tmp_path / "macros.txt").write_text(f"{macro}\nWe deliver to Norway and Sweden.\nGift cards never expire.\n")

    def replies(turn):
        done = command("reply", turn, "--model", desk, "--macros", tmp_path / "macros.txt", "--json")
        return [reply["text"] for reply in json.loads(done.out)["replies"]]

    shown = "Our warranty covers cracked screens for two years, [name]."
    assert replies("Does the warranty cover cracked screens?") == [shown]
    assert replies("Hello, thanks, my printer is a problem, the printer is a problem, cracked screens")[:2] == [
        shown,
        f"{FIXES['printer']} {CHECK}",
    ]
    without_macro = replies("Hello, my printer is a problem")
    assert without_macro and shown not in without_macro
    assert not replies("The warranty on cracked screens is a joke. I want to kill myself.")


def test_an_unrelated_request_in_familiar_words_is_met_with_silence(tmp_path, monkeypatch):
    from word_encoder import encode

    for module in (instant, sys.modules[Responder.__module__]):
        monkeypatch.setattr(module, "sentence_encoder", lambda: encode)
    folder = train_instant(tmp_path, helpdesk_log(400, seed=0))
    responder, unrelated = Responder.load(folder), "Tell me a story."
    monkeypatch.setattr(sys.modules[Responder.__module__], "ood_score", lambda *_: 0.0)  # as if it knew the words
    assert responder.suggest(REFUND) and "unlike" in responder.suggest(unrelated).reason
    monkeypatch.setattr(sys.modules[Responder.__module__], "sentence_encoder", lambda: None)
    assert responder.suggest(REFUND) and "unlike" not in str(responder.suggest(unrelated).reason)


def test_training_evaluating_and_answering_import_no_torch(tmp_path):
    program = """
import sys, rejoinder
log, model = sys.argv[1:]
for _ in range(2):
    rejoinder.train(log, model, recipe="instant")
assert rejoinder.Responder.load(model).suggest("Hello, my printer is a problem", prefix="Please ")
assert rejoinder.evaluate(log, model).keystrokes.saved["system"].value > 30
assert not {"torch", "transformers", "sklearn"} & sys.modules.keys()
"""
    subprocess.run(
        [sys.executable, "-c", program, write_log(tmp_path / "log", free_typing(60)), tmp_path / "m"], check=True
    )


def test_what_needs_a_network_is_refused_clearly(desk):
    assert "needs a network" in Responder.load(desk).suggest("Hello", method="beams").reason
    with pytest.raises(RejoinderError, match="must be true"):
        Responder.load(desk, {"reply.memory": False, "reply.codes": 2})


def test_a_log_where_nothing_recurs_gives_a_reason(tmp_path):
    folder = train_instant(tmp_path, [messages(f"q{n}", f"a{n}") for n in range(4)])
    for options in ({"always": True}, {"prefix": "a"}, {"like": "a1"}):
        assert "no usable reply" in Responder.load(folder).suggest("q1", **options).reason


def test_the_memory_answers_while_the_network_trains_and_the_run_still_resumes(tmp_path, log, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.Trainer, "run", stop)
        train_toy(log, tmp_path)
    assert "refund" in Responder.load(tmp_path).suggest(REFUND)[0].text and not read_config(tmp_path).summary.steps
    assert train_toy(log, tmp_path).steps == read_config(tmp_path).summary.steps == 6
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.Trainer, "run", stop)
        train_toy(log, tmp_path, seed=1, overwrite=True)
    assert read_config(tmp_path).summary.steps == 6  # the earlier model stays until the new one is whole


def test_a_network_that_learned_nothing_is_left_out_of_the_mixture(tmp_path):
    log = write_log(tmp_path / "log.jsonl", free_typing(120))
    checked = {"training.checked_replies": 24}
    ours = train_toy(log, tmp_path / "tiny", settings=checked | {"training.steps": 1})
    alone = rejoinder.train(log, tmp_path / "instant", recipe="instant", settings=checked, quiet=True)
    assert ours.comparison.match >= alone.comparison.match > 30
    assert not read_config(tmp_path / "tiny").recipe.reply.writing


def test_a_network_that_can_say_what_the_memory_cannot_is_kept(tmp_path, monkeypatch):
    """Each reply repeats the customer's three colours, so few recur."""
    rng, colours = random.Random(0), "red blue green pink grey black white brown gold lime teal navy".split()
    orders = [" ".join(rng.sample(colours, 3)) for _ in range(500)]
    log = write_log(tmp_path / "log", [messages(f"I want {order}", f"So {order}.") for order in orders])
    train_toy(log, tmp_path / "model", settings={"training.steps": 250, "training.checked_replies": 24})
    responder = Responder.load(tmp_path / "model")
    assert responder.settings.writing
    assert responder.suggest("I want navy gold red")[0].text == "So navy gold red."
    responder = Responder.load(tmp_path / "model", {"reply.typing_share": 0.5})
    monkeypatch.setattr(CandidateGenerator, "propose", None)  # a completion is no job for the slow decoder
    assert responder.suggest("I want navy gold red", prefix="So ")[0].text == "So navy gold red."


def test_a_new_model_leaves_none_of_the_old_ones_files(tmp_path, log):
    folder = shutil.copytree(Path(__file__).parent / "stored/v3-tiny", tmp_path / "model")
    rejoinder.train(log, folder, recipe="instant", overwrite=True, quiet=True)
    assert {path.name for path in folder.glob("[!.]*")} == {*read_config(folder).files, "training"}
    assert not (folder / "model.safetensors").exists() and not (folder / "training/checkpoint.safetensors").exists()
