"""Exports of helpdesks, mail programs and chat apps give the conversations that people had."""

import json
import random
import shlex
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest

from rejoinder import RejoinderError
from rejoinder.dialogues.dialogue import as_lines
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.readers import read_dialogues
from rejoinder.readers.intake import Intake
from rejoinder.suggest.situation import as_dialogue

CASES = Path(__file__).parent / "cases"
SAMPLES = sorted(f for f in (CASES / "read").iterdir() if not f.name.endswith((".want.json", ".args")))
ASKED = "Où est ma lampe?"
TOLD = "Elle arrive à midi."
EXCHANGE = [["user", ASKED], ["assistant", TOLD]]


def sided(*paths, reply_as=(), intake=None):
    dialogues = read_dialogues(paths, intake)
    repliers = choose_repliers(dialogues, reply_as)
    return [assign_roles(dialogue, repliers) for dialogue in dialogues]


def said(dialogues):
    return [[[turn.speaker, turn.text] for turn in each.turns] for each in dialogues if each.reply_indices()]


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict | list) else content
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_sample_gives_its_conversations(sample):
    arguments = sample.with_suffix(".args")
    words = shlex.split(arguments.read_text()) if arguments.exists() else []
    options = list(zip(words[::2], words[1::2], strict=True))
    intake = Intake(dict(value.split("=") for option, value in options if option == "--column"))
    dialogues = sided(sample, reply_as=[value for option, value in options if option == "--reply-as"], intake=intake)
    written = [[[m["role"], m["content"]] for m in json.loads(line)["messages"]] for line in as_lines(dialogues)]
    assert written == json.loads(sample.with_suffix(".want.json").read_text())


@pytest.mark.parametrize("sample", [f for f in SAMPLES if f.suffix == ".json"], ids=lambda path: path.name)
def test_a_damaged_export_gives_conversations_or_a_message(tmp_path, sample):
    rng = random.Random(0)
    for _ in range(40):
        whole = node = json.loads(sample.read_text())
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.2:
                break
            node = node[key]
        node[key] = rng.choice([None, 3, [], {}, "", "x", [[]], [None], {"a": 1}])
        try:
            assert read_dialogues([saved(tmp_path, {"log.json": whole}) / "log.json"])
        except RejoinderError as error:
            assert "log.json" in str(error)


def test_an_odd_record_is_skipped_and_counted(tmp_path):
    whole = json.dumps({"messages": [{"role": role, "content": text} for role, text in EXCHANGE]})
    saved(tmp_path, {"log.jsonl": f'{whole}\n{{"messages": [{{"content": "Hi"}}]}}\n{whole}\nnull\n'})
    intake = Intake()
    assert said(sided(tmp_path, intake=intake)) == [EXCHANGE] * 2
    assert intake.dropped.total() == 2 and "line 2: message 1" in intake.notes.pop()
    intake = Intake()
    dialogues = sided(CASES / "safety/telegram-unsupported.json", reply_as=["Shop"], intake=intake)
    assert said(dialogues) == [[["user", "Is it in stock?"], ["assistant", "Yes."]]] * 2 and intake.dropped.total() == 1


@pytest.mark.parametrize(
    "content",
    ["[]", {"messages": []}, {"id": 2, "requester_id": 1}, "chat,role,text\n", "1/2/25, 10:10 - A: <Media omitted>"],
)
def test_a_file_that_yields_nothing_is_an_error(tmp_path, content):
    with pytest.raises(RejoinderError, match=r"log\.txt: there are no messages"):
        read_dialogues([saved(tmp_path, {"log.txt": content}) / "log.txt"])


def event(number, author, body, ticket=7, **more):
    comment = {"id": number, "event_type": "Comment", "author_id": author, "body": body, "public": True} | more
    return {"ticket_id": ticket, "timestamp": 1742206200 + number, "child_events": [comment]}


def chatwoot(number, kind, content, sender, **more):
    fields = {"id": number, "conversation_id": 4, "message_type": kind, "content": content}
    return fields | {"sender": sender and {"type": sender, "id": 1}} | more


def part(kind, author, body, **more):
    return {"part_type": kind, "author": {"type": author, "id": 1} | more, "body": f"<p>{body}</p>"}


def scout(kind, author, body, state="published"):
    return {"type": kind, "createdBy": {"type": author}, "body": body, "state": state}


CREATED = {"ticket_id": 7, "child_events": [{"event_type": "Create", "requester_id": 1}]}
HELPDESKS = {
    "zendesk events in overlapping pages": {
        "1.json": {"ticket_events": [CREATED, event(1, 1, ASKED), event(2, 2, "secret", public=False)]},
        "2.json": {"ticket_events": [event(1, 1, ASKED), event(3, 2, TOLD), event(4, -1, "auto")]},
    },
    "zendesk events alone": {"1.json": [event(1, 1, ASKED), event(3, 2, TOLD)]},
    "chatwoot pages": {
        "1.json": {"payload": [chatwoot(5, 1, "auto", None), chatwoot(6, 1, TOLD, "user")]},
        "2.json": {
            "payload": [
                chatwoot(1, 0, ASKED, "contact"),
                chatwoot(2, 1, "secret", "user", private=True),
                chatwoot(3, 1, "auto", "captain_assistant"),
                chatwoot(4, 2, "Assigned to Bo", None),
            ]
        },
    },
    "chatwoot conversations": {
        "1.json": {
            "data": {"payload": [{"messages": [chatwoot(1, 0, ASKED, "contact"), chatwoot(2, 1, TOLD, "user")]}]}
        }
    },
    "freshdesk apart": {
        "tickets.json": [{"id": 7, "requester_id": 1, "description_text": ASKED}],
        "7.json": [
            {"ticket_id": 7, "incoming": False, "source": 8, "body_text": "secret"},
            {"ticket_id": 7, "incoming": False, "body": f"<div>{TOLD}</div><div>Regards,<br>Ana</div>"},
        ],
    },
    "intercom list": {
        "1.json": {
            "conversations": [
                {
                    "source": part("comment", "lead", ASKED),
                    "conversation_parts": [
                        part("comment", "bot", "auto"),
                        part("comment", "admin", "auto", from_ai_agent=True),
                        part("note_and_reopen", "admin", "secret"),
                        part("close", "admin", TOLD),
                    ],
                }
            ]
        }
    },
    "help scout": {
        "1.json": {
            "primaryCustomer": {"id": 1},
            "_embedded": {
                "threads": [
                    scout("message", "user", "secret", state="draft"),
                    scout("message", "user", TOLD),
                    scout("note", "user", "secret"),
                    scout("customer", "customer", ASKED),
                ]
            },
        }
    },
    "a transcript as one text": {"1.json": {"customer_id": 1, "transcript": f"Customer: {ASKED}\nAgent: {TOLD}"}},
    "single messages of two conversations": {
        "1.json": [
            {"chat_id": 1, "customer_id": 1, "role": "user", "content": ASKED},
            {"chat_id": 2, "role": "user", "content": "Hi"},
            {"chat_id": 1, "role": "assistant", "content": [{"type": "reasoning", "text": "secret"}]},
            {"chat_id": 1, "role": "assistant", "channel": "analysis", "content": "secret"},
            {"chat_id": 1, "role": "assistant", "content": TOLD},
        ]
    },
}


@pytest.mark.parametrize("export", HELPDESKS)
def test_a_helpdesks_export_gives_the_exchange_and_its_customer(tmp_path, export):
    dialogues = sided(saved(tmp_path, HELPDESKS[export]))
    assert said(dialogues) == [EXCHANGE] and dialogues[0].customer_ids == ("1",)


def test_a_slack_zip_with_threads_and_names_apart(tmp_path):
    def post(second, user, text, **more):
        return {"type": "message", "ts": f"17422062{second:02}.000100", "user": user, "text": text} | more

    thread = {"thread_ts": "1742206201.000100"}
    members = {
        "channels.json": [{"id": "C1", "name": "help"}],
        "help/2025-03-17.json": [post(1, "U1", "<@U2> see <https://a.example|this> &amp; <#C1|help>", **thread)],
        "help/2025-03-18.json": [
            post(2, "U1", ASKED),
            post(3, "U2", "Seen.", **thread),
            post(4, "U3", "auto", bot_id="B1"),
            post(5, "U2", TOLD),
        ],
        "users.json": [{"id": "U1", "name": "bruno"}, {"id": "U2", "profile": {"real_name": "Ana"}}],
    }
    with zipfile.ZipFile(tmp_path / "slack.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, json.dumps(content))
    dialogues = sided(tmp_path / "slack.zip", reply_as=["Ana"])
    assert said(dialogues) == [[["user", "@Ana see this & #help"], ["assistant", "Seen."]], EXCHANGE]
    assert dialogues[0].customer_ids == ("U1",)


def test_discord_and_messenger_lose_their_notices(tmp_path):
    lines = [("Bruno", ASKED, "Default"), ("Ana", "Ana sent an attachment.", "Call"), ("Ana", TOLD, "Reply")]
    discord = [
        {"type": kind, "timestamp": "2025-03-17T10:00Z", "author": {"name": who}, "content": text}
        for who, text, kind in lines
    ]
    messenger = [{"sender_name": who, "timestamp_ms": 1742206200000, "content": text} for who, text, _ in lines[::-1]]
    saved(tmp_path, {"1.json": {"guild": {}, "channel": {}, "messages": discord}, "2.json": {"messages": messenger}})
    assert said(sided(tmp_path, reply_as=["Ana"])) == [EXCHANGE] * 2


def mail(number, sender, to, body, subject="Lamp", answers=None, **content):
    made = EmailMessage()
    headers = {"From": sender, "To": to, "Subject": subject, "Message-ID": f"<{number}@example.com>"}
    for name, value in (headers | {"Date": f"Mon, 17 Mar 2025 10:0{number}:00 +0000"}).items():
        made[name] = value
    if answers:
        made["In-Reply-To"] = f"<{answers}@example.com>"
    made.set_content(body, **content)
    return made.as_bytes()


BUYER, HELP = "Zoé Keel <zoe@example.com>", "help@example.org"
MAILS = [
    mail(5, HELP, BUYER, f"<p>{TOLD}</p><blockquote type=cite>?</blockquote>", "Re: Lamp", 1, subtype="html"),
    mail(1, BUYER, HELP, ASKED, charset="cp1252", cte="8bit"),
    mail(2, HELP, "boss@example.org", "secret", "Fwd: Lamp", 1),
    mail(3, HELP, "depot@example.net", "secret", "Fwd: Lamp", 1),
    mail(4, "depot@example.net", HELP, "secret", "Re: Fwd: Lamp", 3),
    mail(6, BUYER, HELP, "Спасибо", "RE: Lamp", charset="koi8-r", cte="base64"),
    b"Subject: no sender\nFrom:\n\nHello",
]


def test_mail_is_threaded_across_files_without_what_the_team_says_aside(tmp_path):
    files = {f"box/{number}.eml": content for number, content in enumerate(MAILS)}
    mbox = b"".join(b"From x Mon Mar 17 10:00:00 2025\n" + content + b"\n" for content in MAILS * 2)
    saved(tmp_path, files | {"all.mbox": mbox, "windows.mbox": mbox.replace(b"\n", b"\r\n")})
    whole = sorted(tmp_path.glob("box/*"))[:-1]
    for paths in ([tmp_path / "box"], whole, [tmp_path / "all.mbox"], [tmp_path / "windows.mbox"]):
        dialogues = sided(*paths, reply_as=[HELP])
        assert said(dialogues) == [[["user", f"Lamp\n{ASKED}"], ["assistant", TOLD], ["user", "Спасибо"]]]
        assert dialogues[0].customer_ids == ("zoe@example.com",) and ("Zoé Keel", "user") in dialogues[0].people


@pytest.mark.parametrize(
    ("morning", "noon", "night"),
    [
        ("17.03.25, 11:40 vorm. -", "17.03.25, 1:05 nachm. -", "17.03.25, 11:05 nachts -"),
        ("17/3/25 11:40 de la mañana -", "17/3/25 1:05 de la tarde -", "17/3/25 11:05 de la noche -"),
        ("2025-03-17, 11 h 40 -", "2025-03-17, 13 h 05 -", "2025-03-17, 23 h 05 -"),
        ("17/03/2025 à 11:40 -", "17/03/2025 à 13:05 -", "17/03/2025 à 23:05 -"),
        ("17.03.2025 ÖÖ 11:40 -", "17.03.2025 ÖS 1:05 -", "17.03.2025 ÖS 11:05 -"),
        ("11:40, 17/03/2025 -", "13:05, 17/03/2025 -", "23:05, 17/03/2025 -"),
        ("[11:40 AM, 3/17/2025]", "[1:05 PM, 3/17/2025]", "[11:05 PM, 3/17/2025]"),
        ("2025/3/17 上午11:40 -", "2025/3/17 下午1:05 -", "2025/3/17 晚上11:05 -"),
        ("2025. 3. 17. 오전 11:40 -", "2025. 3. 17. 오후 1:05 -", "2025. 3. 17. 오후 11:05 -"),
        ("١٧/٣/٢٠٢٥، ١١:٤٠ ص -", "١٧/٣/٢٠٢٥، ١:٠٥ م -", "١٧/٣/٢٠٢٥، ١١:٠٥ م -"),
        ("[29/2/2567 BE 11:40:00]", "[29/2/2567 BE 13:05:00]", "[29/2/2567 BE 23:05:00]"),
        ("17 Mar 2025, 11:40 -", "17 Mar 2025, 13:05 -", "17 Mar 2025, 23:05 -"),
    ],
)
def test_whatsapp_in_other_locales(tmp_path, morning, noon, night):
    chat = f'{morning} Bo "B" K: {ASKED}\n{noon} Ana: {TOLD}\n{night} Bo "B" K: {ASKED}\n{night} Ana: {TOLD}\n'
    assert said(sided(saved(tmp_path, {"chat.txt": chat}), reply_as=["Ana"])) == [EXCHANGE] * 2


def with_mark(mark):
    note = {"role": "assistant", "content": "secret"} | mark
    return [{"role": "user", "content": ASKED}, note, {"role": "assistant", "content": TOLD}]


@pytest.mark.parametrize(
    "mark",
    [
        {"isInternal": "t"},
        {"Privé": "oui"},
        {"visible_to_customer": False},
        {"agent_only": 1},
        {"sent_to_customer": "no"},
        {"not_public": True},
        {"hidden": True},
        {"visibility": "agents"},
        {"audience": "internal"},
        {"channel": {"name": "internal"}},
        {"metadata": {"private": True}},
        {"category": "Internal note"},
        {"Typ": "Interne Notiz"},
        {"role": "private_note"},
        {"role": "Ana (internal)"},
    ],
    ids=str,
)
def test_a_note_is_neither_learned_nor_read(tmp_path, mark):
    assert said(sided(saved(tmp_path, {"log.json": {"messages": with_mark(mark)}}))) == [EXCHANGE]
    assert [turn.text for turn in as_dialogue(with_mark(mark), "It").turns] == [ASKED, TOLD]


@pytest.mark.parametrize("mark", [{"internal_id": 1}, {"notes": "Call back"}, {"private": None}, {"type": "Email"}])
def test_a_field_that_marks_no_note_drops_nothing(mark):
    assert len(as_dialogue(with_mark(mark), "It").turns) == 3


@pytest.mark.parametrize(
    ("mark", "answer", "is_kept"),
    [
        ({"type": "sidebar"}, {"spoken": "Sidebar,other"}, True),
        ({"type": "sidebar"}, {"spoken": "other"}, False),
        ({"backoffice_note": True}, {"private": "backoffice_note"}, False),
        ({"visible_in_widget": False}, {"public": "visible_in_widget"}, False),
        ({"private_customer": True}, {"private": "none"}, True),
    ],
)
def test_what_may_mark_a_note_is_asked_about(tmp_path, mark, answer, is_kept):
    saved(tmp_path, {"log.json": {"messages": with_mark(mark)}})
    with pytest.raises(RejoinderError, match=f"private note.*--column {next(iter(answer))}="):
        sided(tmp_path)
    with pytest.raises(RejoinderError, match="private note"):
        as_dialogue(with_mark(mark), "It")
    reply = f"secret\n{TOLD}" if is_kept else TOLD
    assert said(sided(tmp_path, intake=Intake(answer))) == [[["user", ASKED], ["assistant", reply]]]
