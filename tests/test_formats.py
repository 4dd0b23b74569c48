"""Each format gives the same conversations, however it was saved."""

import csv
import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from rejoinder import RejoinderError
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.readers import read_dialogues, text
from rejoinder.readers.intake import Intake
from rejoinder.readers.times import seconds

ASKED = "Où est ma lampe?"
TOLD = "Elle arrive, merci."
EXCHANGE = [[("user", ASKED), ("assistant", TOLD)]]


def read(path, reply_as=(), **options):
    dialogues = read_dialogues([path], Intake(**options))
    sided = (assign_roles(dialogue, choose_repliers(dialogues, reply_as)) for dialogue in dialogues)
    return [[(turn.speaker, turn.text) for turn in dialogue.turns] for dialogue in sided]


def saved(folder, content, name="log"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return file.getvalue()


def comment(author, body, minute, **more):
    return {"author_id": author, "body": body, "public": True, "created_at": f"2024-01-02T10:0{minute}:00Z"} | more


COMMENTS = [comment(2, TOLD, 5), comment(2, "secret", 2, public=False), comment(-1, "auto", 1), comment(1, ASKED, 0)]
RECORDS = {
    "prompt": {"prompt": ASKED, "completion": TOLD},
    "prompt lists": {
        "prompt": [{"role": "user", "content": ASKED}],
        "completion": [{"role": "assistant", "content": TOLD}],
    },
    "sharegpt": {
        "system": "secret",
        "conversations": [
            {"from": "human", "value": ASKED},
            {"from": "observation", "value": "x"},
            {"from": "gpt", "value": TOLD},
        ],
    },
    "parlai": {"dialog": [[{"id": "customer", "text": ASKED}, {"id": "agent", "text": TOLD}]]},
    "google": {
        "entries": [
            {"text": TOLD, "role": "AGENT", "start_timestamp_usec": 9_000_000},
            {"text": "auto", "role": "AUTOMATED_AGENT", "start_timestamp_usec": 50_000},
            {"text": ASKED, "role": "END_USER", "start_timestamp_usec": 0},
        ]
    },
    "zendesk ticket": {"requester_id": 1, "comments": COMMENTS},
    "zendesk users": {"comments": COMMENTS, "users": [{"id": 1, "role": "end-user"}, {"id": 2, "role": "admin"}]},
}


@pytest.mark.parametrize("kind", RECORDS)
def test_json_records_alone_in_lines_in_an_array_or_under_a_key(tmp_path, kind):
    record = RECORDS[kind]
    for indent in (None, 2):
        assert read(saved(tmp_path, json.dumps(record, indent=indent))) == EXCHANGE
        assert read(saved(tmp_path, json.dumps([record] * 2, indent=indent))) == EXCHANGE * 2
        assert read(saved(tmp_path, json.dumps({"data": [record] * 2}, indent=indent))) == EXCHANGE * 2
    assert read(saved(tmp_path, f"{json.dumps(record)}\r\n\r\n{json.dumps(record)}")) == EXCHANGE * 2


@pytest.mark.parametrize("kind", RECORDS)
def test_a_damaged_record_gets_a_message_and_never_a_traceback(tmp_path, kind):
    rng = random.Random(0)
    refused = 0
    for _ in range(80):
        record = node = json.loads(json.dumps(RECORDS[kind]))
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or rng.random() >= 0.8:
                break
            node = node[key]
        node[key] = rng.choice([None, 3, [], {}, "", [[]], [None], {"a": 1}])
        try:
            read_dialogues([saved(tmp_path, json.dumps(record))])
        except RejoinderError:
            refused += 1
    assert refused


def test_telegram(tmp_path):
    def message(name, said, hour, **more):
        return {"type": "message", "date": f"2024-01-02T{hour:02}:00:00", "from": name, "text": said} | more

    log = [
        {"type": "service", "date": "2024-01-02T00:00:00", "text": ""},
        message("Customer", ["Où est ", {"type": "bold", "text": "ma lampe"}, "?"], 1),
        message("Agent", "", 1, photo="x.jpg"),
        message("Agent", "secret", 1, forwarded_from="Somebody"),
        message("Agent", TOLD, 2),
        message("Customer", ASKED, 9),
        message("Agent", TOLD, 9),
    ]
    for export in ({"messages": log}, {"chats": {"list": [{"messages": log}, {"messages": []}]}}):
        assert [turns for turns in read(saved(tmp_path, json.dumps(export, indent=1))) if turns] == EXCHANGE * 2


@pytest.mark.parametrize(
    "header",
    [
        "%d/%m/%Y, %H:%M - ",
        "%m/%d/%y, %I:%M\u202f%p - ",
        "%d-%m-%Y, %I.%M %p - ",
        "%d.%m.%y %H.%M.%S: ",
        "\u200e[%m.%d.%y %H:%M:%S] ",
        "[%Y/%m/%d, %H:%M:%S] ",
        "%d.%m.%Y klo %H.%M.%S - ",
        "%d. %m. %Y. %H:%M:%S ",
    ],
)
def test_whatsapp_is_cut_at_silences_and_loses_its_notices(tmp_path, header):
    start = datetime(2024, 3, 12, 23, 58)
    events = [(0, "Messages are end-to-end encrypted."), (0, f"Customer: {ASKED}"), (3, "Agent: <Media omitted>")]
    events += [(3, "Agent: \u200eimage omitted"), (4, "Agent: This message was deleted"), (4, "Agent: Note: 1/2/24")]
    events += [
        (5, "Agent: Elle\narrive. <This message was edited>"),
        (800, f"Customer: {ASKED}"),
        (801, f"Agent: {TOLD}"),
    ]
    chat = "".join(f"{start + timedelta(minutes=after):{header}}{line}\n" for after, line in events)
    expected = [[("user", ASKED), ("assistant", "Note: 1/2/24\nElle\narrive.")], *EXCHANGE]
    assert read(saved(tmp_path, chat)) == read(saved(tmp_path, zipped(chat_txt=chat, photo_jpg="\0"))) == expected


def test_dates_that_could_be_either_are_asked_about_only_where_it_matters(tmp_path):
    rows = "ticket,time,role,text\n1,{} 10:00,agent," + f'"{TOLD}"\n' + "1,{} 09:00,customer," + ASKED
    assert read(saved(tmp_path, rows.format("02/01/2024", "02/01/2024"))) == EXCHANGE
    path = saved(tmp_path, rows.format("01/02/2024", "02/01/2024"))
    with pytest.raises(RejoinderError, match=r"line \d: '0./0./2024.*--dates day-first"):
        read(path)
    assert read(path, dates="day-first") == EXCHANGE == [read(path, dates="month-first")[0][::-1]]
    with pytest.raises(RejoinderError, match=r"line 2: 'soon 10:00' is not a time.*time=none"):
        read(saved(tmp_path, rows.format("soon", "02/01/2024")))
    assert read(saved(tmp_path, rows.format("soon", "earlier"), "vague")) == [EXCHANGE[0][::-1]]
    assert read(path, columns={"time": "none"}) == [EXCHANGE[0][::-1]]


def test_every_spelling_of_a_time_is_the_same_time():
    rng = random.Random(0)
    spellings = "%Y-%m-%dT%H:%M:%SZ|%d.%m.%Y %H:%M:%S|%d/%m/%y %I:%M:%S %p|%d %b %Y %H:%M:%S|%B %d, %Y %I:%M:%S %p"
    for _ in range(60):
        moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10**7))
        stamp = moment.timestamp()
        east = moment + timedelta(hours=2)
        written = [*(f"{moment:{form}}" for form in spellings.split("|")), f"{east:%d/%m/%Y %H:%M:%S} +02:00"]
        written += [
            f"{stamp:.0f}",
            f"{1000 * stamp:.0f}",
            f"{stamp / 86400 + 25569:.7f}",
            f"{moment:%Y年%m月%d日 %H:%M:%S}",
        ]
        assert [seconds(each, day_first=True) for each in written] == pytest.approx([stamp] * len(written), abs=0.1)


TABLE = [
    ["Export of tickets"],
    [],
    ["Ticket #", "Date", "Time", "Author Role", "Author Name", "Message Type", "Message Body"],
    [7, "14.03.2024", "00:01", "Agent", "A. One", "reply", TOLD],
    [7, "13.03.2024", "23:59", "Agent", "A. One", "Internal Note", "secret"],
    [7, "13.03.2024", "23:59", "Answer Bot", "", "reply", "auto"],
    [None] * 7,
    [7, "13.03.2024", "23:58", "Customer", "C. Two", "reply", "[image]"],
    [7, "13.03.2024", "23:58", "Customer", "C. Two", "reply", ASKED],
]


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_table_as_a_spreadsheet_saves_it(tmp_path, separator, encoding):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows(TABLE)
    assert read(saved(tmp_path, content.getvalue().encode(encoding))) == EXCHANGE


def test_a_workbook_with_real_dates_and_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet()
    for row in TABLE:
        if row[:1] == [7]:
            moment = datetime.strptime(f"{row[1]} {row[2]}", "%d.%m.%Y %H:%M")
            row = [7, moment.date(), moment.time(), *row[3:]]
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    assert read(tmp_path / "log.xlsx") == EXCHANGE


def test_a_file_with_the_newest_first_keeps_the_order_within_a_minute(tmp_path):
    rows = "chat,time,role,text\n1,2024-01-02 10:05,user,c\n1,2024-01-02 10:00,agent,b\n1,2024-01-02 10:00,user,a"
    assert [said for _, said in read(saved(tmp_path, rows))[0]] == ["a", "b", "c"]


def test_pairs_and_columns_by_other_names(tmp_path):
    assert read(saved(tmp_path, f"Question;Answer\n{ASKED};{TOLD}\n;\nlone;")) == EXCHANGE
    path = saved(tmp_path, f"Nr;Wer;Was\n1;customer;{ASKED}\n1;agent;{TOLD}")
    with pytest.raises(RejoinderError, match="--column speaker=NAME"):
        read(path)
    named = {"speaker": "wer", "text": "WAS"}
    with pytest.raises(RejoinderError, match=r"no conversation column among Nr, Wer, Was.*conversation=none"):
        read(path, columns=named)
    assert (
        read(path, columns=named | {"conversation": "Nr"})
        == read(path, columns=named | {"conversation": "none"})
        == EXCHANGE
    )


def test_parlais_text_format(tmp_path):
    lines = f"text:your persona: x\\n{ASKED}\tlabels:{TOLD}|no\tepisode_done:True\n" * 2
    assert read(saved(tmp_path, lines)) == EXCHANGE * 2


@pytest.mark.parametrize("web", [False, True])
def test_subtitles_become_turns_and_scenes(tmp_path, web):
    cues = [(1, "<i>When it rains,</i>"), (3, "{\\an8}we stay in."), (5, "[thunder]"), (7, "- Why?\n- It is\nwet.")]
    cues += [(40, "JO: Later."), (42, "Yes &amp; no.")]
    blocks = (f"{n}\n00:00:{at:02},000 --> 00:00:{at + 1:02},500\n{said}\n\n" for n, (at, said) in enumerate(cues, 1))
    content = "".join(blocks)
    if web:
        content = "WEBVTT\n\nNOTE a\n\n" + content.replace(",000", ".000").replace(",500", ".500 line:0")
    dialogues = [[said for _, said in turns] for turns in read(saved(tmp_path, content))]
    assert dialogues == [["When it rains, we stay in.", "Why?", "It is wet."], ["Later.", "Yes & no."]]


def test_a_folder_skips_what_holds_no_conversations_but_not_what_is_damaged(tmp_path):
    (tmp_path / "inner").mkdir()
    saved(tmp_path / "inner", json.dumps(RECORDS["google"]), "1.json")
    for name, content in {
        "2.JSON": json.dumps(RECORDS["prompt"]),
        "notes.txt": "Hello",
        "~$a.xlsx": "\0",
        "a.jpg": "\0",
    }.items():
        saved(tmp_path, content, name)
    assert read(tmp_path) == EXCHANGE * 2
    saved(tmp_path, '{"prompt": "a", "compl', "3.json")
    with pytest.raises(RejoinderError, match=r"3\.json"):
        read(tmp_path)


def test_limits_and_broken_archives(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 10_000)
    monkeypatch.setattr(text, "MAX_LINE_LENGTH", 2000)
    problems = {
        "the limit for one file": zipped(a_txt="a\n" * 3000, b_txt="a\n" * 3000),
        "a line of more than": "short\n" + "a" * 5000,
        "damaged or encrypted zip": zipped(a_txt="a")[:40],
        "damaged workbook": zipped(**{"xl/workbook_xml": "<"}),
        "old or password-protected": b"\xd0\xcf\x11\xe0",
    }
    for message, content in problems.items():
        with pytest.raises(RejoinderError, match=message):
            read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("column", "usual", "marked"),
    [
        ("visibility", "public", "Internal only"),
        ("message_type", "1", "2"),
        ("Type", "status", "Work note"),
        ("is_private_note", "false", "TRUE"),
        ("is_bot", "0", "1"),
        ("name", "Odo", "HelpBot"),
    ],
)
def test_whatever_marks_a_note_or_a_bot_drops_it_from_a_table_and_from_json(tmp_path, column, usual, marked):
    lines = [("customer", ASKED, usual), ("agent", "secret", marked), ("agent", TOLD, usual)]
    rows = [{"chat": 1, "kind": "text", "role": role, "content": said, column: mark} for role, said, mark in lines]
    table = "\n".join(";".join(map(str, row)) for row in (rows[0], *(row.values() for row in rows)))
    for content in (table, json.dumps({"messages": rows}), json.dumps({"turns": rows})):
        assert read(saved(tmp_path, content)) == EXCHANGE


@pytest.mark.parametrize(
    "table",
    [
        "created_at\tchat\tspeaker\ttext\n2024-01-01 10:00:00\t1\tuser\t{0}\n2024-01-01 10:00:09\t1\tagent\t{1}",
        "id;source;customer_message;agent_reply\n1;email;{0};{1}",
        "chat;created_at;sent_at;sender_type;text\n1;5;25000;User;{1}\n1;5;100;Contact;{0}",
        "chat;date;time;role;text\n1;2024-01-02;00.01;admin;{1}\n1;2024-01-01;23.59;user;{0}",
    ],
)
def test_tables_that_invite_a_misreading(tmp_path, table):
    assert read(saved(tmp_path, table.format(ASKED, TOLD))) == EXCHANGE


def test_a_time_column_of_any_name_orders_the_rows(tmp_path):
    table = (
        "ticket;Opened;Eingang;speaker;text\n"
        f"1;13/01/2026 09:00;13/01/2026 09:05;agent;{TOLD}\n1;13/01/2026 09:00;13/01/2026 09:01;customer;{ASKED}\n"
    )
    assert read(saved(tmp_path, table)) == EXCHANGE
