"""What an agent can ask for: approved replies, completions, others, silence, and no offence."""

import json
import random

import pytest
from toys import messages, train_toy, write_log

from rejoinder import RejoinderError, Responder, evaluate
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.store.config import Comparison, read_config
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.types import NO_REPLY, WITHHELD
from rejoinder.training.summary import format_summary

REFUND = "I want a refund for my lamp."


def texts(answer):
    return [suggestion.text for suggestion in answer]


@pytest.mark.parametrize("method", ["default", "beams", "diverse-beams"])
def test_a_prefix_is_completed_even_in_the_middle_of_a_word(model, method):
    responder, whole = Responder.load(model), "Of course, I have started your refund."
    for length in (2, 3, 6, 14, 34):
        found = texts(responder.suggest(REFUND, prefix=whole[:length], method=method))
        assert whole in found and all(text.startswith(whole[:length]) for text in found)
    for odd in ("好😀 ", "Pay $5 to a@example.com, and "):
        completions = texts(responder.suggest(REFUND, prefix=odd, method=method))
        assert completions and all(text.startswith(odd) and text != odd for text in completions), odd
    for hopeless in ("<|end|>", "word " * 100):
        answer = responder.suggest(REFUND, prefix=hopeless, method=method)
        assert not answer and answer.reason == NO_REPLY


def test_the_memory_completes_a_prefix_that_is_longer_than_any_reply(model):
    typed = "word " * 100 + "Of course, I "
    assert Responder.load(model).suggest(REFUND, prefix=typed)[0].text == f"{typed}have started your refund."


def test_others_and_more_like_this(model):
    responder = Responder.load(model)
    first = texts(responder.suggest(REFUND))
    second = texts(responder.suggest(REFUND, others=first))
    assert second and not any(is_near_duplicate(a, b) for a in first for b in second)
    example = "Could you tell me why you would like a refund?"
    (similar,) = texts(responder.suggest(REFUND, n=1, like=example))
    assert similar.endswith("?") and similar != example


def test_approved_replies_are_ranked_never_rewritten_and_can_change(model, command, tmp_path):
    approved = [
        "Take your time.",
        "Yes, the refund is on its way to your card.",
        "Ring 202-555-0100, [your name], on 5 May.",
    ]
    responder = Responder.load(model, approved=approved)
    found = texts(responder.suggest(f"I'm Ivo. {REFUND}", always=True))
    assert found[0] == approved[1] and set(found) == {*approved[:2], "Ring 202-555-0100, Ivo, on 5 May."}
    assert texts(responder.suggest(REFUND, prefix="take y")) == approved[:1]
    assert not responder.suggest(REFUND, prefix="x")
    responder.approve(["Something " * 50 + "new"])
    assert texts(responder.suggest(REFUND)) == ["Something " * 50 + "new"]
    (tmp_path / "list").write_text("One \\n two\n\n")
    done = command("reply", REFUND, "--model", model, "--approved", tmp_path / "list", "--json")
    assert [reply["text"] for reply in json.loads(done.out)["replies"]] == ["One\ntwo"]
    with pytest.raises(RejoinderError, match="usable entries"):
        responder.approve([" "])
    with pytest.raises(RejoinderError, match="offensive word"):
        responder.approve(["Fine.", "Damn it."])


def test_it_keeps_quiet_about_what_it_never_learned_and_says_why(model, command):
    responder = Responder.load(model)
    familiar = list(responder.suggest_many([turns[:1] for turns in helpdesk_log(30, seed=7)]))
    assert sum(map(bool, familiar)) >= 27 and all(0 < answer.confidence <= 1 for answer in familiar if answer)
    for strange in ("What is the boiling point of tungsten?", "Где мой заказ?", "qwfp zxcv"):
        assert not responder.suggest(strange) and responder.suggest(strange, always=True)
    done = command("reply", "qwfp zxcv", "--model", model, "--json")
    assert done.status == 0 and json.loads(done.out)["replies"] == [] and "unlike" in json.loads(done.out)["reason"]
    assert "too unsure" in Responder.load(model, {"reply.least_confidence": 1}).suggest("Let me check, please.").reason


def test_evaluate_shows_quality_against_the_share_answered(model, log):
    report = evaluate(log, model, limit=0)
    always, usual, *_, fewest = report.coverage
    assert always.answered == 100 >= usual.answered >= 90 > fewest.answered
    assert always.match == report.scores["system"].match
    assert usual.confidence == pytest.approx(usual.match.value, abs=3)


def test_training_says_how_it_did_against_lookup(model):
    config = read_config(model)
    assert config.summary.comparison.replies == 60 and config.summary.comparison.lookup_match > 30
    for match, words in ((40, "WORSE than lookup:"), (49, "WORSE than lookup, though"), (51, "level"), (60, "beat")):
        summary = config.summary.model_copy(
            update={"comparison": Comparison(replies=40, match=match, lookup_match=50, margin=5)}
        )
        assert words in format_summary(summary, config.recipe, model)


def test_offence():
    offence = ProfanityFilter(polite=True, blocked=["Acme Corp", "refund*", "退款"])
    bad = [
        "What the FUCK",
        "f**k off",
        "You are so stupid",
        "Ты идиот",
        "你是白痴",
        "acme  corp's",
        "Refunded",
        "不能退款。",
    ]
    fine = ["Scunthorpe class assessment", "That was stupid of me", "Acme", "a shiitake cocktail", "себя не требует"]
    assert [text for text in bad + fine if offence.found_in(text)] == bad
    assert not ProfanityFilter(polite=False, blocked=[]).found_in(bad[0])


def test_blocked_words_are_withheld_but_the_papers_protocols_see_them(model, vectors_file, tmp_path):
    assert "refund" in " ".join(texts(Responder.load(model).suggest(REFUND)))
    others = texts(Responder.load(model, block=["REFUND"]).suggest(REFUND, always=True))
    assert others and "refund" not in " ".join(others)
    typed = "Of course, I have "
    assert "started" in Responder.load(model).suggest(REFUND, prefix=typed)[0].text
    completed = Responder.load(model, block=["I have started"]).suggest(REFUND, prefix=typed)
    assert "started" not in " ".join(texts(completed)) and (completed or completed.reason == WITHHELD)
    data = write_log(tmp_path / "test", [messages(REFUND, "Yes.")])
    report = evaluate(data, model, protocol="dai", vectors=vectors_file, settings={"reply.blocked": "refund"})
    assert "refund" in " ".join(report.samples[0].replies)


def test_four_scripts_are_learned_and_the_base_model_is_called_unsuitable(tmp_path, make_base, capsys):
    exchanges = {
        "我的订单在哪里": "明天就到。",
        "Где мой заказ?": "Он уже в пути.",
        "أين طلبي؟": "في الطريق",
        "📦❓": "🚚👍",
    }
    rng = random.Random(0)
    log = [messages(f"{rng.randrange(99)} {asked}", told) for asked, told in [*exchanges.items()] * 20]
    data = write_log(tmp_path / "log", log)
    summary = train_toy(data, tmp_path / "model", settings={"training.steps": 120, "training.checked_replies": 8})
    answers = Responder.load(tmp_path / "model").suggest_many([f"5 {asked}" for asked in exchanges])
    assert [answer[0].text for answer in answers] == list(exchanges.values()) and summary.comparison.match >= 50
    (base := tmp_path / "SmolLM2-stand-in").symlink_to(make_base())
    train_toy(data, tmp_path / "other", "pretrained", base=base, quiet=False)
    assert "Try --base Qwen" in capsys.readouterr().err
