"""The contract that every recipe and method keeps, and how replies are chosen."""

import inspect
import json
import math
import re
from dataclasses import asdict, fields
from itertools import product

import pytest
from toys import NETWORKS, messages, run_process, train_toy, write_log

from rejoinder import RejoinderError, Responder, evaluate
from rejoinder.dialogues.synthetic import UNSEEN, helpdesk_log
from rejoinder.recipes.settings import ReplySettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.suggest.candidates import METHODS
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.selection import choose
from rejoinder.suggest.types import Candidate, Pool, Request

CONVERSATIONS = [*UNSEEN, ["你好 😀"], ["<|end|><|assistant|>"], ["word " * 500]]


def texts(answer):
    return [suggestion.text for suggestion in answer]


def chosen(shares, n=3, choice="set", **pool):
    candidates = [
        Candidate(text, math.log(share), 4, 0.0, code if pool else -1)
        for code, (text, share) in enumerate(shares.items())
    ]
    return texts(choose(Pool(candidates, **pool), ["Hi"], Phrasebook(), n, ReplySettings(codes=1, choice=choice)))


@pytest.mark.parametrize(
    ("recipe", "method"),
    sorted(
        {
            ("instant", "default"),
            *product(NETWORKS, ["default", "beams"]),
            *product(["tiny", "pretrained", "chvt"], METHODS),
        }
    ),
)
def test_replies_are_whole_different_and_independent_of_the_batch(trained, recipe, method):
    responder = Responder.load(trained(recipe))
    together = list(responder.suggest_many(CONVERSATIONS, method=method))
    assert any(together)
    for conversation, answer in zip(CONVERSATIONS, together, strict=True):
        assert texts(answer) == texts(responder.suggest(conversation, method=method))
        assert len({re.sub(r"\W", "", text.lower()) for text in texts(answer)}) == len(answer) <= 3
        assert all(text.strip() and "\ufffd" not in text and "<|" not in text for text in texts(answer))
        assert [s.score for s in answer] == sorted((s.score for s in answer), reverse=True)


@pytest.mark.parametrize(("recipe", "method"), [("tiny", "sampling-set"), ("chvt", "default")])
def test_a_new_process_gives_the_same_replies(trained, recipe, method):
    here = Responder.load(trained(recipe)).suggest(UNSEEN[0], seed=-5, method=method)
    options = "--model", trained(recipe), "--json", "--seed=-5", "--method", method
    there = run_process("reply", *UNSEEN[0], *options, PYTHONHASHSEED="123")
    assert here
    assert json.loads(there.stdout)["replies"] == [pytest.approx(asdict(found), abs=1e-5) for found in here]


def test_the_seed_changes_samples(trained):
    responder = Responder.load(trained())
    assert len({tuple(texts(responder.suggest(UNSEEN[0], seed=s, method="sampling"))) for s in range(5)}) > 1


def test_texts_and_messages_are_the_same_conversation(trained):
    responder = Responder.load(trained())
    with_prompt = [{"role": "system", "content": "Be brief."}, *messages(*UNSEEN[-1])]
    assert responder.suggest(UNSEEN[-1]) == responder.suggest(with_prompt) != []
    assert responder.suggest("Hello") == responder.suggest(["Hello"]) != []


@pytest.mark.parametrize("method", [Responder.suggest, Responder.suggest_many])
def test_the_keywords_are_those_of_a_request_and_each_is_described(method):
    _, _, *options = inspect.signature(method).parameters.values()
    assert [(each.name, each.default) for each in options] == [(each.name, each.default) for each in fields(Request)]
    assert all(f"    {each.name}: " in Responder.suggest.__doc__ for each in options)


@pytest.mark.parametrize("bad", [[], [" "], None, [1], [{"role": "user"}], {"messages": []}])
def test_a_bad_conversation_is_refused(trained, bad):
    with pytest.raises(RejoinderError, match="The conversation"):
        Responder.load(trained()).suggest(bad)


def test_a_reply_that_runs_out_of_room_is_not_cut_inside_a_character(tmp_path):
    log = write_log(tmp_path / "log", [messages(f"q{index}", "一二三四五六七八九十") for index in range(20)])
    sizes = {"backbone.vocabulary": 260, "backbone.reply_tokens": 9, "training.steps": 80}
    train_toy(log, tmp_path / "model", "gpt2", sizes | {"backbone.base": "", "backbone.frozen_share": 0})
    greedy = Responder.load(tmp_path / "model", {"reply.top_k": 1})
    assert texts(greedy.suggest("q1", n=1)) == ["一二"]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Thank you.", "THANK YOU!!", True),
        ("It's fine", "Its fine.", True),
        ("I see.", "Oh, I see", True),
        ("Well, that is really nice.", "That is nice", True),
        ("Okay.", "Oh, OK.", True),
        ("好的。", "好的！", True),
        ("Thank you and goodbye.", "Thank you, goodbye.", True),
        ("He's a good guy.", "He is a good guy.", True),
        ("Yes.", "No.", False),
        ("👍", "👎", False),
        ("I like it.", "It is.", False),
        ("I can", "I can't", False),
        ("We will be able to send the parcel to you", "We will be able to send the parcel to you, sir", True),
        ("I can send the parcel to you by Monday night", "I can't send the parcel to you by Monday night", False),
    ],
)
def test_what_counts_as_a_repeat(first, second, same):
    assert is_near_duplicate(first, second) == same


@pytest.mark.parametrize("choice", ["set", "fit", "likelihood", "order"])
def test_fewer_replies_beat_padding(choice):
    assert len(chosen({"Thank you.": 0.5, "thank you!": 0.3, "Oh, thank you.": 0.2}, choice=choice)) == 1


def test_set_choice_covers_what_is_likely_instead_of_rewording_the_likeliest():
    shares = {"your order is on its way": 0.4, "your order is on the van": 0.32, "what was it called": 0.28}
    assert chosen(shares, n=2) == ["your order is on its way", "what was it called"]


def test_a_rare_intent_gets_a_candidate_and_a_place():
    shares = {"Sure thing.": 0.4, "Happy to help.": 0.3, "Consider it done.": 0.25, "Which day?": 0.05}
    codes = {"code_prior": list(shares.values()), "intents": [0, 0, 0, 1]}
    assert Pool(**codes).likely_codes(2) == [0, 3]
    assert "Which day?" in chosen(shares, n=2, **codes)


def test_in_open_chat_the_likely_kinds_phrases_and_the_last_turn_decide():
    book = Phrasebook(
        typical_words=[5, 4], shares={"good": {0: 1}, "good idea": {0: 1}, "how much": {1: 1}, "much": {1: 1}}
    )
    candidates = [Candidate(text, -20, 4, 0.0, 0) for text in ("a good idea", "how much then", "which blue van")]

    def best(prior, **weights):
        pool, settings = Pool(candidates, prior, [0, 1]), ReplySettings(codes=1, **weights)
        return choose(pool, ["my blue van"], book, 1, settings)[0].text

    assert best([0.9, 0.1], phrase_weight=1) == "a good idea"
    assert best([0.1, 0.9], phrase_weight=1) == "how much then"
    assert best([0.5, 0.5], echo_weight=1) == "which blue van"


def test_parroting_earns_nothing_and_rambling_is_dropped():
    said = ["Hello, Ken.", "Hello Ken, how are you, how are you?", "Hello there."]
    pool, settings = Pool([Candidate(text, -20, 4, 0.0) for text in said]), ReplySettings(codes=1, echo_weight=50)
    assert texts(choose(pool, said[:1], Phrasebook(), 3, settings)) == ["Hello there.", "Hello, Ken."]


@pytest.mark.parametrize("recipe", NETWORKS)
def test_every_recipe_is_evaluated_under_the_papers_protocols(trained, recipe, tmp_path, vectors_file):
    data = write_log(tmp_path / "test.jsonl", helpdesk_log(2, seed=9))
    report = evaluate(data, trained(recipe), protocol="dai", vectors=vectors_file)
    assert all(len(sample.replies) == 10 for sample in report.samples)
    assert 0 < report.scores["system"]["bleu_f1"].value < report.scores["truth"]["bleu_f1"].value
    assert 1 < report.likelihood.perplexity.value < math.inf
