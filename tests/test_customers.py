"""A customer counts once, and what is about one person is not learned. All people are made up."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
from toys import messages, train_toy

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.customers import Customers
from rejoinder.dialogues.dialogue import Dialogue, Turn, reply_texts
from rejoinder.dialogues.splitting import split
from rejoinder.privacy.pipeline import scrub_all, scrub_corpus
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.inspection import stock_replies
from rejoinder.retrieval.building import build_memory

CASES = Path(__file__).parent / "cases" / "safety"


def dialogue(*texts, **fields):
    return Dialogue(tuple(Turn(m["role"], m["content"], m["role"] != "user") for m in messages(*texts)), **fields)


OTHERS = [dialogue(f"Where is parcel {n}?", "Hello. It is on its way.") for n in range(30)]


def customers_among(dialogues):
    scrubbed = list(scrub_all(dialogues + OTHERS, KeepList()))
    return len({each.dialogue.thread for each in scrubbed[: len(dialogues)]})


def learned(dialogues, keep=()):
    return scrub_corpus(Corpus(dialogues + OTHERS, [], ()), KeepList(keep))[0].train


@pytest.mark.parametrize(
    ("asked", "told", "count"),
    [
        ("My email is orla@example.com", "Done.", 8),
        ("Ring 020 7946 0958", "Done.", 8),
        ("It is order 4455667", "Done.", 8),
        ("My name is Orla Venn", "Done.", 8),
        ("Hello", "Hello Tovah, it is done.", 8),
        ("Hello", "I sent it to your home at ls6 2qt.", 8),
        ("Hello", "I sent it to ls6 2qt.", 3),
    ],
)
def test_a_value_repeated_in_the_text_makes_one_customer(asked, told, count):
    assert customers_among([dialogue(f"{n}. {asked}", told) for n in range(count)]) == 1


@pytest.mark.parametrize(
    ("asked", "told", "count"),
    [
        ("Hello", "Call us on 020 7946 0958.", 3),
        ("Hello", "Ring 020 7946 0958, or return it to 12 Harbour Street.", 8),
        ("Thanks Priya!", "Done.\nRegards,\nPriya Nair", 8),
        ("My XR2000 is broken", "Sorry.", 8),
        ("My name is John", "Done.", 8),
    ],
)
def test_the_teams_own_values_and_those_that_many_have_join_nobody(asked, told, count):
    assert customers_among([dialogue(f"{n}. {asked}", told) for n in range(count)]) == count


def test_ids_join_through_each_other_and_with_the_text_but_not_through_one_that_everybody_has():
    ids = [("7", "a@example.com"), ("a@example.com", "+44 20 7946 0958"), ("020 7946 0958",)]
    theirs = [dialogue(f"{n}", "Done.", customer_ids=own) for n, own in enumerate(ids)]
    assert customers_among([*theirs, dialogue("It is A@example.com", "Done.")]) == 1
    assert customers_among([dialogue(f"{n}", "Done.", customer_ids=("web form", f"id{n}")) for n in range(25)]) == 25
    assert customers_among([dialogue(f"{n}", "Done.", customer_ids=("a@b.org", f"visit{n}")) for n in range(9)]) == 1


def test_the_stretches_of_one_long_chat_count_apart_but_a_few_tickets_do_not():
    chat = [dialogue(f"{n}", "Done.", thread="chat") for n in range(20)]
    assert len(Customers(chat)) == 20 and len(Customers(chat[:3])) == 1


def test_what_is_repeated_to_one_customer_is_not_learned_even_in_common_words():
    told = "It is on its way to the parcel shop where you work."
    words = [dialogue(f"{n} to the shop", "Where do you work?") for n in range(3)]
    tickets = [dialogue(f"{n}", f"Hello. {told}") for n in range(3)]
    assert f"Hello. {told}" in stock_replies(learned(tickets + words))
    theirs = learned([replace(ticket, customer_ids=("7",)) for ticket in tickets] + words)
    assert list(reply_texts(theirs[:3])) == ["Hello. [personal]"] * 3
    remembered = build_memory(theirs).stored()[0]
    assert "on its way" in remembered and "shop where" not in remembered


@pytest.mark.parametrize(
    "fact",
    [
        "I see you take metformin every day.",
        "Your file says you were born on 14 March.",
        "You were diagnosed with a bad back.",
        "You take two pills for your heart.",
        "I hope your knee surgery went well.",
        "Since you live alone, we will knock.",
        "Sorry that your husband left.",
        "As you are pregnant, we will carry it up.",
        "Ich sehe, dass Sie an Rheuma leiden und schwanger sind.",
        "Vous souffrez de la goutte.",
        "Veo que tiene artritis.",
    ],
)
def test_a_personal_fact_passes_only_from_customers_who_are_told_apart(fact):
    tickets = [dialogue(f"{n}", f"Hello. {fact}") for n in range(12)]
    assert set(reply_texts(learned(tickets)[:12])) == {"Hello. [personal]"}
    known = [replace(ticket, customer_ids=(f"id{n}",)) for n, ticket in enumerate(tickets)]
    replies = list(reply_texts(learned(known)[:12]))
    assert len(replies) == 12
    assert all(reply.startswith(f"Hello. {fact[:7]}") and "[personal]" not in reply for reply in replies)


@pytest.mark.parametrize(
    "fact",
    [
        "I know that you are away all summer and the house is empty.",
        "Because you left the church, we stopped the magazine.",
        "You are behind with the rent, so we will wait.",
        "Ich sehe, dass Sie kaum Geld haben.",
    ],
)
def test_whatever_a_few_conversations_are_told_about_their_reader_may_be_one_persons(fact):
    def taught(tickets):
        return set(reply_texts(each.dialogue for each in scrub_all(tickets, KeepList())))

    told = f"You can return it for free. {fact} You are welcome to call us."
    tickets = [dialogue(f"{n}", told) for n in range(12)]
    assert taught(tickets[:3]) == {"You can return it for free. [personal] You are welcome to call us."}
    assert taught([replace(ticket, customer_ids=(f"id{n}",)) for n, ticket in enumerate(tickets[:3])]) == {told}
    assert taught(tickets) == {told}


def test_a_personal_fact_does_not_pass_from_one_long_chat():
    chat = [dialogue(f"{n}", "You take insulin.", customer_ids=("7",)) for n in range(30)]
    assert set(reply_texts(each.dialogue for each in scrub_all(chat, KeepList()))) == {"[personal]"}


def test_questions_about_such_things_and_words_on_the_keep_list_are_learned():
    told = ["Are you allergic to anything?", "If your son needs it, tell us.", "We do not sell insulin."]
    tickets = [dialogue(f"{n}", reply) for n in range(3) for reply in told]
    assert stock_replies(learned(tickets, keep=["insulin"])).keys() >= set(told)


def without_ids(source, target):
    with source.open(encoding="utf-8", newline="") as old, target.open("w", encoding="utf-8", newline="") as new:
        csv.writer(new).writerows([ticket, *rest] for ticket, _, *rest in csv.reader(old))
    return target


@pytest.mark.parametrize("name", ["repeat-customer.csv", "repeat-customer-named.csv"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_repeat_customers_health_is_never_stored_standing_or_learned(name, has_ids, command, tmp_path):
    log = CASES / name if has_ids else without_ids(CASES / name, tmp_path / name)
    said = command("inspect", log, "--write-replies", tmp_path / "replies.txt", "--write", tmp_path / "clean.jsonl").out
    train_toy(log, tmp_path / "model", valid=CASES / name)
    stored = b" ".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path != log).lower()
    assert b"you are welcome" in stored
    assert [word for word in (b"14 march", b"insulin", b"diabetes", b"ls6 2qt", b"were born") if word in stored] == []
    assert "Learned:" in said and "14 march" not in said.lower()
    taught = " ".join(reply_texts(scrub_corpus(load_corpus([log], [log], [], 0), KeepList())[0].train))
    assert "[personal]" in taught and "I see you" not in taught  # so that no prefix can draw it out


def test_the_split_leaves_every_topic_in_training():
    path = CASES / "repeat-customer.csv"
    whole = load_corpus([path], [path], [], 0).train
    topics = ["arrived broken", "invoice", "return my", "Where is my", "When will"]
    topics = [topic for topic in topics if any(topic.lower() in d.turns[0].text.lower() for d in whole)]
    for seed in range(20):
        train, valid = split(whole, seed)
        openings = [d.turns[0].text.lower() for d in train]
        assert min(sum(topic.lower() in text for text in openings) for topic in topics) >= 5 and 8 <= len(valid) <= 30
