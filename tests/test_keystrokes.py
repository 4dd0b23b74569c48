import random

import pytest

from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.evaluation.baselines import KnownReplies, PhraseLookup
from rejoinder.evaluation.keystrokes import TypedReply, Words, summarise_typing, type_reply
from rejoinder.evaluation.report import typing_verdicts
from rejoinder.suggest.types import LONGEST


def case(reply, asked="Hello"):
    return Dialogue((Turn("user", asked),), (reply,))


def lookup(*pairs):
    return PhraseLookup(KnownReplies(Dialogue((Turn("user", a), Turn("assistant", b))) for a, b in pairs))


@pytest.mark.parametrize(
    ("reply", "offers", "saved", "prefixes"),
    [
        ("It is on its way.", ["it IS, on its way! Bye."], 16, [""]),
        ("It is on hold", ["It is on its way"], 7, ["", "It is on "]),
        ("It is lost", ["It is on its way"], 0, ["", "It ", "It is "]),  # two words are too few
        ("Hi Ann,\n\nthank  you", ["Hi Bob, thank you"], 8, ["", "Hi ", "Hi Ann, "]),  # unless they are the rest
        ("Yes", ["a", "b", "c", "Yes"], 0, [""]),  # a fourth completion is not seen
        ("Yes", [], 0, [""]),
        ("您好，订单A12已发货。", ["您好，订单B7已发货"], 4 + 3, ["", "您好，订单", "您好，订单A12"]),
        ("ยินดีค่ะ", ["ยินดีค่ะ"], 7, [""]),
        ("", ["Yes"], 0, []),
    ],
)
def test_keystrokes_worked_out_by_hand(reply, offers, saved, prefixes):
    asked = []
    typed = type_reply(case(reply), lambda _, prefix: asked.append(prefix) or offers)
    assert (typed.keystrokes, typed.saved, asked) == (len(" ".join(reply.split())), saved, prefixes)
    assert len(typed.waits) == len(prefixes)


def test_a_reply_is_typed_only_as_far_as_a_prefix_may_go():
    asked = []
    type_reply(case(("x" * 999 + " ") * 30), lambda _, prefix: asked.append(len(prefix)) or [])
    assert LONGEST / 2 < max(asked) <= LONGEST


def test_the_share_is_of_all_keystrokes_and_the_lead_is_paired():
    cases = [case("a", str(number)) for number in range(30)]
    ours = [TypedReply(10, 9, [0.001] * 4), TypedReply(90, 21, [0.1])] * 15
    found = summarise_typing(cases, ours, [TypedReply(10, 8, []), TypedReply(90, 12, [])] * 15)
    assert (found.saved["system"].value, found.saved["lookup"].value) == pytest.approx((30, 20))
    assert found.saved["system"].low < 29 and (found.lead.low, found.lead.high) == pytest.approx((10, 10))
    assert (found.median_wait_ms, found.p90_wait_ms) == pytest.approx((1, 100))
    assert "It beats completing" in typing_verdicts(found)[0] and "+10.0 ± 0.0" in typing_verdicts(found)[0]
    assert not typing_verdicts(summarise_typing(cases, ours))


def test_phrase_lookup_follows_the_longest_run_and_the_conversation():
    complete = lookup(("hat", "Your hat is on its way."), ("bill", "Your bill is paid in full."), ("bye", "Bye"))
    assert complete(case("", "my bill"), "")[0].split() == "Your bill is paid in full.".split()
    assert complete(case("", "zzz"), "Ann, your BILL is ")[0].split()[4:] == ["paid", "in", "full."]
    assert complete(case(""), "Unheard ") == complete(case(""), "Bye ") == []


def test_phrase_lookup_completes_any_known_reply_at_once_in_any_script():
    rng = random.Random(0)
    for _ in range(50):
        reply = "".join(rng.choices(["a ", "Да", "好", "。", " - ", "ค่", "😀", "\n"], k=rng.randint(2, 20))) + "z"
        typed = type_reply(case(reply), lookup(("Hello", reply), ("Other", "b b"), ("Nothing", "")))
        assert typed.saved == len(Words(reply).text) - 1
