"""The memory's parts: cutting text up, the phrases and their probabilities, and what is never kept."""

import random
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.retrieval import building
from rejoinder.retrieval.building import build_memory
from rejoinder.retrieval.drafts import CommonSentences
from rejoinder.retrieval.memory import Memory
from rejoinder.retrieval.phrases import END, START, NextWords, Phrases
from rejoinder.text.sentences import Boundaries, joined, pieces, whole_sentences
from rejoinder.text.set_choice import greedy_cover, ngram_overlaps
from rejoinder.text.words import overlap

ANSWERS = {"parcel": "It left this morning.", "invoice": "I will send a copy.", "password": "Try the reset link."}


def dialogue(asked, told, **about):
    return Dialogue((Turn("user", asked, learn=False), Turn("assistant", told)), **about)


def desk(count):
    rng = random.Random(0)
    topics = rng.choices(list(ANSWERS), k=count)
    return [dialogue(f"{n} about {rng.choice(['my', 'the', 'our'])} {t}", ANSWERS[t]) for n, t in enumerate(topics)]


def random_replies(seed, count=60):
    rng = random.Random(seed)
    return [" ".join(rng.choices("a b c d e".split(), [8, 4, 2, 1, 0.1], k=rng.randint(1, 12))) for _ in range(count)]


def words_of(phrases, phrase):
    before, word = divmod(int(phrases.links[phrase]), len(phrases.words))
    return (*(words_of(phrases, before - 1) if before else ()), phrases.words[word])


@pytest.mark.parametrize("seed", range(5))
def test_pieces_put_together_are_the_text(seed):
    rng = random.Random(seed)
    parts = ["Hi", " ", " ", "\n", ",", "...", "(", "e-mail", "don’t", "[your name]", "[", "订单", "。", "😀", "é", "#"]
    for _ in range(200):
        text = "Well " + "".join(rng.choices(parts, k=rng.randrange(12)))
        assert "".join(map(str, pieces(text))) == " " + text


def test_sentences_end_at_stops_but_not_at_abbreviations_or_list_numbers():
    text = "Dear Mr. Venn, try e.g. this: 1. Unplug it. Is it on?\nRegards\n好的。谢谢！"
    assert Boundaries().sentences(text) == [
        *("Dear Mr. Venn, try e.g. this: 1. Unplug it.", "Is it on?", "\nRegards", "\n好的。", "谢谢！")
    ]
    assert joined(["Is it on?", "Regards", "好的。", "谢谢！"]) == "Is it on? Regards\n好的。谢谢！"
    cut_off = {"It is sent. You should get it by": "It is sent.", "It is sent.": "It is sent.", "Ask Dr.": ""}
    assert {text: whole_sentences(text) for text in cut_off} == cut_off


def test_a_missing_stop_is_found_by_the_words_that_open_and_close_sentences():
    boundaries = Boundaries.learn(["Thank you. Can I help?", "Can I go?", "The end.", "The Porch is full."])
    assert boundaries.sentences("Thank you Can I book the The Porch") == ["Thank you", "Can I book the The Porch"]


@pytest.mark.parametrize("seed", range(3))
def test_the_phrases_are_exactly_those_that_two_customers_were_sent(seed):
    replies = random_replies(seed)
    customers = [index // 3 for index in range(len(replies))]
    sent_to = defaultdict(set)
    uses = Counter()
    for reply, customer in zip(replies, customers, strict=True):
        run = (" ", *reply.split(), "")
        for phrase in (run[start:stop] for stop in range(len(run) + 1) for start in range(max(stop - 8, 0), stop)):
            sent_to[phrase].add(customer)
            uses[phrase] += 1
    phrases = Phrases.compile(replies, customers)
    texts = [words_of(phrases, phrase) for phrase in range(len(phrases.links))]
    assert dict(zip(texts, phrases.uses, strict=True)) == {p: uses[p] for p in uses if len(sent_to[p]) > 1}
    assert all(texts[suffix] == texts[phrase][1:] for phrase, suffix in enumerate(phrases.suffixes) if suffix >= 0)
    for reply in random_replies(seed + 10, 20):
        endings = [(" ", *reply.split())[start:] for start in range(14)]
        longest = next((ending for ending in endings if ending in texts), None)
        ending = phrases.ending_of(pieces(reply)[:-1])
        assert longest == (texts[ending] if ending >= 0 else None)


@pytest.mark.parametrize("seed", range(3))
def test_next_words_are_a_distribution_that_follows_the_weights(seed):
    replies = [*random_replies(seed), *["x y"] * 5, *["x z"] * 5]
    phrases = Phrases.compile(replies, range(len(replies)))
    mentions = phrases.mentions(replies)
    ids = phrases.word_ids
    for favoured, other in (("y", "z"), ("z", "y")):
        weights = np.array([5.0 if reply.endswith(favoured) else 1.0 for reply in replies])
        model = NextWords(phrases, mentions.values, weights[mentions.row_indices()])
        for phrase in range(-1, len(phrases.links)):
            probs = model.after(phrase)
            assert probs.sum() == pytest.approx(1) and probs.min() >= 0 and probs[START] == 0 < probs[END]
        probs = model.after(phrases.ending_of(pieces("x")[:-1]))
        assert probs[ids[favoured]] > 4 * probs[ids[other]] > 0.3


def test_overlaps_by_common_phrases_equal_those_of_the_texts():
    replies = random_replies(0, 20)
    memory = build_memory([dialogue(f"{n}", reply) for n, reply in enumerate(replies * 2)])
    ngrams = memory.ngrams_of(replies)
    expected = [[overlap(first, second) for second in replies] for first in replies]
    np.testing.assert_allclose(ngram_overlaps(ngrams, ngrams), expected)


def test_variety_prefers_another_reply_to_a_second_wording():
    overlaps = np.array([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]])
    weights = np.array([0.46, 0.45, 0.09])
    assert [row for row, _ in greedy_cover(overlaps, weights)] == [0, 1, 2]
    assert [row for row, _ in greedy_cover(overlaps, weights, variety=1)] == [0, 2, 1]
    assert [row for row, _ in greedy_cover(overlaps, weights, accepts=lambda row: row != 0)] == [1, 2]


def test_a_draft_is_an_unbroken_run_that_stops_at_a_question():
    asked = ["Done.", "Anything else?"]
    replies = [asked] * 10 + [["Hi.", f"Rare {n}.", *asked, "Still there?"] for n in range(2)]
    common = CommonSentences(replies, range(len(replies)))
    assert list(map(common.text, common.drafts(replies[-1]))) == [
        "Hi.",
        "Done.",
        "Done. Anything else?",
        "Still there?",
    ]


def everything_in(memory):
    listed, arrays = memory.stored()
    return listed.encode() + b"".join(array.tobytes() for array in arrays.values())


def test_it_holds_no_customers_text_and_nothing_that_one_customer_alone_was_sent():
    told = [dialogue(f"zebra crossing {n}", "Mind the giraffe.") for n in range(3)]
    stored = everything_in(build_memory(desk(40) + told))
    assert b"giraffe" in stored and b"zebra" not in stored
    for private in ([told[0]] * 3, [replace(each, thread="7") for each in told]):
        stored = everything_in(build_memory(desk(40) + private))
        assert b"morning" in stored and b"giraffe" not in stored


def test_a_sentence_of_common_words_is_not_kept_for_one_customer():
    memory = build_memory([*desk(40), dialogue("my parcel", "I will try this morning. It left the link.")])
    assert sorted(memory.sentences) == sorted(ANSWERS.values())
    assert ("will", "try") not in {words_of(memory.phrases, phrase) for phrase in range(len(memory.phrases.links))}


def test_it_is_the_same_once_stored():
    memory = build_memory(desk(40))
    turns = [Turn("user", "about my invoice")]
    listed, arrays = memory.stored()
    restored = Memory.restore(listed.encode(), arrays)
    np.testing.assert_array_equal(restored.similarities(turns), memory.similarities(turns))
    (draft,) = restored.drafts_of[restored.replies[restored.similarities(turns).argmax()]]
    assert restored.draft_text(draft) == ANSWERS["invoice"]


def test_a_huge_log_is_sampled(monkeypatch):
    monkeypatch.setattr(building, "MAX_EXCHANGES", 30)
    log = sorted(desk(300), key=lambda each: each.turns[1].text)
    memory = build_memory(log)
    assert len(memory.vectors) == 30 and sorted(memory.sentences) == sorted(ANSWERS.values())
