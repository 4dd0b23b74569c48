"""Reading macros, and finding the one that answers a conversation."""

import csv
import json
import random
import time

import numpy as np
import openpyxl
import pytest
from word_encoder import encode

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Turn
from rejoinder.errors import RejoinderError
from rejoinder.readers.macros import Macro, as_macros, read_macros
from rejoinder.suggest.macros import WORTH_SHOWING, MacroIndex
from rejoinder.suggest.types import Request

HTML = "<p>Hi {{ticket.requester.first_name}},</p><p>Fish &amp; chips are free.</p>"
PLAIN = "Hi {{contact.first_name}},\r\n \r\n\r\nFish & chips are free."
READ = Macro("Hi [your name],\n\nFish & chips are free.", "Food")


def zendesk(title, active=True, **actions):
    return {"title": title, "active": active, "actions": [{"field": k, "value": v} for k, v in actions.items()]}


EXPORTS = {
    "zendesk": {
        "macros": [
            zendesk("Food", status="solved", comment_value_html=HTML, comment_mode_is_public="true"),
            zendesk("Old", active=False, comment_value="Gone."),
            zendesk("Note", comment_value="Watch this one.", comment_mode_is_public="false"),
            zendesk("Note", comment_value="Watch that one.", comment_mode_is_public=False),
            zendesk("Close", status="solved", subject="Done"),
        ],
        "next_page": None,
    },
    "zendesk with a channel": {"macro": zendesk("Food", comment_value=["channel:all", PLAIN])},
    "chatwoot": [{"id": 1, "short_code": "Food", "content": PLAIN}],
    "freshdesk": {"name": "Folder", "canned_responses": [{"title": "Food", "content": "Hi", "content_html": HTML}]},
    "intercom": {"type": "list", "data": [{"type": "macro", "name": "Food", "body": HTML, "body_text": "Hi"}]},
    "help scout": {
        "name": "Food",
        "text": "Hi {%customer.firstName,fallback=there%},<br /><br />Fish &amp; chips are free.",
    },
    "help scout's chat": [{"name": "Food", "text": None, "chatText": PLAIN}],
}


def written(tmp_path, text, name="macros.json"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", EXPORTS)
def test_a_helpdesks_export_gives_only_what_a_customer_may_be_sent(tmp_path, name, indent):
    assert read_macros(written(tmp_path, json.dumps(EXPORTS[name], indent=indent))) == [READ]


def test_html_keeps_addresses_items_and_quotes(tmp_path):
    body = (
        '<p>See <a target="_blank" href="https://example.com/?a=1&amp;b=2">this page</a> or '
        '<a href="mailto:a@example.com">a@example.com</a>.</p><ul><li><p>One</p></li><li>Two</li></ul>'
        "<blockquote>Mind the gap</blockquote>"
    )
    assert read_macros(written(tmp_path, json.dumps({"body": body})))[0].text.splitlines() == [
        "See this page (https://example.com/?a=1&b=2) or a@example.com.",
        "",
        "- One",
        "- Two",
        "Mind the gap",
    ]


def test_a_table_is_read_however_it_was_saved(tmp_path):
    rows = [["Our macros"], ["Id", "Body", "Title", "Active"], [1, PLAIN, "Food", True], [2, "Gone.", "Old", False]]
    book = openpyxl.Workbook()
    book.active.append(["Ask Sam before changing these"])
    sheet = book.create_sheet("Macros")
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "macros.xlsx")
    assert read_macros(tmp_path / "macros.xlsx") == [READ]
    for name, separator, encoding in [("a.csv", ",", "utf-8-sig"), ("b.csv", ";", "cp1252"), ("c.txt", "\t", "utf-16")]:
        with (tmp_path / name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
        assert read_macros(tmp_path / name) == [READ]


@pytest.mark.parametrize("first", ["{{agent.name}} here.", "[name] here.", "[{{ticket.id}}] Noted.", "Text", "Macro"])
def test_a_plain_list_is_not_taken_for_json_or_a_table(tmp_path, first):
    found = read_macros(written(tmp_path, f"{first}\nUse <b>, then \\n save.\n\n{first}\n", "list.txt"))
    assert found == [*as_macros([first]), Macro("Use <b>, then\nsave.")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", " \n", "empty"),
        ("a.json", '{"macros": [{"title": "A"', "cut off"),
        ("a.json", '// exported\n{"macros": []}', "line 1: not one whole JSON value"),
        ("a.csv", "title,body,Internal\nNote,Watch this one.,Yes\n", "no active macro"),
        ("a.json", '{"macros": []}', "no active macro"),
        ("a.json", '[{"name": "A", "preview": "Hi there, we"}]', "only a preview"),
        ("a.json", '[{"title": "A", "body": "B"}, {"id": 2}]', "entry 2: not a macro"),
        ("a.json", '{"data": ' * 20 + "[]" + "}" * 20, "not a macro"),
        ("a.csv", "Food,Fish is free.\nDrink,Tea is free.\n", "no column of macros"),
        ("a.csv", "title,body\nFood,Fish, chips and peas\n", "line 2"),
        ("a.txt", "x" * 10_001, "10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(RejoinderError, match=cause):
        read_macros(written(tmp_path, text, name))


def test_variables_become_blanks_and_other_braces_stay():
    text = "{{ user.email_address }} {{agent.phoneNumber}} {%user.firstName%} {{{x}}} {% if a.b %} {a}"
    assert as_macros(text) == [Macro("[email] [phone] [name] [word] {% if a.b %} {a}")]


def test_any_json_is_read_or_refused(tmp_path):
    rng, keys = random.Random(0), ["macros", "actions", "field", "value", "body", "title", "active", "data"]

    def value(depth):
        if depth > 3 or rng.random() < 0.3:
            return rng.choice([None, 1, 1.5, True, "", "comment_value", "<p>Hi</p>", "\ud800", "{{"])
        if rng.random() < 0.4:
            return [value(depth + 1) for _ in range(rng.randrange(3))]
        return {key: value(depth + 1) for key in rng.sample(keys, 2)}

    found = []
    for _ in range(300):
        try:
            found += read_macros(written(tmp_path, json.dumps({"macros": value(1)})))
        except RejoinderError as error:
            assert "macros.json" in str(error)
    assert found and all(macro.text.encode() for macro in found)


REFUND, DOGS, PARKING, INVOICE = range(4)
MACROS = [
    "Hi {{first_name}}, I have issued your refund. It takes five days.",
    "Hi {{first_name}}, dogs are welcome.",
    Macro("Hi {{first_name}}, use the garage behind the house.", title="Parking"),
    "Hi {{first_name}}, the invoice for your order is attached. Thanks, and goodbye!",
]
ASKED = "Can I get a refund?"


def shown(texts, encoder):
    turns = [Turn(ASSISTANT, text[2:]) if text.startswith("> ") else Turn(USER, text) for text in texts]
    chances = MacroIndex(as_macros(MACROS), encoder).chances(turns)
    assert chances.min() >= 0 and chances.sum() <= 1 + 1e-9
    return [row for row in np.argsort(-chances) if chances[row] >= WORTH_SHOWING]


@pytest.mark.parametrize("encoder", [None, encode], ids=["by words", "by meaning"])
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([ASKED], [REFUND]),
        (["Hello! Is there parking? Thanks."], [PARKING]),
        (["thanks, bye"], []),
        (["My order number is 48213."], []),
        (["Where is the invoice for order 48213?"], [INVOICE]),
        (["Who painted this?"], []),
        ([], []),
        ([ASKED, "> What is your order number?", "Order 48213"], [REFUND]),
        ([ASKED, "> Please send your name.", "Orla Venn", "> One moment.", "ok thanks"], [REFUND]),
        ([ASKED, "> One moment."], [REFUND]),
        ([ASKED, "> One moment.", "Never mind, bye"], []),
        ([ASKED, "> One moment.", "Who painted this?"], []),
        ([ASKED, "> One moment.", "Are dogs welcome?"], [DOGS]),
        ([ASKED, "> The money is on its way back. Anything else?", "ok"], []),
        ([ASKED, "> Hi Orla, I have issued your refund. It takes five days.", "And my refund?"], []),
        ([ASKED, "> Where did you pay?", "In the garage."], [REFUND]),
        (["Are dogs welcome?", "> Hi Orla, dogs are welcome.", ASKED], [REFUND]),
    ],
)
def test_a_macro_is_offered_while_its_question_is_open(texts, expected, encoder):
    assert shown(texts, encoder) == expected


def test_meaning_finds_what_words_cannot():
    assert shown(["Can I bring my labrador?"], encode) == [DOGS]
    assert shown(["Can I bring my labrador?"], None) == []


def test_a_list_in_another_language_is_ranked_by_words():
    macros = ["Wir haben Ihre Bestellung storniert.", "Die Rechnung ist in Ihrem Konto."]
    index = MacroIndex(as_macros(macros), lambda texts: pytest.fail("The encoder knows only English."))
    assert index.chances([Turn(USER, "Wo finde ich meine Rechnungen?")]).argmax() == 1


def test_a_list_is_encoded_once():
    encoded = []

    def counting(texts):
        encoded.extend(texts)
        return encode(texts)

    MacroIndex(as_macros(MACROS), counting)
    before = len(encoded)
    MacroIndex(as_macros(MACROS), counting)
    assert len(encoded) == before > len(MACROS)


@pytest.mark.parametrize("piece", ["1", "a ", "1 ", "@", "anything else ", "<a href='x' ", "{{"])
def test_long_and_odd_texts_take_little_time(tmp_path, piece):
    text, start = piece * (9000 // len(piece)), time.process_time()
    index = MacroIndex(read_macros(written(tmp_path, json.dumps([{"body": text}, {"body": "Hi."}]))))
    index.chances([Turn(USER, text * 10), Turn(ASSISTANT, text * 10), Turn(USER, text)])
    assert time.process_time() - start < 1


def test_paragraphs_are_kept_and_can_be_completed(tmp_path):
    listed = read_macros(written(tmp_path, "Thank you for writing. \\n \\n It has been sent.\n\nBye.\n", "macros.txt"))
    assert listed == [Macro("Thank you for writing.\n\nIt has been sent."), Macro("Bye.")]
    offers = MacroIndex(listed).offers([Turn(USER, "Hello")], Request(prefix="Thank you for writing.\n\nIt h").prefix)
    assert [text for text, _ in offers] == [listed[0].text]
