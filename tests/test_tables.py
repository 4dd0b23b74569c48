"""Tables in their many layouts, and what their other columns say."""

import random

import openpyxl
import pytest

from rejoinder import RejoinderError
from rejoinder.dialogues.speakers import assign_roles, choose_repliers
from rejoinder.readers import read_dialogues
from rejoinder.readers.intake import UNREADABLE_ROW, Intake

ASKED = "Where is my lamp?"
TOLD = "It is on its way."
EXCHANGE = [("user", ASKED), ("assistant", TOLD)]


@pytest.fixture
def sided(tmp_path):
    def sided(content, reply_as=(), intake=None, **columns):
        path = tmp_path / "log.csv"
        path.write_text(content.replace("ASKED", ASKED).replace("TOLD", TOLD))
        dialogues = read_dialogues([path], intake or Intake(columns))
        repliers = choose_repliers(dialogues, reply_as)
        return [assign_roles(dialogue, repliers) for dialogue in dialogues]

    return sided


def said(dialogues):
    return [[(turn.speaker, turn.text) for turn in dialogue.turns] for dialogue in dialogues]


@pytest.mark.parametrize(
    "table",
    [
        "chat,sender_type,text\n1,Contact,ASKED\n1,Captain::Assistant,secret\n1,,secret\n1,AgentBot,secret\n1,User,TOLD",
        "chat,author,inbound,text\n1,501,t,ASKED\n1,Help Bot,f,secret\n1,LampHelp,f,TOLD",
        "chat,is_from_me,text\n1,0,ASKED\n1,1,TOLD",
        "chat,role,Sorte,text\n1,user,,ASKED\n" + "1,agent,,\n" * 300 + "1,agent,Interne Notiz,secret\n1,agent,,TOLD",
        "chat,role,Type,text\n1,user,Delivery,ASKED\n1,agent,Delivery,TOLD",
        "chat,role,type,type,text\n1,user,text,text,ASKED\n1,agent,note,text,secret\n1,agent,text,text,TOLD",
        "chat,role,way,sector,text\n1,user,in,private,ASKED\n1,agent,note,private,secret\n1,agent,out,private,TOLD",
        "chat,message_type,text\n1,0,ASKED\n1.0,2,secret\n1.0,1,TOLD",
        'Nr;Verlauf\n1;"Customer: ASKED\nAgent: TOLD"',
        'id,visitor_name,transcript\n1,Ann Lee,"[10:00] Ann Lee: ASKED\n[10:01] Jo Fox: TOLD"',
        'id,visitor_name,transcript\n1,Ann Lee,"Ann Lee: ASKED\nJo Fox: TOLD"',
        "instruction,response\nASKED,TOLD",
        "instruction,input,output\nASKED,,TOLD",
        "id,body,answer,type\n1,ASKED,TOLD,Delivery",
        'id,transcript\n1,"Customer: ASKED\nAgent: TOLD"',
        'Conversation\n"Customer: ASKED\nAgent: TOLD"',
        'ticket_id,text\n1,"Customer: ASKED\nAgent: TOLD"',
        "id,reply_to,role,text,private\n3,2.0,agent,TOLD,0\n2,1.0,agent,secret,1\n1,,customer,ASKED,0",
    ],
    ids=lambda table: table.split("\n")[0],
)
def test_layouts(sided, table):
    assert said(sided(table)) == [EXCHANGE]


@pytest.mark.parametrize("column", ["Type", "message_type", "visibility"])
def test_an_unknown_type_is_asked_about(sided, column):
    table = f"chat,role,{column},text\n1,user,Alpha,ASKED\n1,agent,Beta,secret\n1,agent,Alpha,TOLD"
    with pytest.raises(RejoinderError, match=r"line \d: .*--column spoken="):
        sided(table)
    assert said(sided(table, spoken="Alpha")) == [EXCHANGE]


def test_an_instruction_that_never_changes_is_a_system_prompt(sided):
    assert said(sided("instruction,input,output\n" + "Be kind.,ASKED,TOLD\n" * 3)) == [EXCHANGE] * 3


def test_the_subject_opens_the_first_message(sided):
    for table in (
        "chat,subject,role,text\n1,Order late,user,ASKED\n1,,agent,TOLD",
        "Betreff,body,answer\nOrder late,ASKED,TOLD",
    ):
        assert said(sided(table)) == [[("user", f"Order late\n{ASKED}"), ("assistant", TOLD)]]


def test_a_subject_is_the_request_where_the_first_message_is_empty(sided):
    table = "chat,subject,role,text\n1,Order late,user,\n1,Order late,agent,\n1,Order late,agent,TOLD"
    assert said(sided(table)) == [[("user", "Order late"), ("assistant", TOLD)]]


def test_a_column_of_transcripts_may_have_lost_its_line_breaks(sided):
    assert said(sided('id,transcript\n1,"Customer: ASKED Agent: TOLD"')) == [[("user", ASKED), ("assistant", TOLD)]]


def test_two_customers_under_one_announcement_stay_apart(sided):
    rows = ["1,,shop,False,Sale", "2,1,ann,True,a", "3,1,bob,True,b", "4,2,shop,False,A", "5,3,shop,False,B"]
    rows += ["6,3,shop,False,B2", "7,5,bob,True,c", "8,9,cy,True,ring", "9,8,shop,False,RING", "10,99,di,True,d"]
    dialogues = sided("tweet_id,in_response_to_tweet_id,author_id,inbound,text\n" + "\n".join(rows))
    assert sorted([turn.text for turn in each.turns] for each in dialogues) == [
        ["Sale", "a", "A"],
        ["Sale", "b", "B\nB2", "c"],
        ["d"],
        ["ring", "RING"],
    ]


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_rows_are_put_together_by_ticket_and_time_or_by_links(sided, seed):
    rng = random.Random(seed)
    talks = [[(("user", "assistant")[i % 2], f"t{n} m{i}") for i in range(rng.randint(2, 9))] for n in range(20)]
    rows = [
        f"{n},{n}-{i},{n}-{i - 1},2026-01-01T10:{i:02},{role},{text}"
        for n, talk in enumerate(talks)
        for i, (role, text) in enumerate(talk)
    ]
    rng.shuffle(rows)
    for header in ("ticket,a,b,time,role,text", "a,id,parent,time,role,text", "a,id,parent,b,role,text"):
        assert sorted(said(sided("\n".join([header, *rows])))) == sorted(talks)


@pytest.mark.parametrize(
    "odd", ["2,5,agent", "2,5,agent,Bye, then", "2,5,,Bye", ",5,agent,Bye", '2,5,agent,"a "b" c"', "1,soon,agent,Bye"]
)
def test_one_odd_row_is_skipped_and_counted_and_many_are_an_error(sided, odd):
    table = "chat,time,role,text\n1,1,user,ASKED\n{}1,2,agent,TOLD\n"
    intake = Intake()
    assert said(sided(table.format(f"{odd}\n"), intake=intake)) == [EXCHANGE]
    assert intake.dropped[UNREADABLE_ROW] == 1 and any("line 3" in note for note in intake.notes)
    with pytest.raises(RejoinderError, match="line 3"):
        sided(table.format(f"{odd}\n" * 2))


def test_a_cell_may_hold_a_long_mail(sided):
    assert len(said(sided("chat,role,text\n1,user," + "lamp " * 30_000 + "\n1,agent,TOLD"))[0][0][1]) > 140_000


def test_a_workbooks_carriage_return_is_a_line_break(tmp_path):
    book = openpyxl.Workbook()
    for row in (["chat", "role", "text"], [1, "agent", "Yes._x000D_\nIt ships_x000D_today."]):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert said(read_dialogues([tmp_path / "log.xlsx"])) == [[("agent", "Yes.\nIt ships\ntoday.")]]


def same_customer(dialogues):
    first, *others = (set(dialogue.customer_ids) for dialogue in dialogues)
    return [bool(first & other) for other in others]


def tickets(column, customers, team, roles=("customer", "agent")):
    rows = (f"{n},{roles[0]},{own},ASKED\n{n},{roles[1]},{team or own},TOLD\n" for n, own in enumerate(customers))
    return f"ticket,role,{column},text\n" + "".join(rows)


@pytest.mark.parametrize(
    ("column", "customers"),
    [
        ("Requester ID", ["17", "17.0", "18"]),
        ("Kundennummer", ["K-1", "k-1", "K-2"]),
        ("Kunde", ["Ann Lee", "ann  lee", "Bo Lee"]),
        ("customer_email", ["ann@example.com", "Ann <ANN@example.com>", "bo@example.com"]),
        ("Téléphone du client", ["+33 6 12 34 56 78", "06.12.34.56.78", "06.12.34.56.79"]),
        ("phone", ["447700900123", "07700 900123", "07700 900124"]),
        ("account_id", ["7", "7", "8"]),
        ("user_id", ["a1", "a1", "a2"]),
        ("name", ["Ann", "Ann", "Bo"]),
        ("Sähköposti", ["ann@example.com", "ann@example.com", "bo@example.com"]),
        ("Puhelin", ["+358 40 1234567", "040 1234567", "040 1234568"]),
    ],
)
def test_any_column_that_identifies_the_customer_does(sided, column, customers):
    assert same_customer(sided(tickets(column, customers, team=""))) == [True, False]


@pytest.mark.parametrize("roles", [("customer", "agent"), ("Kunde", "Mitarbeiter")])
def test_the_teams_own_values_identify_nobody(sided, roles):
    addresses = ["ann@example.com", "ann@example.com", "bo@example.com"]
    assert same_customer(sided(tickets("email", addresses, "jo@shop.example", roles), roles[1:])) == [True, False]
    others = {"assignee_email": "jo@shop.example", "to": "a@shop.example", "account_id": "1", "customer": "N/A"}
    for column, value in others.items():
        assert same_customer(sided(tickets(column, [value] * 3, "", roles), roles[1:])) == [False, False]


def test_speakers_with_names_are_customers_once_the_sides_are_known(sided):
    names = ["Ann Lee", "Ann Lee", "Bo Lee"]
    table = "ticket,sender,text\n" + "".join(f"{n},{name},ASKED\n{n},Jo Fox,TOLD\n" for n, name in enumerate(names))
    assert same_customer(sided(table, ["Jo Fox"])) == [True, False]


def test_first_and_last_names_count_together(sided):
    table = "first_name,last_name,question,answer\nAnn,Lee,a,b\nAnn,Lee,c,d\nAnn,Fox,e,f"
    assert same_customer(sided(table)) == [True, False]
