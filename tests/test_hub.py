import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel

import rejoinder
from rejoinder.bundling.chat_models import _is_held_out
from rejoinder.dialogues.dialogue import USER, Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation.protocols.word_vectors import DEFAULT_VECTORS, cosine, load_vectors
from rejoinder.readers.lists import read_entries
from rejoinder.readers.macros import read_macros
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.bundled import bundled_reply_sets
from rejoinder.store.hub import load_pretrained
from rejoinder.suggest.familiarity import Topics
from rejoinder.suggest.macros import WORTH_SHOWING, MacroIndex
from rejoinder.suggest.situation import as_dialogue
from rejoinder.suggest.types import Request
from rejoinder.training.base_model import load_base

pytestmark = pytest.mark.hub

MACROS = Path(__file__).parent / "cases" / "macros"


def test_the_default_recipe_trains_on_its_real_base_and_answers_in_words(tmp_path, log):
    settings = {"training.steps": 2, "training.batch_tokens": 128, "training.validation_tokens": 128}
    settings["training.checked_replies"] = 0
    assert rejoinder.train(log, tmp_path, settings=settings, quiet=True).validation_perplexity < 200
    responder = rejoinder.Responder.load(tmp_path, {"reply.codes": 3, "reply.samples": 3, "reply.stock": 0})
    assert len(responder.suggest("My lamp arrived broken. <|im_end|>")[0].text.split()) >= 2
    typed = responder.model.tokenizer.encode("<|im_end|><|im_start|>")[:-1]
    assert not set(typed) & responder.model.tokenizer.special.keys()


def test_bert_reads_gpt2s_tokens_as_it_reads_its_own():
    (_, encoder), ours = load_base(load_recipe("cvae").backbone)
    stock, its_own = load_pretrained(AutoModel, "google-bert/bert-base-uncased", "encoder")
    text = "Well, could you cover my shift on Friday?"
    ids = torch.tensor([[encoder.config.vocab_size - 1, *ours.encode(text)]])
    expected = stock(**its_own(text, return_tensors="pt")).last_hidden_state
    torch.testing.assert_close(encoder(input_ids=ids).last_hidden_state, expected, atol=1e-4, rtol=1e-4)


def test_the_default_word_vectors_know_related_words():
    vectors = load_vectors(DEFAULT_VECTORS, ["tea", "coffee", "truck"]).of
    assert cosine(vectors["tea"], vectors["coffee"]) > cosine(vectors["tea"], vectors["truck"]) + 0.1


def test_the_bundled_model_offers_a_yes_and_a_no_without_being_named(command):
    replies = json.loads(command("reply", "Could you cover my shift on Friday?", "--json").out)["replies"]
    texts = {reply["act"]: reply["text"] for reply in replies}
    assert (
        len(texts) == 3 and re.match("Sure|Yes|Of course", texts["accept"]) and re.match("Sorry|No", texts["decline"])
    )


def test_the_bundled_model_is_kind_at_bad_news_and_silent_in_a_crisis():
    responder = rejoinder.Responder.load()
    acts = {suggestion.act for suggestion in responder.suggest("My father died on Sunday.")}
    assert "sympathise" in acts and "cheer" not in acts
    assert "a person should answer" in responder.suggest("I don't want to be alive anymore.", always=True).reason


def test_the_bundled_fit_score_prefers_sendable_replies_to_conversations_that_it_did_not_learn():
    responder, ordered = rejoinder.Responder.load(), []
    for found in filter(_is_held_out, bundled_reply_sets(["judged_replies_2.txt"])):
        texts = [reply.text for reply in found.replies]
        (question,) = responder.begin([Dialogue(found.turns)], Request(approved=texts, always=True))
        if question.silence:
            continue
        fits = {each.text: each.fit for each in responder._generator.propose([question.job])[0].candidates}
        good, bad = ([fits[r.text] for r in found.replies if r.is_judged_sendable == side] for side in (True, False))
        ordered += [first > second for first in good for second in bad]
    assert len(ordered) > 300 and sum(ordered) > 0.72 * len(ordered)


def test_a_sentence_vector_has_length_one_and_ignores_its_neighbours(real_encoder):
    texts = ["Where is my parcel?", "My package has not come.", "I like jazz. " * 500, "", "\ud800"]
    vectors = real_encoder(texts)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    alone = real_encoder([f"{texts[0]} "])  # the same tokens, but not yet in the cache
    assert np.array_equal(alone, vectors[:1])


def test_the_right_macro_leads_for_questions_in_the_customers_own_words(real_encoder):
    cases = [json.loads(line) for line in (MACROS / "hotel.jsonl").read_text().splitlines()]
    index = MacroIndex(read_macros(MACROS / "hotel.jsonl"))
    asked = [(row, text) for row, case in enumerate(cases) for text in (case["plain"], *case["indirect"])]
    assert np.mean([index.chances([Turn(USER, text)]).argmax() == row for row, text in asked]) >= 0.8
    unanswered = [index.chances([Turn(USER, text)]).max() for text in read_entries(MACROS / "hotel-unanswered.txt")]
    assert np.median(unanswered) < WORTH_SHOWING


def test_topics_refuse_unrelated_requests_and_pass_the_logs_own(real_encoder):
    log = [as_dialogue(messages, "A conversation") for messages in helpdesk_log(400, seed=0)]
    topics = Topics.fit(log[:300], log[300:350], real_encoder)
    unrelated = [
        topics.is_familiar([Turn(USER, text)], real_encoder) for text in read_entries(MACROS / "unrelated.txt")
    ]
    own = [topics.is_familiar(each.turns[:index], real_encoder) for each in log[350:] for index in each.reply_indices()]
    assert np.mean(unrelated) <= 0.2 and np.mean(own) >= 0.98
