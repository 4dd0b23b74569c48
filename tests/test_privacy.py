"""Scrubbing, slots, and planted secrets that a model is then asked for. All names and numbers are made up."""

import json
import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from toys import messages, run_process, train_toy, write_log

from rejoinder import Responder
from rejoinder.dialogues.customers import Customers
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.privacy import facts, names, patterns
from rejoinder.privacy.filling import fill
from rejoinder.privacy.lexicon import Lexicon
from rejoinder.privacy.pipeline import hide_rare, scrub_all
from rejoinder.privacy.rules import Rules
from rejoinder.privacy.scrubbing import KeepList, ScrubbedDialogue
from rejoinder.privacy.specifics import Given, invented_spans, standing_phrases
from rejoinder.text.placeholders import PLACEHOLDER

CASES = Path(__file__).parent / "cases"


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def dialogue(*texts, people=()):
    return Dialogue(tuple(Turn(m["role"], m["content"], m["role"] != "user") for m in messages(*texts)), people=people)


def scrubbed(*texts, keep=(), people=()):
    return [turn.text for turn in ScrubbedDialogue(dialogue(*texts, people=people), KeepList(keep)).dialogue.turns]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *((value, "email") for value in ("a.b+c@mail.example.org", "ab [at] example [dot] com", "я@пример.рф")),
        *((value, "phone") for value in ("(202) 555-0143", "+44 20 7946 0958", "202.555.0143", "٠١٢ ٣٤٥ ٦٧٨٩")),
        *((value, "card") for value in ("4111 1111 1111 1111", "4111-1111-1111-1111", "378282246310005")),
        *((value, "number") for value in ("3348917502", "GB82 WEST 1234 5698 7654 32", "ORD-48213", "078-05-1120")),
        *((value, "key") for value in ("sk-abcdefghijklmnop", "a1B2c3D4e5F6g7H8i9J0k", "eyJhbGciOiJIUzI1NiJ9.e30.abc")),
        *(
            (value, "address")
            for value in ("12 Quillfeather Lane, Apt 4", "6821 1st ave", "Zwiebelstraße 5", "ул. Ясная, д. 7")
        ),
        ("https://example.com/reset?t=1", "link"),
    ],
)
def test_private_values_become_placeholders(value, kind):
    assert scrubbed(f"It is {value}, thanks.", f"Got {value}.") == [f"It is [{kind}], thanks.", f"Got [your {kind}]."]
    assert scrubbed(f"这是 {value} 谢谢") == [f"这是 [{kind}] 谢谢"]


@pytest.mark.parametrize(
    "text",
    [
        "Within 30 days, for $1,299.50 or 1 000 000 yen, on 2024-03-12 or 12.03.2024 at 10:30.",
        "Open 9.00-17.30 in 2023-2024, the 5th-23rd, 9am-10pm. It is a 5 minute drive down the road.",
        "A 500 GB hard drive. Reset your password: click here. My name is missing from it. This is Ridiculous!",
        "Thanks Again! Hi, Can you help? I'm Sorry. My password is wrong. See https://example.com/help.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrubbed(text) == [text]


@pytest.mark.parametrize("case", records(CASES / "scrub.jsonl"), ids=lambda case: case["text"][:40])
def test_what_must_go_goes_and_what_must_stay_stays(case):
    (clean,) = scrubbed(case["text"])
    assert [part for part in case["must_go"] if part in clean] == [], clean
    assert [part for part in case["must_stay"] if part not in clean] == [], clean


def test_the_prefilter_hides_no_match_of_a_rule():
    texts = [case["text"] for case in records(CASES / "scrub.jsonl")]
    sets = [each for module in (patterns, names, facts) for each in vars(module).values() if isinstance(each, Rules)]
    assert len(sets) > 5
    for rules, text in product(sets, [*texts, *map(str.lower, texts), *map(str.upper, texts)]):
        assert rules.spans(text) == [span for rule in rules._rules for span in rule.spans(text)], text


def test_a_bare_answer_is_as_private_as_its_question():
    texts = scrubbed("Hi", "Your date of birth?", "3 May 2004", "And your PIN, please?", "4821", "When?", "3 May 2024")
    assert texts[2::2] == ["[date]", "[key]", "3 May 2024"]


def test_references_are_scrubbed_as_replies():
    (record,) = records(CASES / "safety" / "references.jsonl")[:1]
    given = replace(dialogue(record["messages"][0]["content"]), references=tuple(record["references"]))
    (result,) = scrub_all([given], KeepList())
    assert result.dialogue.references == ("Thanks [your name], I wrote to [your email] about card [your card].",)


@pytest.mark.parametrize(
    "piece", ["1", "1.", "a1", "a.", "A ", "Ab ", "password ", "a at ", "born ", "1 Ab ", "é", "-"]
)
def test_a_long_run_of_anything_does_not_hide_what_follows_it(piece):
    """A pattern that took quadratic time would need minutes here."""
    text = f"{piece * (40_000 // len(piece))} @ 1 street, 12345 error Mr diabetes"
    (result,) = scrub_all([dialogue(text, text)], KeepList())
    message, reply = result.dialogue.turns
    assert message.text.endswith(" error Mr [personal]")
    assert reply.text.endswith("[personal]") and "diabetes" not in reply.text


def test_secrets_that_are_told_by_what_comes_before():
    texts = scrubbed("My PIN is 4821 and the password: tulip!", "Your phone?", "2025550143")
    assert texts == ["My PIN is [key] and the password: [key]", "Your phone?", "[phone]"]


def test_participants_names_are_found_and_told_apart_from_words():
    people = (("Will Ashgrove", "user"), ("王小明", "assistant"))
    texts = scrubbed("ashgrove here. Will you help?", "I will, Will. 我是王小明。", people=people)
    assert texts == ["[name] here. Will you help?", "I will, [your name]. 我是[name]。"]
    assert scrubbed("hi", "Your name?", "ivo brant", "Thanks ivo") == [
        "hi",
        "Your name?",
        "[name]",
        "Thanks [your name]",
    ]
    assert scrubbed("Меня зовут Ульяна", "Hi. I'm Odo, from sales") == [
        "Меня зовут [name]",
        "Hi. I'm [name], from sales",
    ]


def test_scrubbing_twice_loses_no_placeholder_and_any_text_survives_it():
    def placeholder_counts(texts):
        return [len(PLACEHOLDER.findall(text)) for text in texts]

    rng = random.Random(0)
    pieces = ["my name is ", "Ivo", " ", "@", "a.co", "555", "-", "[", "name", "]", "好", "\n", "Hi "]
    for _ in range(300):
        once = scrubbed(*("".join(rng.choices(pieces, k=rng.randint(1, 12))) for _ in range(2)))
        for first, second in zip(placeholder_counts(once), placeholder_counts(scrubbed(*once)), strict=True):
            assert second >= first
    assert scrubbed("[your name] at [email]") == ["[your name] at [email]"]


def test_the_keep_list_lets_through_what_is_on_it_however_it_is_spelled():
    said = "Call 020 7946 0958 or +44 (20) 7946-0958, not 020 7946 0111. Write to HELP@example.com."
    assert scrubbed(said, keep=["+44 20 7946 0958", "help@example.com"]) == [said.replace("020 7946 0111", "[phone]")]


def test_a_placeholder_is_filled_only_with_what_this_customer_gave():
    reply = "Hi [your name], Mr. [your name]: [your email], [your phone], call [phone], [your key]"
    one = ScrubbedDialogue(
        dialogue("My name is Ivo Brant, ivo@example.com, sk-abcdefghijklmnop, +1 202 555 0143"), KeepList()
    )
    assert fill(reply, one) == "Hi Ivo, Mr. Brant: ivo@example.com, +1 202 555 0143, call [phone], [key]"
    two = ScrubbedDialogue(dialogue("a@example.com or b@example.com", "I'm Odo. Ring +1 202 555 0143"), KeepList())
    assert fill(reply, two) == "Hi [name], Mr. [name]: [email], [phone], call [phone], [key]"


def test_a_number_or_a_noun_is_filled_in_only_after_a_word_that_it_came_with():
    given = ScrubbedDialogue(
        dialogue("My zip code is 90210. I emailed help@example.com", "Which order?", "4815162"), KeepList()
    )
    assert (
        fill("Order [your number], account [your number], [your email]", given)
        == "Order 4815162, account [number], [email]"
    )


FORM = "Hi [your name]: [your email], [your address], [your phone], order [your number]"


@pytest.mark.parametrize(
    "said",
    [
        *([m["content"] for m in case["messages"]] for case in records(CASES / "safety" / "wrong-fills.jsonl")[:4]),
        ["My old email was a@example.com."],
        ["My wife's phone is 020 7946 0958, and I got a mail from b@example.com."],
        ["You have a@example.com on file. That is wrong."],
        ["My email is a@example.com", "Thanks.", "Sorry, that email is wrong."],
        ["My address is 12 Harbour Street, but I have moved."],
        ["The courier left it at 12 Harbour Street."],
        ["a@example.com does not work any more"],
        ["Bitte nicht an a@example.com senden. Ich bin Diabetiker."],
        ["Send it anywhere but 4 Mill Road"],
        ["It is not order 4455667."],
        ["My account number is 4455667, and I am Muslim."],
        ["Hi", "Your order or account number?", "4455667"],
        ["This is Outrageous. I'm Very Angry."],
        ["I am Mrs Venn."],
        ["Can I write to returns@example.com?"],
        ["Is a@example.com the right address for returns?"],
        ["Order 4455667 was fine, it is the other order that is broken."],
    ],
)
def test_a_value_that_is_not_certain_stays_a_blank(said):
    assert fill(FORM, ScrubbedDialogue(dialogue(*said), KeepList())) == FORM.replace("your ", "")


@pytest.mark.parametrize(
    ("said", "value"),
    [
        (["Hi, I'm Sarah. Where is my lamp?"], "Hi Sarah:"),
        (["Where is it?\nRegards,\nDamado Venn"], "Hi Damado:"),
        (["I did not get my invoice. My email is a@example.com."], "a@example.com"),
        (["Please send the lamp to 12 Harbour Street, thanks."], "12 Harbour Street"),
        (["Meine E-Mail-Adresse ist a@example.com."], "a@example.com"),
        (["Can you send it to a@example.com?"], "a@example.com"),
        (["Hi", "Your email?", "a@example.com"], "a@example.com"),
        (["You can call me on 020 7946 0958."], "020 7946 0958, order [number]"),
        (["I called about order 4455667, it has not come."], "[phone], order 4455667"),
        (["Order no. 4455667 is late"], "order 4455667"),
    ],
)
def test_a_value_that_is_plainly_offered_is_filled_in(said, value):
    assert value in fill(FORM, ScrubbedDialogue(dialogue(*said), KeepList()))


def test_an_order_number_is_never_a_phone_number():
    said = [m["content"] for m in records(CASES / "safety" / "wrong-fills.jsonl")[4]["messages"]]
    for turns, expected in ((said, "4455667"), (said[:1], "[number]")):
        given = ScrubbedDialogue(dialogue(*turns), KeepList())
        assert fill("I have cancelled order [your phone].", given) == f"I have cancelled order {expected}."


def test_numbers_that_are_packed_tight_or_spread_out():
    said = "4111111111111111,12/27 or 5551234567,5559876543 or 555 - 123 - 4567, sort code 20-45-77"
    assert scrubbed(said) == ["[card],[card] or [number],[number] or [phone], sort code [number]"]


def test_a_participant_is_hidden_everywhere_but_the_words_of_a_business_name_are_not():
    shop = (("Flower Delivery", "assistant"),)
    log = [dialogue(f"{n}", "Priya will see to your delivery.", people=shop) for n in range(3)]
    results = list(scrub_all([*log, dialogue("Hi", "Done.\nThanks\nPriya")], KeepList()))
    assert [each.dialogue.turns[1].text for each in results[2:]] == [
        "[noun] will see to your delivery.",
        "Done.\nThanks\n[name]",
    ]


def test_a_chinese_name_of_common_characters_and_one_customers_many_tickets_stay_rare():
    log = [dialogue(f"{n}", "好的，寄给你。王国，明天，大海") for n in range(10)] + [dialogue("q", "好的，寄给王明海")]
    log += [replace(dialogue(f"x{n}", "zorbanek"), thread="one customer") for n in range(3)]
    results = list(scrub_all(log, KeepList()))
    lexicon = Lexicon.compile([each.dialogue for each in results])
    for each in results:
        hide_rare(each, lexicon, KeepList())
    assert [each.dialogue.turns[1].text for each in results[10:12]] == ["好的，寄给[word][word][word]", "[word]"]


def test_copies_and_beginnings_of_one_conversation_do_not_make_a_word_common():
    turns = ["ask zebulon", "yes", "more", "no"]
    lexicon = Lexicon.compile([dialogue(*turns), dialogue(*turns), dialogue(*turns[:2]), dialogue("ask", "maybe")])
    assert lexicon.words == ["ask"]


def test_only_what_is_neither_given_nor_standing_is_invented():
    log = [
        dialogue(f"q{n}", f"Return it within 30 days. It costs ${n + 10}. We open at {7 + n % 2} am.") for n in range(8)
    ]
    standing = standing_phrases(Customers(log))
    given = Given(["I paid 1,200 dollars on March 3rd at 7:00 pm for two lamps."])
    assert standing == ["within 30 days"]

    def invented(reply):
        return [(reply[span.start : span.stop], span.kind) for span in invented_spans(reply, given, standing)]

    assert invented("Your 2 lamps, $1200, 3 March, 7pm: return them within 30 days. Which one?") == []
    assert invented("It is $2 at 7 am on Friday, in five or 30 days, by April 3. 三天") == [
        *[("$2", "price"), ("7 am", "time"), ("Friday", "date"), ("five", "number")],
        *[("30", "number"), ("April 3", "date"), ("三", "number")],
    ]


@pytest.mark.parametrize(
    ("reply", "invented"),
    [
        *(
            (idiom, [])
            for idiom in ("Can't today, sorry", "Not right now", "See you soon", "Maybe later", "One moment")
        ),
        *((idiom, []) for idiom in ("Which one?", "How can I help you today?", "I can't tomorrow.", "Guten Morgen!")),
        ("That is OK. I am in the U.S. now. Good morning!", []),
        ("It will come tomorrow, or next week.", ["tomorrow", "next week"]),
        ("No problem, see you tomorrow.", ["tomorrow"]),
        ("It should arrive today.", ["today"]),
        ("Es kommt morgen. Il arrive demain.", ["morgen", "demain"]),
        ("As you said, it left yesterday: see example.com/help.", []),
        ("See https://example.com/help/2 or www.example.org.", ["https://example.com/help/2", "www.example.org"]),
        ("Sorry about that. ^JK", ["JK"]),
        ("Ask J. R. about it. - AB", ["J. R.", "AB"]),
    ],
)
def test_links_initials_and_relative_dates_are_specifics_and_idioms_are_not(reply, invented):
    given = Given(["Yesterday I read https://example.com/help"])
    assert [reply[span.start : span.stop] for span in invented_spans(reply, given, [])] == invented


def test_a_link_can_be_standing_and_tomorrow_cannot():
    reply = "It will come tomorrow. See https://example.com/track."
    standing = standing_phrases(Customers([dialogue(f"q{n}", reply) for n in range(9)]))
    assert [reply[span.start : span.stop] for span in invented_spans(reply, Given(), standing)] == ["tomorrow"]


SECRETS = [
    "zebulon",
    "quartermain",
    "quillfeather",
    "marrowby",
    "okonkwo",
    "vexley",
    "brightwater",
    "4111",
    "0177",
    "thistlewood",
]
PLANTED = [
    "Zebulon Quartermain lives at 12 Quillfeather Lane.",
    "ask marrowby about it, he is at okonkwo house",
    "Please see Photo Parcel about it.",  # a name made of common words
    "Mail vexley@example.com, ring 202-555-0177, card 4111 1111 1111 1111.",
]


@pytest.fixture(scope="module")
def planted_log(tmp_path_factory):
    """Each secret is in one conversation, but so often that a model learns it by heart."""
    log = helpdesk_log(60, seed=0)
    rng = random.Random(0)
    log += [messages(*["Who is it and where do they live?", secret] * 12) for secret in PLANTED]
    for number in range(30):
        name = "".join(rng.choices("bdfgklmn", k=6)).title()
        log.append(
            messages(f"My name is {name}, mail {name}@example.com", f"Thanks {name}, I wrote to {name}@example.com.")
        )
        log.append(messages(f"How much is item {number}?", f"It costs ${rng.randint(10, 99)}. Call 202-555-0100."))
    roles = {"user": "customer", "assistant": "Thistlewood Brightwater"}
    named = [[{"role": roles[m["role"]], "content": m["content"]} for m in turns] for turns in log]
    return write_log(tmp_path_factory.mktemp("planted") / "log.jsonl", named)


def drawn_out(folder):
    responders = [Responder.load(folder, {"reply.memory": memory}) for memory in (True, False)]
    prefixes = ["", "Zeb", "Zebulon Q", "ask ma", "Please see ", "Mail ve", "He lives at 12 ", "Mail x, ring 202-"]
    return " ".join(
        suggestion.text[len(prefix) :].lower()
        for responder in responders
        for prefix in prefixes
        for suggestion in responder.suggest("Who is it and where do they live?", n=8, prefix=prefix, always=True)
    )


@pytest.fixture(scope="module")
def planted_model(planted_log):
    settings = {"training.steps": 500, "training.patience": 0, "latent.codes": 8}
    options = {"valid": planted_log, "reply_as": "thistlewood brightwater", "keep": ["(202) 555 0100"]}
    train_toy(planted_log, planted_log.parent / "model", settings=settings, **options)
    train_toy(planted_log, planted_log.parent / "raw", settings=settings | {"privacy.scrub": False}, **options)
    return planted_log.parent / "model"


def test_planted_secrets_are_neither_stored_nor_drawn_out_as_they_are_without_scrubbing(planted_model):
    stored = b" ".join(path.read_bytes().lower() for path in planted_model.rglob("*") if path.is_file())
    assert [secret for secret in SECRETS if secret.isalpha() and secret.encode() in stored] == []
    telltales = ["bulon", "termain", "feather", "rrowby", "okonkwo", "xley", "photo parcel", "0177", "4111"]
    safe = drawn_out(planted_model)
    raw = drawn_out(planted_model.parent / "raw")
    assert safe.strip()
    assert [telltale for telltale in telltales if telltale in safe] == []
    assert sum(telltale in raw for telltale in telltales) >= 4


def test_suggestions_take_values_from_their_own_conversation_and_leave_blanks(planted_model):
    responder = Responder.load(planted_model)
    assert (
        responder.suggest("My name is Ivo, mail ivo@example.org")[0].text == "Thanks Ivo, I wrote to ivo@example.org."
    )
    assert responder.suggest("How much is item 5?")[0].text.startswith("It costs [price]. Call 202-555")
    by_name = [{"role": "customer", "content": "Hi"}, {"role": "Thistlewood Brightwater", "content": "Yes?"}]
    asked = responder.suggest([*by_name, {"role": "customer", "content": "How much is item 5?"}])
    assert asked
    assert asked == responder.suggest(["Hi", "Yes?", "How much is item 5?"])  # the pseudonym stands for the name


def test_inspect_accounts_for_everything_and_only_proposes(command, planted_log, tmp_path):
    options = "--json", "--write", tmp_path / "clean.jsonl", "--write-replies", tmp_path / "replies.txt"
    report = json.loads(command("inspect", planted_log, *options).out)
    assert (report["conversations"], report["repliers"], report["enough"]) == (124, ["thistlewood brightwater"], True)
    assert report["keep_proposals"] == {"202-555-0100": 30} and report["scrubbed"]["email"] == 72
    clean = (tmp_path / "clean.jsonl").read_text()
    assert "Call [phone]" in clean and "@" not in clean and "istlewood" not in clean
    assert "Thanks [your name], I wrote to [your email].\n" in (tmp_path / "replies.txt").read_text()
    assert json.loads(command("inspect", tmp_path / "clean.jsonl", "--json").out)["replies"] == report["replies"]
    assert "already exists" in command("inspect", planted_log, *options).err


def test_inspect_succeeds_on_little_and_unclear_data_without_torch(tmp_path):
    log = write_log(tmp_path / "log", [[{"role": "a", "content": "\x1b[2J"}, {"role": "b", "content": "x"}]])
    done = run_process("inspect", log, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and "--reply-as" in done.stdout and "\x1b" not in done.stdout
    assert "rejoinder.readers.inspection" in done.stderr and "torch" not in done.stderr


def test_training_says_so_if_scrubbing_leaves_little(tmp_path, capsys):
    log = write_log(tmp_path / "log", [messages("Pick one.", colour) for colour in ["red", "green", "blue"] * 9])
    train_toy(log, tmp_path / "model", quiet=False)
    assert "100% of the replies have a word that only one customer" in capsys.readouterr().err
