import pytest
import torch
from transformers import AutoModel

import rejoinder
from rejoinder.evaluation.overlap.similarity import cosine
from rejoinder.evaluation.overlap.vectors import DEFAULT_VECTORS, load_vectors
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.hub import load_pretrained
from rejoinder.training.base_model import load_base

pytestmark = pytest.mark.hub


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


def test_the_bundled_model_answers_without_being_named(command):
    done = command("reply", "Could you cover my shift on Friday?")
    assert done.status == 0 and len(done.out.splitlines()) == 3 and len(done.out.split()) > 12
