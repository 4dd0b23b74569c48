"""Encodings, compression and damaged files."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import pytest
from toys import messages

from rejoinder import RejoinderError
from rejoinder.dialogues.dialogue import tidy
from rejoinder.readers import read_dialogues, text
from rejoinder.readers.intake import Intake

CSV = 'conversation_id,speaker,text\n1,customer,"Hi, is the café open?"\n1,agent,"Yes; ""always""."\n2,customer,Bye\n'
EXPECTED = [[("customer", "Hi, is the café open?"), ("agent", 'Yes; "always".')], [("customer", "Bye")]]
LINE = json.dumps({"messages": messages("Hi", "Hello")}) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="log", encoding=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        dialogues = read_dialogues([path], Intake(encoding=encoding))
        return [[(turn.speaker, turn.text) for turn in dialogue.turns] for dialogue in dialogues]

    return read


def as_csv(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.encode("utf-8-sig"),
        CSV.encode("utf-16"),
        CSV.encode("utf-16-le"),
        CSV.encode("cp1252"),
        CSV.replace("Bye", "By\0e"),
        CSV.replace("\n2", "\n\ufeffconversation_id,speaker,text\n2"),
        "Support export\n\n" + CSV,
        "[Confidential] export\n" + CSV,
        CSV.replace("\n2", "\n,,\n\n2"),
        CSV.replace("\n2", "\nconversation_id,speaker,text\n2"),
        CSV.replace("conversation_id,speaker,text", "Ticket ID, Sender ,MESSAGE"),
        *(as_csv(csv.reader(io.StringIO(CSV)), separator) for separator in ";\t|"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "said"),
    [
        ("cp1251", "Где мой заказ?"),
        ("cp1250", "Gdzie jest moje zamówienie? Proszę o pomoc."),
        ("cp1254", "Siparişim nerede?"),
        ("cp1253", "Πού είναι η παραγγελία μου"),
        ("cp932", "注文はどこですか"),
        ("mac-roman", "Schöne Grüße"),
    ],
)
@pytest.mark.parametrize("before", [0, 5000])
def test_another_encoding_is_asked_about_however_late_it_shows(read, encoding, said, before):
    content = "chat,role,text\n" + f"1,user,{' ' * 50}\n" * before + f"2,user,{said}\n"
    with pytest.raises(RejoinderError, match="--encoding"):
        read(content.encode(encoding))
    for saved_as in (encoding, "utf-8", "utf-16"):  # a folder may hold Unicode files too
        assert read(content.encode(saved_as), encoding=encoding) == [[("user", said)]]


@pytest.mark.parametrize("name", ["klingon", "", "base64", "a\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(RejoinderError, match=r"--encoding: .* is unknown"):
        Intake(encoding=name)


def test_one_stray_byte_does_not_garble_a_file_of_utf_8(read):
    with pytest.raises(RejoinderError, match="line 5: a character is cut off"):
        read(CSV.encode() + b"2,agent,caf\xe9 time\n")


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_files_are_read_and_cut_off_ones_refused(read, suffix, module):
    packed = module.compress(CSV.encode())
    assert read(packed, f"log.csv{suffix}") == EXPECTED
    with pytest.raises(RejoinderError, match="cut off"):
        read(packed[:-12], f"log.csv{suffix}")
    with pytest.raises(RejoinderError, match="cannot be read"):
        read(CSV, f"log.csv{suffix}")


def test_rows_are_gathered_and_ordered_and_private_ones_dropped(read):
    content = "chat,turn,role,text,private\n1,10,agent,b,no\n2,0,user,c,\n1,9,user,a,FALSE\n1,11,agent,secret,TRUE\n"
    assert read(content) == [[("user", "a"), ("agent", "b")], [("user", "c")]]


def test_an_export_with_the_newest_message_first_is_ordered_by_time(read):
    content = "chat,role,text,Created At\n1,agent,b,2026-03-01T10:00Z\n1,user,a,2026-03-01T10:30+01:00\n"
    assert read(content) == [[("user", "a"), ("agent", "b")]]


def test_a_separator_inside_a_quoted_column_name_is_no_separator(read):
    assert read('chat,role,"Name (last, first)",text,channel\n1,user,x,Hi,web\n') == [[("user", "Hi")]]


def test_dailydialog_loses_its_spacing(read):
    line = "Well , I do n't know.Let ’ s go . __eou__ Really ? __eou__\n"
    assert read(line) == [[("", "Well, I don't know. Let's go."), ("", "Really?")]]


def test_messages_may_have_parts_weights_references_and_unknown_keys(tmp_path):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {}}]
    turns = [{"role": "user", "content": parts}, {"role": "assistant", "content": "No", "weight": 0}]
    path = tmp_path / "log"
    path.write_text(json.dumps({"messages": turns, "references": ["Yes"], "id": 7}))
    (dialogue,) = read_dialogues([path])
    assert [(turn.text, turn.learn) for turn in dialogue.turns] == [("Look", True), ("No", False)]
    assert dialogue.references == ("Yes",)


@pytest.mark.parametrize("seed", range(25))
def test_any_text_survives_both_formats(read, seed):
    rng = random.Random(seed)
    pieces = [*"ab ,;\t|\"'\n\\{é", "привет", "你好", "مرحبا", "😀", "\u2028", "text", "__eou__", "role"]
    talks = [messages(*("x" + "".join(rng.choices(pieces, k=12)) for _ in range(3))) for _ in range(rng.randint(1, 5))]
    expected = [[(m["role"], tidy(m["content"])) for m in talk] for talk in talks]
    rows = [(number, m["role"], m["content"]) for number, talk in enumerate(talks) for m in talk]
    assert read(as_csv([("conversation", "role", "text"), *rows], rng.choice(",;\t"))) == expected
    assert read("\n".join(json.dumps({"messages": t}, ensure_ascii=bool(seed % 2)) for t in talks)) == expected


@pytest.mark.parametrize("sample", [CSV, LINE * 3, "a __eou__ b __eou__\n" * 3])
def test_damage_gives_dialogues_or_a_message_that_names_the_file(read, sample):
    rng = random.Random(0)
    refusals = 0
    for _ in range(150):
        data = bytearray(sample.encode()[: rng.randint(1, len(sample))])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            assert read(bytes(data), "damaged")
        except RejoinderError as error:
            assert "damaged" in str(error)
            refusals += 1
    assert refusals


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary"),
        (("chat,role,text\n" + "1,user,I’m at the café\n" * 50).encode()[:-2], "line 51: a character is cut off"),
        ("Dear diary", "line 1: not a known format"),
        (LINE + "\n" + LINE[:30], "line 3: not one whole JSON value"),
        (LINE + '{"text": "Hi"}\n' * 2, 'line 2: expected an object with a "messages" list'),
        ('{"messages": [{"content": "Hi"}]}', 'line 1: message 1 needs a "role"'),
        ('{"messages": [{"role": "user", "text": "Hi"}]}', 'line 1: message 1 has no "content"'),
        ('{"messages": [{"role": "user", "content": 5}]}', "neither text nor"),
        ('{"messages": ' + "[" * 100_000, "nested too deeply"),
        (CSV + '2,agent,"Bye\n3,user,Hi', "line 5: not a valid CSV row"),
        (CSV + "2,agent\n" * 2, "line 5: 2 cells"),
        (CSV + "2,agent,Bye, then\n" * 2, "line 5: 4 cells"),
        (CSV + "2,,Bye\n" * 2, "line 5: the message has no speaker"),
        ("speaker,text\nuser,Hi", "line 1: no conversation column"),
        ("chat,role,text,private\n1,agent,Hi,perhaps", "line 2: 'perhaps' does not say"),
        ("a __eou__ b __eou__\nc __eou__ d", "line 2: the line does not end"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(RejoinderError, match=cause):
        read(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    with pytest.raises(RejoinderError, match="more than 1 MiB"):
        read(gzip.compress(b"a" * 2**23), "bomb.gz")
