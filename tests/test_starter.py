"""The bundled model: how it is made, what it holds, and doing without the network."""

import json

import huggingface_hub
import numpy as np
import pytest
from toys import messages, toy_options, train_toy, write_log

from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.corpus.synthetic import helpdesk_log
from rejoinder.store import starter
from rejoinder.store.config import read_config
from rejoinder.store.folder import load_model
from rejoinder.training.mixing import balanced_mix, is_templated

LAYER = "backbone.network.model.layers.2.mlp.up_proj.weight"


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


def test_what_is_packed_answers_without_a_model_option_and_can_start_a_run(
    tmp_path, command, make_base, log, monkeypatch
):
    longer = [messages(*(m["content"] for m in [*turns[:2], *turns[:2]])) for turns in helpdesk_log(60, seed=0)]
    base, out = make_base(tie_word_embeddings=True), tmp_path / "out"
    arguments = "train-starter", write_log(tmp_path / "log", longer), "--out", out
    assert command(*arguments, *toy_options({"backbone.base": base, "training.steps": 30})).status == 0
    assert "Choose another --out" in command("train-starter", log, "--out", out).err
    monkeypatch.setattr(starter, "BUNDLED", out / "starter")
    monkeypatch.setattr(starter, "_fetch", lambda _, name: base / name)
    packed, whole = starter.load_starter(), load_model(out / "second")
    for name, weight in whole.system.state_dict().items():
        np.testing.assert_allclose(packed.weight(name), weight, atol=2e-3, rtol=2e-3)
    assert not np.allclose(packed.weight(LAYER), load_model(out / "first").weight(LAYER), atol=2e-3)
    assert json.loads(command("reply", "Where is my lamp?", "--json").out)["replies"]

    for steps, wanted in ((1, True), (2, False)):  # a resumed run keeps its start
        settings = {"training.steps": steps, "training.from_starter": wanted, "training.learning_rate": 1e-9}
        train_toy(log, tmp_path / "next", "pretrained", settings, base=base, starter=out / "starter")
        np.testing.assert_allclose(load_model(tmp_path / "next").weight(LAYER), packed.weight(LAYER), atol=1e-6)


def test_the_bundle_is_small_credits_its_corpora_and_keeps_no_replies():
    sizes = {path.name: path.stat().st_size for path in starter.BUNDLED.iterdir()}
    assert sum(sizes.values()) <= 15e6 and not sizes.keys() & {"replies.json", "precedents.safetensors"}
    assert "Topical-Chat" in (starter.BUNDLED / "README.md").read_text() and read_config(starter.BUNDLED).summary.steps


@pytest.mark.parametrize("arguments", [["reply", "Hi"], ["chat"], ["serve", "--port=0"]])
def test_offline_the_message_points_to_the_demo(command, monkeypatch, tmp_path, arguments):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    done = command(*arguments)
    assert done.status == 1 and "`rejoinder demo`" in done.err
