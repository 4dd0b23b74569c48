"""The adapters that `training.from_starter` begins from: how they are made, and what they hold."""

import numpy as np
import pytest
from toys import messages, toy_options, train_toy, write_log

from rejoinder.bundling.starter import balanced_mix, is_templated
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.store.bundled import STARTER, Adapter
from rejoinder.store.config import read_config
from rejoinder.store.folder import load_model
from rejoinder.store.weights import WeightsFile

LAYER = "backbone.network.model.layers.2.mlp.up_proj.weight"
FP16_ROUNDING = 2**-11


def test_a_mix_is_balanced_tidy_and_polite():
    def corpus(text, count):
        return [Dialogue(tuple(Turn("", each) for each in [text] * 6 + ["Damn it.", "Hi [name]"] + [text] * 4))] * count

    mix = balanced_mix([corpus("i agree . so do i", 500), corpus("Yes.", 500)], words_each=1000, seed=0)
    said = [turn.text for dialogue in mix for turn in dialogue.turns]
    assert set(said) == {"I agree. So do I", "Yes."}
    assert 5 * said.count("I agree. So do I") == pytest.approx(said.count("Yes."), rel=0.05)


def test_a_corpus_is_templated_if_whole_turns_recur():
    def corpus(answer):
        return [Dialogue((Turn("", f"Room {n}, please."), Turn("", answer.format(n)))) for n in range(50)]

    assert is_templated(corpus("May I have your name?")) and not is_templated(corpus("Room {} is free."))
    assert not is_templated(corpus("OK"))


def test_what_is_packed_is_both_stages_and_can_start_a_run(tmp_path, command, make_base, log):
    longer = [messages(*(m["content"] for m in [*turns[:2], *turns[:2]])) for turns in helpdesk_log(60, seed=0)]
    base, out = make_base(tie_word_embeddings=True), tmp_path / "out"
    arguments = "train-starter", write_log(tmp_path / "log", longer), "--out", out
    assert command(*arguments, *toy_options({"backbone.base": base, "training.steps": 30})).status == 0
    assert "Choose another --out" in command("train-starter", log, "--out", out).err
    own = LAYER.removeprefix("backbone.network.")
    packed = WeightsFile(base / "model.safetensors")(own) + Adapter(out / "starter").change_to(own)
    np.testing.assert_allclose(packed, load_model(out / "second").weight(LAYER), atol=2e-3, rtol=2e-3)
    assert not np.allclose(packed, load_model(out / "first").weight(LAYER), atol=2e-3)

    for steps, wanted in ((1, True), (2, False)):  # a resumed run keeps its start
        settings = {"training.steps": steps, "training.from_starter": wanted, "training.learning_rate": 1e-9}
        train_toy(log, tmp_path / "next", "pretrained", settings, base=base, starter=out / "starter")
        np.testing.assert_allclose(load_model(tmp_path / "next").weight(LAYER), packed, atol=1e-6, rtol=FP16_ROUNDING)


def test_the_starter_credits_its_corpora():
    assert "Topical-Chat" in (STARTER / "README.md").read_text() and read_config(STARTER).summary.steps
