"""The open-chat system: its maths against slow oracles, its choice of replies, and a toy model with known answers."""

import json
import math
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from safetensors.torch import load_file, save_file
from toys import CPU, batch_of, messages, random_system, train_toy, write_log

from rejoinder import RejoinderError, Responder
from rejoinder.bundling import chat_models
from rejoinder.dialogues.acts import ACTS
from rejoinder.dialogues.dialogue import Turn
from rejoinder.dialogues.reply_sets import read_reply_sets
from rejoinder.engine import onnx_engine
from rejoinder.model.backbones.branches import Branches, branch_states
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded
from rejoinder.model.systems.acts import _against_hard_negatives
from rejoinder.server.app import create_app
from rejoinder.server.guard import Access
from rejoinder.server.service import Service
from rejoinder.store import bundled
from rejoinder.suggest.acts import choose_acts
from rejoinder.suggest.types import Candidate, Pool, Request
from rejoinder.training import open_chat
from rejoinder.training.open_chat import act_overlap

STORED_TINY = Path(__file__).parent / "stored/v3-tiny"
THINGS = "order refund lamp card parcel courier address voucher manager camera chair tent".split()
ASKS = ["Can you send the {} {}?", "Could you check my {} {}?", "Please change the {} {}."]
TELLS = ["I have the {} {} now!", "My {} {} has arrived!"]
REQUEST, NEWS = "Could you check my lamp order?", "I have the chair order now!"
# A request has a wrong offer, which is as likely as its other replies. Only the fit score can tell.
TO_REQUEST = "accept: Yes, I can. | decline: Sorry, I cannot. | ask: Which one? | offer: Send me a hand."
ON_REQUEST = "accept A: Yes, I can. | decline B: Sorry, I cannot. | ask C: Which one? | offer -: Send me a hand."
TO_NEWS = "cheer: Great! | comment: That is perfect. | ask: Is it broken?"
ON_NEWS = "cheer A: Great! | comment A: That is perfect. | ask B: Is it broken?"


def toy_lines(to_request, to_news):
    pairs = [(first, second) for first in THINGS for second in THINGS if second != "order"]
    lines = [f"{ask.format(*pair)} => {to_request}" for ask in ASKS for pair in pairs]
    return "\n".join(lines + [f"{tell.format(*pair)} => {to_news}" for tell in TELLS for pair in pairs])


@pytest.fixture(scope="module")
def base(tmp_path_factory, make_base):
    """With logits large enough for adapters alone to make it sure of a reply."""
    folder = shutil.copytree(make_base(tie_word_embeddings=True), tmp_path_factory.mktemp("base") / "toy")
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"] = 3 * weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="module")
def toy_bundle(tmp_path_factory, base):
    """A package folder whose models `train-bundled` made from toy sets on a toy base."""
    folder = tmp_path_factory.mktemp("bundled")
    (folder / "data").mkdir()
    (folder / "data/reply_sets.txt").write_text(toy_lines(TO_REQUEST, TO_NEWS))
    for name in bundled.DATA_FILES[1:]:
        (folder / "data" / name).write_text(toy_lines(ON_REQUEST, ON_NEWS))
    shutil.copytree(bundled.BUNDLED / "default", folder / "default", ignore=lambda _, names: set(names) - {"chat.toml"})
    settings = {"backbone.base": str(base), "backbone.frozen_share": 0, "training.steps": 40, "stages.last_steps": 40}
    settings |= {"stages.reference_steps": 120, "training.batch_tokens": 256, "training.validation_tokens": 256}
    settings |= {"training.precision": "fp32", "training.learning_rate": 0.01, "training.latent_learning_rate": 0.01}
    with pytest.MonkeyPatch.context() as patch:
        for module in (bundled, chat_models, open_chat):
            patch.setattr(module, "BUNDLED", folder)
        patch.setattr(bundled, "_fetch", lambda _, file, model: base / file)
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder / "cache"))
        made = chat_models.train_bundled("default", folder / "run", settings, chat_models.Console(quiet=True))
        for name in bundled.DOWNLOADS:
            shutil.copytree(made, folder / name, dirs_exist_ok=True)
        yield folder


@pytest.fixture(scope="module")
def responder(toy_bundle):
    return Responder.load()


def acts_and_texts(answer):
    return {suggestion.act: suggestion.text for suggestion in answer}


@pytest.mark.parametrize("seed", range(5))
def test_a_branch_has_the_states_that_it_would_have_alone(seed):
    rng, backbone = random.Random(seed), random_system("chat").backbone
    dialogues = [rng.choices(range(260), k=rng.randint(1, 9)) for _ in range(3)]
    rows = sorted(rng.choices(range(3), k=5))
    forks = [rng.randint(1, len(dialogues[row])) for row in rows]
    replies = [rng.choices(range(260), k=rng.randint(1, 4)) for _ in rows]
    flat = backbone.embed(torch.tensor([token for reply in replies for token in reply]))
    branches = Branches(flat, *map(torch.tensor, (list(map(len, replies)), rows, forks)))
    before, states = branch_states(backbone, Padded.of(dialogues, CPU), branches)
    for index, own in enumerate(states.split(list(map(len, replies)))):
        alone = backbone.states(torch.tensor([dialogues[rows[index]][: forks[index]] + replies[index]]))[0]
        torch.testing.assert_close(torch.cat([before[index, None], own]), alone[forks[index] - 1 :], atol=1e-4, rtol=0)


def test_a_sendable_reply_is_contrasted_with_its_own_conversations_wrong_ones():
    fit, rows = torch.tensor([1.0, 0.5, -1.0, 9.0, 2.0, 3.0]), torch.tensor([0, 0, 0, 0, 1, 2])
    losses = _against_hard_negatives(fit, rows, verdicts=torch.tensor([1, 0, 0, -1, 1, 0]))
    expected = -math.log(math.e / (math.e + math.exp(0.5) + math.exp(-1)))
    assert losses.tolist() == pytest.approx([expected, 0, 0, 0, 0, 0])


@torch.no_grad()
def test_self_separation_takes_the_contender_that_explains_a_reply_best():
    system, pairs = random_system("chat"), [([0, 5, 6, 3], [8, 9, 1]), ([0, 9, 3], [10, 11, 12, 1]), ([0, 3], [30, 1])]
    codes = system(batch_of(pairs, NO_CODE)).codes.tolist()
    for pair, code in zip(pairs, codes, strict=True):
        contenders = system.acts.recogniser(system.encode_replies(Padded.of([pair[1]], CPU)))[0].topk(3).indices
        likelihoods = system.evidence(batch_of([pair]), torch.zeros(1, 0)).log_likelihood[0]
        assert code == contenders[likelihoods[contenders].argmax()]
    assert system(batch_of(pairs, 4)).codes.tolist() == [4, 4, 4]


@pytest.mark.parametrize("engine", ["fast", "plain"])
@torch.no_grad()
def test_decoding_gives_the_fit_that_training_does(toy_bundle, engine):
    responder = Responder.load(settings={"reply.engine": engine})
    (question,) = responder.begin([responder.with_sides(REQUEST)], Request())
    (pool,), system = responder._generator.propose([question.job]), responder.model.system
    likeliest = sorted(pool.candidates, key=lambda candidate: -candidate.log_prob)[:4]
    assert {ACTS[candidate.code] for candidate in likeliest} == {"accept", "decline", "ask", "offer"}
    for candidate in likeliest:
        batch = batch_of([(question.job.context, responder.model.tokenizer.encode(candidate.text))], candidate.code)
        scores = system._score(batch.dialogues, batch.replies, batch.rows, batch.starts, batch.codes)
        assert candidate.fit == pytest.approx(scores.fit.item(), abs=0.4 if engine == "fast" else 1e-3)


def test_a_request_gets_a_yes_a_no_and_a_question_but_not_what_was_judged_wrong(responder):
    answer = responder.suggest(REQUEST, n=4)
    assert acts_and_texts(answer) == {"accept": "Yes, I can.", "decline": "Sorry, I cannot.", "ask": "Which one?"}
    assert "offer" in [kind.act for kind in answer.kinds] and answer.confidence > 0.9


def test_of_two_acts_that_do_the_same_one_is_shown(responder):
    assert set(acts_and_texts(responder.suggest(NEWS))) in ({"cheer", "ask"}, {"comment", "ask"})


def test_one_act_can_be_asked_for_through_every_interface(responder, command):
    assert responder.suggest(REQUEST, act="Decline")[0].text == "Sorry, I cannot."
    printed = json.loads(command("reply", REQUEST, "--act", "decline", "--json").out)["replies"]
    with TestClient(create_app(Service(responder, "toy"), Access()), base_url="http://localhost") as client:
        served = client.post("/v1/suggest", json={"messages": messages(REQUEST), "act": "decline"}).json()["replies"]
        assert client.post("/v1/suggest", json={"messages": messages(REQUEST), "act": "sulk"}).status_code == 400
        asked = {"model": "any", "messages": messages(NEWS), "n": 3}
        choices = client.post("/v1/chat/completions", json=asked).json()["choices"]
    assert {choice["act"] for choice in choices} == {"cheer", "comment", "ask"}
    assert served == printed and {reply["act"] for reply in served} == {"decline"}
    assert "Choose from accept, decline" in command("reply", REQUEST, "--act", "sulk").err


def test_a_model_without_acts_says_so():
    responder = Responder.load(STORED_TINY)
    assert {suggestion.act for suggestion in responder.suggest("Where is my order?")} == {None}
    with pytest.raises(RejoinderError, match="no named acts"):
        responder.suggest("Where is my order?", act="decline")


def test_typing_pointing_ruling_out_and_approving_work_with_acts(responder):
    completed = responder.suggest(REQUEST, prefix="Sor")[0]
    assert (completed.text, completed.act) == ("Sorry, I cannot.", "decline")
    assert acts_and_texts(responder.suggest(REQUEST, n=1, like="Sorry, no.")) == {"decline": "Sorry, I cannot."}
    assert set(acts_and_texts(responder.suggest(REQUEST, others=["Yes, I can."]))) >= {"decline", "ask"}
    listed = ["Great!", "Sorry, I cannot.", "Is it broken?"]
    assert responder.suggest(REQUEST, approved=listed)[0].text == "Sorry, I cannot."
    assert acts_and_texts(responder.suggest(REQUEST, approved=listed, act="ask")) == {"ask": "Is it broken?"}


@pytest.mark.parametrize("method", ["beams", "diverse-beams", "sampling", "sampling-set"])
def test_the_baselines_work_with_acts(responder, method):
    assert responder.suggest(REQUEST, method=method)[0].text in TO_REQUEST


def test_a_batch_gives_the_replies_that_each_gets_alone(responder):
    conversations = [REQUEST, NEWS, ["Hello", "Hi", REQUEST]]
    alone = [acts_and_texts(responder.suggest(each, always=True)) for each in conversations]
    assert all(alone) and list(map(acts_and_texts, responder.suggest_many(conversations, always=True))) == alone


def pool_of(said):
    candidates = [Candidate(text, -1, 3, fit, code, tuple(np.eye(4)[code])) for text, fit, code in said]
    return Pool(candidates, [0.25] * 4, acts=ACTS)


def test_the_same_words_under_another_act_are_no_further_choice_unless_they_are_its_opposite():
    def shown(*said):
        return len(choose_acts(pool_of(said), np.full((4, 4), 0.1), 3, 0.3))

    assert shown(("I'm not sure about it.", 3, 2), ("Sorry, I'm not sure about it.", 3, 1)) == 1
    assert shown(("I'm sure about it.", 3, 0), ("I'm not sure about it.", 3, 1)) == 2


def test_two_replies_are_shown_rather_than_a_bad_third():
    said = [("Sure.", 3, 0), ("Yes, fine.", 2, 0), ("Sorry, no.", 1, 1), ("Is it blue?", -1, 3)]
    pool = pool_of(said)
    assert list(acts_and_texts(choose_acts(pool, np.eye(4), 3, 0.5)).values()) == ["Sure.", "Sorry, no."]
    assert len(choose_acts(pool, np.eye(4), 3, 0.2)) == 3 and len(choose_acts(pool, np.eye(4), 3, 1.0)) == 1


def test_a_yes_brings_the_no_with_it():
    said = [("Sure.", 3, 0), ("Sorry, no.", 0.5, 1), ("Let me check.", 2, 2), ("When?", 1.5, 3)]
    pool = pool_of(said)
    assert list(acts_and_texts(choose_acts(pool, np.eye(4), 3, 0.3))) == ["accept", "hedge", "decline"]


def test_weights_are_prepared_once_and_damage_is_named(responder, toy_bundle, monkeypatch):
    (folder,) = (toy_bundle / "cache/rejoinder/default").glob("*/")
    with monkeypatch.context() as patch:
        patch.setattr(onnx_engine, "LlamaGraph", None)
        assert Responder.load().suggest(REQUEST) == responder.suggest(REQUEST)
    (folder / "backbone.onnx").write_bytes(b"broken")
    with pytest.raises(RejoinderError, match="Delete it"):
        Responder.load()
    folder.rename(folder.with_name("of-an-earlier-release"))
    assert Responder.load().suggest(REQUEST) and list(folder.parent.glob("*/")) == [folder]


def test_a_folder_called_large_wins_over_the_bundled_name(toy_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Responder.load("large").model.config.recipe.has_acts
    shutil.copytree(STORED_TINY, "large")
    assert Responder.load("large").model.config.recipe.name == "tiny"


def test_training_a_bundled_model_never_takes_over_a_folder(toy_bundle, command):
    assert "Choose another --out" in command("train-bundled", "default", "--out", toy_bundle / "run").err
    assert "Choose from default, large" in command("train-bundled", "huge", "--out", toy_bundle / "new").err


def test_a_teams_own_wording_is_learned_under_the_right_act(toy_bundle, base, tmp_path):
    rng, own = random.Random(0), ["Yes, I can do that for you.", "Sorry, I cannot do that today."]
    chats = [messages(rng.choice(ASKS).format(*rng.sample(THINGS, 2)), rng.choice(own)) for _ in range(900)]
    settings = {"backbone.frozen_share": 0, "training.steps": 160, "training.checked_replies": 10}
    train_toy(write_log(tmp_path / "log", chats), tmp_path / "model", "chat", settings, base=base)
    answer = Responder.load(tmp_path / "model").suggest(REQUEST, n=4)
    assert acts_and_texts(answer).items() >= {"accept": own[0], "decline": own[1]}.items()
    assert "Send me a hand." not in acts_and_texts(answer).values()


def test_sets_and_verdicts_are_joined_and_a_bad_line_is_named(tmp_path):
    (tmp_path / "a").write_text("# A note\n\nHi // Lunch? => accept: Yes: please. | decline: No.\n")
    (tmp_path / "b").write_text("Hi // Lunch? => accept A: Sure. | thank A: Thanks! | ask -: Who?\n")
    (found,) = read_reply_sets([tmp_path / "a", tmp_path / "b"])
    assert found.turns == (Turn("assistant", "Hi"), Turn("user", "Lunch?"))
    assert [reply.verdict for reply in found.replies] == [None, None, "A", "A", "-"]
    assert found.replies[0].text == "Yes: please."
    overlap = act_overlap([found] * 100)
    assert overlap[ACTS.index("thank"), 0] > 0.9 > 0.2 > overlap[ACTS.index("ask"), 0]
    (tmp_path / "b").write_text("Hi => accept: Yes.\nHi => sulk: No.")
    with pytest.raises(RejoinderError, match="line 2"):
        read_reply_sets([tmp_path / "b"])
