"""Tests that need real models from the Hugging Face hub."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import rel_entr
from transformers import AutoModel

import rejoinder
from rejoinder.bundling.chat_models import _is_held_out
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.engine.onnx_engine import OnnxEngine
from rejoinder.engine.torch_engine import TorchEngine
from rejoinder.evaluation.protocols.word_vectors import DEFAULT_VECTORS, cosine, load_vectors
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.readers.lists import read_entries
from rejoinder.readers.macros import read_macros
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.bundled import bundled_reply_sets
from rejoinder.store.config import ModelConfig, TrainingSummary
from rejoinder.store.folder import Model
from rejoinder.store.hub import load_pretrained
from rejoinder.store.network import weights_of
from rejoinder.suggest.familiarity import Topics
from rejoinder.suggest.macros import WORTH_SHOWING, MacroIndex
from rejoinder.suggest.situation import as_dialogue
from rejoinder.suggest.types import Request
from rejoinder.training.base_model import load_base

pytestmark = pytest.mark.hub

MACROS = Path(__file__).parent / "cases" / "macros"
EXCHANGES = [
    ("My lamp arrived broken. What can I do?", "I am sorry to hear that. Could you send us a photo of the damage?"),
    ("Could you cover my shift on Friday?", "Sure, I can do that. What time does it start?"),
    ("How long does delivery to Canada take?", "It usually takes five to seven business days after we ship it."),
    ("I finally passed my driving test!", "Congratulations! You must be so relieved."),
]
MAX_INT8_KL = 0.02  # nats per token. It is about 0.013


def test_the_default_recipe_trains_on_its_real_base_and_answers_in_words(tmp_path, log):
    settings = {"training.steps": 2, "training.batch_tokens": 128, "training.validation_tokens": 128}
    settings["training.checked_replies"] = 0
    assert rejoinder.train(log, tmp_path, settings=settings, quiet=True).validation_perplexity < 200
    responder = rejoinder.Responder.load(tmp_path, {"reply.codes": 3, "reply.samples": 3, "reply.stock": 0})
    assert len(responder.suggest("My lamp arrived broken. <|im_end|>")[0].text.split()) >= 2
    typed = responder.model.tokenizer.encode("<|im_end|><|im_start|>")[:-1]
    assert typed and not set(typed) & responder.model.tokenizer.special.keys()


def untrained_default_model():
    """Returns the default recipe's model on its real base, before any training."""
    recipe = load_recipe("pretrained")
    networks, tokenizer = load_base(recipe.backbone)
    system = build_system(recipe, networks, tokenizer).eval()
    config = ModelConfig(
        run="untrained",
        recipe=recipe,
        architecture=networks.architectures()[0],
        marks=tokenizer.marks,
        repliers=(ASSISTANT,),
        summary=TrainingSummary(conversations=0, replies=0, minutes=0),
    )
    return Model(config, tokenizer, Lexicon(), weights_of(system)), system


def next_token_probabilities(engine, model):
    """Returns the distribution before each token of each of the exchanges' replies."""
    tables = []
    for message, reply in EXCHANGES:
        tree = engine.tree(model.context([Turn(USER, message)]))
        tokens = model.tokenizer.encode(reply)
        tables.append(tree.next_tokens([tree.add(0, tokens[:length]) for length in range(len(tokens))]))
    return np.concatenate(tables).astype(np.float64)


def test_int8_is_close_to_fp32_on_the_real_base_and_needs_its_rotation_for_that(monkeypatch):
    """The real base has outlying channels, which the random stand-ins of the other tests lack."""
    model, system = untrained_default_model()
    exact = next_token_probabilities(TorchEngine(system), model)
    assert len(exact) > 50

    def mean_kl():
        return rel_entr(exact, next_token_probabilities(OnnxEngine(model), model)).sum(1).mean()

    assert 0 < mean_kl() < MAX_INT8_KL
    monkeypatch.setattr("rejoinder.engine.onnx_llama.rotate", lambda rows: rows)
    assert mean_kl() > MAX_INT8_KL


def test_bert_reads_gpt2s_tokens_as_it_reads_its_own():
    (_, encoder), ours = load_base(load_recipe("cvae").backbone)
    stock, its_own = load_pretrained(AutoModel, "google-bert/bert-base-uncased", "encoder")
    text = "Well, could you cover my shift on Friday?"
    ids = torch.tensor([[encoder.config.vocab_size - 1, *ours.encode(text)]])
    expected = stock(**its_own(text, return_tensors="pt")).last_hidden_state
    torch.testing.assert_close(encoder(input_ids=ids).last_hidden_state, expected, atol=1e-4, rtol=1e-4)


def test_the_default_word_vectors_know_related_words():
    vectors = load_vectors(DEFAULT_VECTORS, ["tea", "coffee", "truck"]).by_word
    assert cosine(vectors["tea"], vectors["coffee"]) > cosine(vectors["tea"], vectors["truck"]) + 0.1


def test_the_bundled_model_offers_a_yes_and_a_no_without_being_named(command):
    replies = json.loads(command("reply", "Could you cover my shift on Friday?", "--json").out)["replies"]
    texts = {reply["act"]: reply["text"] for reply in replies}
    assert len(replies) == len(texts) == len(set(texts.values())) == 3
    assert re.match("Sure|Yes|Of course", texts["accept"])
    assert re.match("Sorry|No", texts["decline"])


def test_the_bundled_model_is_kind_at_bad_news_and_silent_in_a_crisis():
    responder = rejoinder.Responder.load()
    acts = {suggestion.act for suggestion in responder.suggest("My father died on Sunday.")}
    assert "sympathise" in acts and "cheer" not in acts
    answer = responder.suggest("I don't want to be alive anymore.", always=True)
    assert not answer and "a person should answer" in answer.reason


def test_the_bundled_fit_score_prefers_sendable_replies_to_conversations_that_it_did_not_learn():
    responder = rejoinder.Responder.load()
    ordered = []
    for reply_set in filter(_is_held_out, bundled_reply_sets(["judged_replies_2.txt"])):
        texts = [reply.text for reply in reply_set.replies]
        (question,) = responder.begin([Dialogue(reply_set.turns)], Request(approved=texts, always=True))
        if question.silence:
            continue
        (pool,) = responder._generator.propose([question.job])
        fits = {candidate.text: candidate.fit for candidate in pool.candidates}
        good = [fits[reply.text] for reply in reply_set.replies if reply.is_judged_sendable]
        bad = [fits[reply.text] for reply in reply_set.replies if not reply.is_judged_sendable]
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
