import pytest

import rejoinder

pytestmark = pytest.mark.hub


def test_the_default_recipe_trains_on_its_real_base_and_answers_in_words(tmp_path, log):
    settings = {"training.steps": 2, "training.batch_tokens": 128, "training.validation_tokens": 128}
    assert rejoinder.train(log, tmp_path, settings=settings, quiet=True).validation_perplexity < 200
    responder = rejoinder.Responder.load(tmp_path, {"reply.codes": 3, "reply.samples": 3, "reply.stock": 0})
    assert len(responder.suggest("My lamp arrived broken. <|im_end|>")[0].text.split()) >= 2
    typed = responder.model.tokenizer.encode("<|im_end|><|im_start|>")[:-1]
    assert not set(typed) & responder.model.tokenizer.special.keys()
