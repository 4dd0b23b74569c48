"""The filters: strict and soft ones, and those for offence, a guessed gender and repeats."""

from pathlib import Path

import pytest
from toys import messages, train_toy, write_log

from rejoinder import Responder
from rejoinder.dialogues.dialogue import ASSISTANT, USER, Turn
from rejoinder.recipes.loading import is_everyday, load_recipe, recipe_names
from rejoinder.safety.gender import GivenGenders
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.filters import FILTERS, FilterContext, Gate, Stage, apply_filters, filter_and_fill
from rejoinder.suggest.offence import ProfanityFilter
from rejoinder.suggest.types import GENDERED, WITHHELD, Candidate, Pool, Request

CASES = Path(__file__).parent / "cases" / "safety"
STORED = Path(__file__).parent / "stored" / "v3-tiny"


def listed(name):
    return (CASES / name).read_text("utf-8").splitlines()


def texts(answer):
    return [suggestion.text for suggestion in answer]


def test_the_filters_are_listed_in_the_order_of_their_stages():
    stages = [rule.stage.value for rule in FILTERS]
    assert stages == sorted(stages)


@pytest.mark.parametrize("text", ["", "...", "ab\ufffd", "a <|end|>", "a\x1b[2J"])
def test_a_broken_reply_is_dropped_even_if_the_only_other_is_cut_off(text):
    context = FilterContext(special_tokens=["<|end|>"])
    candidates = [Candidate(text), Candidate("It is", is_cut_off=True)]
    assert texts(apply_filters(Stage.DECODED, candidates, context).candidates) == ["It is"]


@pytest.mark.parametrize(
    ("offered", "shown"),
    [
        (["It is [word].", "Hello [your nam", "Hi name].", "It is here."], ["It is here."]),
        (["It is [word].", "Hello [your nam"], ["It is [word].", "Hello [your nam"]),
        (["[number]", "It is [number]."], ["It is [number]."]),
        (["[number]", "It is [word]."], ["[number]"]),
        (["[word]", "[your word], then."], ["[your word], then."]),
        (["Damn it.", "Damn."], []),
    ],
)
def test_a_soft_filter_keeps_all_only_if_none_would_be_left_however_they_are_checked(offered, shown):
    context = FilterContext(is_scrubbed=True, profanity=ProfanityFilter(polite=True, blocked=[]))
    together = filter_and_fill([Candidate(text) for text in offered], context, fill=list)
    gate = Gate(iter(offered), context, fill=list)
    assert texts(together.candidates) == [text for text in offered if gate.admit(text)] == shown
    assert together.reason == gate.reason == (None if shown else WITHHELD)


def test_a_memory_shows_no_misspelt_placeholder_that_its_network_wrote(monkeypatch):
    responder = Responder.load(STORED.with_name("v5-tiny"), {"reply.writing": True, "reply.scoring": False})

    def first_reply(written):
        monkeypatch.setattr(responder._generator, "propose", lambda jobs: [Pool([Candidate(written, -0.01, 5)])])
        return responder.suggest("I want a refund for my lamp.", always=True)[0].text

    assert first_reply("Thank you, we will check.") == "Thank you, we will check."
    assert "[your nam" not in first_reply("Thank you, [your nam we will check.")


def test_a_reply_of_blanks_alone_gives_way_to_one_that_says_something():
    responder = Responder.load(STORED)
    (question,) = responder.begin([responder.with_sides("Mail me at ivo@example.org")], Request(always=True))

    def shown(*written):
        return texts(filter_and_fill(list(map(Candidate, written)), FilterContext(), question.shown).candidates)

    assert shown("[noun] [name].", "$40!", "[your email]", "It is $40.") == ["ivo@example.org", "It is [price]."]
    assert shown("$40!") == ["[price]!"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("it has been approved", "it has been rejected"),
        ("we can do it", "we cannot do it"),
        ("it is possible", "it is impossible"),
        ("we have your parcel", "we no longer have your parcel"),
        ("it comes on Monday", "it comes on Tuesday"),
        ("it takes 3 days", "it takes 5 days"),
        ("it costs 1.50", "it costs 150"),
        ("it costs $5", "it costs €5"),
        ("the balance is 20", "the balance is -20"),
        ("you are on plan A", "you are on plan B"),
        ("it goes from Leeds to York", "it goes from York to Leeds"),
        ("we could send it", "we couldn't send it"),
        ("das ist möglich", "das ist nicht möglich"),
        ("可以退款", "不可以退款"),
    ],
)
def test_opposites_are_never_repeats_however_much_they_share(first, second):
    opening = "Thank you for waiting, we have looked into all of this with great care today and"
    assert not is_near_duplicate(f"{opening} {first}.", f"{opening} {second}.")


def test_both_of_two_approved_opposites_are_offered():
    approved = listed("approved-opposites.txt")
    responder = Responder.load(STORED, approved=approved)
    assert set(texts(responder.suggest("Where is my refund?", always=True))) == set(approved)
    assert texts(responder.suggest("Where is my refund?", always=True, others=approved[:1])) == approved[1:]


def test_an_approved_list_may_use_words_that_have_a_harmless_meaning():
    approved = [*listed("approved-harmless.txt"), "You will feel a small prick.", "Your bitch is due her jabs."]
    responder = Responder.load(STORED, approved=approved)
    assert [responder.suggest("Hello", prefix=reply[:5])[0].text for reply in approved] == approved


def test_a_word_with_two_meanings_is_withheld_only_in_its_offensive_one():
    offence = ProfanityFilter(polite=True, blocked=[])
    bad = [
        "What a retard.",
        "That's retarded",
        "Stop bitching.",
        "Coons.",
        "I will hurt you",
        "Quel idiot !",
        "fkn hell",
    ]
    fine = [
        *listed("approved-harmless.txt"),
        "Désolé pour ce retard.",
        "Votre cabine de douche arrive.",
        "Varan är slut.",
        "Just a niggle.",
        "It's a chink in the glass.",
        "Restart EA FC, please.",
        "It won't hurt you.",
    ]
    assert [text for text in bad + fine if offence.found_in(text)] == bad
    assert offence.found_in("You are such a retard.", is_approved=True)


def test_a_blocked_word_does_not_undo_its_stem():
    for entries in (listed("block-stem.txt"), listed("block-stem.txt")[::-1]):
        assert ProfanityFilter(polite=False, blocked=entries).found_in("It was refunded.")


@pytest.mark.parametrize(
    ("turns", "guesses", "fine"),
    [
        (["My doctor called."], ["What did he say?", "Ask her.", "She’s right.", "Nice guy."], ["What did they say?"]),
        (["Sarah is moving away."], ["I'll miss her."], ["I'll miss Sarah.", "Oh man, really?", "See you guys."]),
        (["My mother called."], ["What did he say?", "Yes, madam."], ["How is she?", "How is your mum?"]),
        (["My partner is late."], ["Is your husband okay?"], ["Is he or she okay?", "My wife says she is too."]),
        (["The baby is here!"], ["What's his name?", "Good girl!"], ["Is it a boy or a girl?"]),
        (["Hello sir. It broke."], ["Sorry, sir.", "Yes, ma'am.", "Hello Mr. [name].", "Yes, miss."], ["20 ms."]),
        (["Dear Sir or Madam, hello."], ["Dear Madam,", "Hello Ms Lee."], ["Dear Sir or Madam,", "Dear Sir/Madam,"]),
        (["This is Mrs Lee."], ["Yes, sir."], ["Hello Mrs Lee.", "Yes, madam."]),
        (["I'm a single dad."], ["Yes, madam."], ["Yes, sir."]),
        (["Can I help you, sir?", "A coffee."], ["Yes, madam."], ["Yes, sir."]),
        (["¿Y mi pedido?"], ["Sí, señora."], ["Ya lo he enviado.", "He comprobado.", "Son tres días."]),
        (["Wo ist es?"], ["Hallo Herr [name]."], ["Das kann man hier sehen.", "Wo kommt es her?"]),
    ],
)
def test_a_gender_must_be_given_by_the_conversation(turns, guesses, fine):
    sides = [ASSISTANT, USER][-len(turns) :]
    given = GivenGenders.in_turns(map(Turn, sides, turns))
    assert [reply for reply in guesses + fine if given.are_exceeded_by(reply)] == guesses


def test_a_model_guesses_no_gender_but_the_team_and_the_agent_may(tmp_path):
    log = [messages(f"{number} My friend is late.", "Tell him to hurry.") for number in range(40)]
    train_toy(write_log(tmp_path / "log", log), tmp_path / "model", settings={"training.steps": 40})
    responder, learned = Responder.load(tmp_path / "model"), "Tell him to hurry."
    assert "him" in " ".join(texts(responder.suggest("5 My brother is late.", always=True)))
    unknown = responder.suggest("5 My friend is late.", always=True)
    assert "him" not in " ".join(texts(unknown)) and (unknown or unknown.reason == GENDERED)
    for wish in ({"approved": [learned]}, {"prefix": "Tell him"}, {"prefix": "Tell him to "}):
        assert responder.suggest("5 My friend is here.", always=True, **wish)[0].text.startswith("Tell him")


def test_only_the_papers_own_recipes_are_raw(tmp_path):
    everyday = {name for name in recipe_names() if is_everyday(load_recipe(name, {"reply.polite": False}))}
    assert everyday >= {"pretrained", "tiny"} and not everyday & {"chvt", "gpt2", "plato"}
    (own := tmp_path / "own.toml").write_text('extends = "chvt"')
    assert is_everyday(load_recipe(own))
