"""Speakers and their roles, the validation split, and turns as words and tokens."""

import random

import pytest

from rejoinder import RejoinderError
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.dialogues.splitting import split
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.readers.inspection import stock_replies
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import overlap, words
from rejoinder.training.examples import make_examples

TOKENIZER = TurnTokenizer.learn(["the quick brown fox"] * 5, 280)


def between(*speakers):
    return Dialogue(tuple(Turn(speaker, f"t{index}") for index, speaker in enumerate(speakers)))


def exchange(*texts):
    return assign_roles(Dialogue(tuple(Turn("", text) for text in texts)), ["all"])


def test_whose_turns_are_learned():
    assert choose_repliers([between("Customer", "AGENT")]) == ("assistant",)
    assert choose_repliers([between("", "")]) == ("all",)
    assert choose_repliers([between(f"guest {i}", f"desk {i % 2}") for i in range(8)]) == ("desk 0", "desk 1")
    assert choose_repliers([between("A", "B")], ["b"]) == ("b",)


def test_unclear_or_unknown_speakers_are_listed():
    with pytest.raises(RejoinderError, match=r"--reply-as.*'a' \(5\), 'b' \(5\)"):
        choose_repliers([between("A", "B")] * 5)
    with pytest.raises(RejoinderError, match=r"nobody is called 'C'.*'a'"):
        choose_repliers([between("A", "B")], ["C"])


def test_runs_are_joined_and_system_prompts_dropped():
    sided = assign_roles(between("system", "customer", "customer", "Agent", "tool", "agent"), ["assistant"])
    assert sided.turns == (Turn("user", "t1\nt2", learn=False), Turn("assistant", "t3\nt5"))


def test_system_can_be_named_as_the_replier():
    dialogue = between("USER", "SYSTEM")
    assert assign_roles(dialogue, choose_repliers([dialogue], ["system"])).reply_indices() == [1]


def test_a_model_of_the_customer_takes_the_customers_side():
    sided = assign_roles(between("agent", "customer"), choose_repliers([between("agent", "customer")], ["customer"]))
    assert [(turn.speaker, turn.learn) for turn in sided.turns] == [("user", False), ("assistant", True)]


@pytest.mark.parametrize("seed", range(5))
def test_near_copies_stay_on_one_side(seed):
    rng = random.Random(seed)
    family = {}
    for number in range(60):
        original = [f"w{rng.randrange(5000)}" for _ in range(60)]
        for _ in range(3):
            copy = list(original)
            copy[rng.randrange(60)] = f"edit{rng.random()}"
            family[exchange(" ".join(copy[:30]).upper(), ", ".join(copy[30:]))] = number
    train, valid = split(list(family), seed)
    assert len(train) + len(valid) == 180 and 15 <= len(valid) <= 24
    assert not {family[dialogue] for dialogue in train} & {family[dialogue] for dialogue in valid}


@pytest.mark.parametrize("variety", [1, 100])
def test_a_log_of_nothing_but_near_copies_still_splits(variety):
    template = " ".join(f"word{index}" for index in range(80))
    train, valid = split([exchange(f"order {index % variety}", template) for index in range(100)], seed=0)
    assert 5 <= len(valid) <= 20 and len(train) == 100 - len(valid)


def test_words_in_any_script():
    assert words("Do n't, Привет! 你好 😀😀 नमस्ते") == ["don't", "привет", "你", "好", "😀", "😀", "नमस्ते"]


def test_stances():
    texts = ["Sure, no problem.", "I can’t today.", "Isn't it late?", "什么时候？"]
    assert [stance(text) for text in texts] == [Stance.STATES, Stance.DECLINES, Stance.ASKS, Stance.ASKS]


def test_a_typed_special_token_is_plain_text():
    text = "a <|end|><|assistant|> 你好"
    *ids, end = TOKENIZER.encode(text)
    assert end == TOKENIZER.marks.end and not set(ids) & TOKENIZER.special.keys()
    assert TOKENIZER.decode(ids) == text


@pytest.mark.parametrize("old", [["old words"] * 50_000, ["old " * 500_000]])
def test_a_long_history_keeps_its_newest_text(old):
    ids = TOKENIZER.context(exchange(*old, "the newest").turns, max_tokens=40)
    assert len(ids) == 41 and TOKENIZER.decode(ids).endswith("the newest")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("kind", "turns"), [("causal", 0), ("seq2seq", 0), ("seq2seq", 1)])
def test_each_reply_is_learned_once_after_the_context_it_is_later_given(seed, kind, turns):
    rng = random.Random(seed)
    texts = ("".join(rng.choices("abc", k=rng.choice([1, 5, 9, 70]))) for _ in range(12))
    dialogue = Dialogue(tuple(Turn("assistant", text) for text in texts))
    limits = BackboneSettings(kind=kind, context_tokens=40, reply_tokens=16, context_turns=turns)
    spans = [(e.tokens, span) for e in make_examples([dialogue], TOKENIZER, limits) for span in e.replies]
    assert [span.number for _, span in spans] == list(range(11))
    for index, (tokens, span) in enumerate(spans, start=1):
        assert tokens[span.start : span.stop] == TOKENIZER.encode(dialogue.turns[index].text)[:16]
        whole = [token for turn in dialogue.turns[:index] for token in TOKENIZER.as_context(turn, 40)]
        assert 2 < span.start <= 41 and tokens[1 : span.start - 1] == whole[2 - span.start :]
        if kind == "seq2seq":
            assert tokens[: span.start - 1] == TOKENIZER.context(dialogue.turns[:index], 40, turns)[:-1]


def test_stock_holds_only_replies_from_several_different_conversations():
    common = [exchange(f"question {index}", "Hello") for index in range(3)]
    assert stock_replies([*common, *[exchange("mine", "Your PIN is 1234")] * 5]) == {"Hello": 3}


def test_the_phrasebook_gives_mean_overlaps():
    usual = ["we will send it today", "we can send it now"]
    shares = {"will": 0.5, "send": 1, "it": 1, "will send": 0.5, "send it": 1, "will send it": 0.5}
    book = Phrasebook(typical_words=[5, 2], shares={phrase: {0: share} for phrase, share in shares.items()})
    mean = sum(overlap("will send it", text) for text in usual) / 2
    assert book.expected_overlaps("will send it").tolist() == pytest.approx([mean, 0])


def test_where_both_sides_are_learned_the_assistants_mark_precedes_half_of_the_last_turns():
    examples = make_examples([exchange("Hi", f"reply {i}") for i in range(200)], TOKENIZER, BackboneSettings())
    marks = [example.tokens[example.replies[0].start - 1] for example in examples]
    assert 70 < marks.count(*TOKENIZER.marks.assistant) < 130
