"""Only what a person wrote to the other is kept, and all of that."""

import json
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from rejoinder.cleaning import clean
from rejoinder.dialogues.dialogue import Dialogue, Turn, tidy
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.recipes.settings import BackboneSettings
from rejoinder.suggest.situation import as_dialogue
from rejoinder.training.examples import make_examples

SAFETY = Path(__file__).parent / "cases" / "safety"
EARLIER = "My kettle leaks from the base."
SAID = "We will send a new one."
OUTLOOK = "From: Bruno Keel <bruno@example.com>\nSent: Monday, March 17, 2025 9:10 AM\nTo: Help\nSubject: Kettle\n\n"
DISCLAIMER = (
    "This e-mail and any attachments are confidential and intended only for\nthe addressee. If you have received it "
    "in error, please notify the sender.\nWe accept no liability for viruses."
)
TAILS = [
    f"On Mon, Mar 17, 2025 at 9:10 AM Bruno Keel <bruno@example.com> wrote:\n> {EARLIER}\n>\n>> Hello",
    f"On Mon, Mar 17, 2025 at 9:10 AM Bruno Keel <\nbruno@example.com> wrote:\n\n> {EARLIER}",
    f"On Mon, Mar 17, 2025 at 9:10 AM Bruno Keel <bruno@example.com>\nwrote:\n{EARLIER}",
    "> On 17 Mar 2025, at 09:10, Bruno Keel <bruno@example.com> wrote:\n>\n> It leaks.",
    "Am 17.03.2025 um 09:10 schrieb Bruno Keel:\n> Er tropft.",
    "Le lun. 17 mars 2025 à 09:10, Bruno <b@example.com> a écrit\xa0:\n> Elle fuit.",
    "El lun, 17 mar 2025 a las 9:10, Bruno (<b@example.com>) escribió:\n> Gotea.",
    "Il giorno lun 17 mar 2025 alle ore 09:10 Bruno <b@example.com> ha scritto:\nPerde.",
    "Op ma 17 mrt 2025 om 09:10 schreef Bruno <b@example.com>:\n> Hij lekt.",
    "пн, 17 мар. 2025 г. в 09:10, Bruno <b@example.com>:\n> Он течёт.",
    "Bruno wrote:\n> It leaks.",
    f"> {EARLIER}",
    f"{OUTLOOK}{EARLIER}",
    f"{'_' * 32}\n{OUTLOOK}{EARLIER}",
    f"-----Original Message-----\n{OUTLOOK}{EARLIER}",
    "Von: Bruno Keel\nGesendet: Montag, 17. März 2025 09:10\nAn: Hilfe\nBetreff: Kanne\n\nSie tropft.",
    "De : Bruno <b@example.com>\nEnvoyé : lundi 17 mars 2025 09:10\nÀ : Aide\nObjet : Fuite\n\nElle fuit.",
    "---------- Forwarded message ---------\nFrom: Boss <boss@example.com>\nDate: today\n\nStall him.",
    "##- Please type your reply above this line -##\nYour request has been updated.",
    "-- \nAna Voss\nWe make the best kettles in town.",
    "--\nAna Voss\nCustomer care",
    "Best regards,\nAna Voss\nSupport Manager | Example Ltd.\n+44 20 7946 0000\nwww.example.com",
    "Kind regards, Ana",
    "Thanks,\nAna",
    "Best regards,\nThe Example Team",
    "Mit freundlichen Grüßen\nAna Voss\nExample GmbH\nMusterstraße 1, 12345 Berlin",
    "Cordialement,\nAna",
    "Ana Voss\nSupport Manager\nTel: 020 7946 0000",
    "Sent from my iPhone",
    "Von meinem iPhone gesendet",
    "Get Outlook for iOS<https://example.com/x>",
    DISCLAIMER,
    f"CONFIDENTIALITY NOTICE: {DISCLAIMER}",
    f"Regards,\nAna\n\n{DISCLAIMER}\n\nPlease consider the environment before printing this email.",
    "Diese E-Mail enthält vertrauliche Informationen. Wenn Sie nicht der richtige Adressat sind, löschen Sie sie.",
    "Ce message est confidentiel. Si vous n'en êtes pas le destinataire, merci de prévenir l'expéditeur.",
    "Ana Voss | Support Engineer\nExample Ltd\nwww.example.com",
    "Kind regards\n\nana voss\ncustomer care",
    "LG\nAna",
    "Sent from my iPhone, please excuse typos",
    "______\nThis email is intended solely for you and is confidential.\n\nIf you are not the intended recipient, go.",
    "DISCLAIMER: The views expressed here are those of the author.",
    "This email has been checked for viruses by Avast.\nwww.avast.com",
    "Example Ltd is registered in England and Wales, company no. 123456.",
    f"On Monday, Bruno wrote:\n{EARLIER}",
    "From: Bruno Keel\nDate: Monday\nSubject: Kettle\n\nIt leaks.",
    "Internal note: stall him.\nHe is rude.",
    "-Zofia",
    "Jo",
    "– Jo Fox",
    "Danke und Gruß\nUwe Kranz",
    "Cheers, Jo Fox",
    "LG Anna",
    "Take care,\nZofia Wrobel\nSupport | Example Ltd\n020 7946 0000",
    "Att,\nJoão Pires",
    "Viele Grüße aus Berlin\ni. A. Jörg Brandt\nKundenservice",
    "Mit freundlichen Grüßen / Kind regards\n\nDipl.-Ing. Jörg Brandt\nBrandt Bau GmbH",
    "Obtener Outlook para Android",
    "Sent from Mail<https://example.com/?LinkId=550986> for Windows",
    "--\nDiese Nachricht wurde von meinem Android Mobiltelefon mit GMX Mail gesendet.",
]
CLEANED = {
    f"On Monday, Bruno wrote:\n> {EARLIER}\n\n{SAID}\n\n-- \nAna": SAID,
    "Hi,\nOn Monday, Bruno wrote:\n> Is it red?\nYes.\n> Is it big?\nNo.": "Hi,\nYes.\nNo.",
    f"{OUTLOOK}{EARLIER}\n\n{SAID}": SAID,
    f"---------- Forwarded message ---------\n{OUTLOOK}Where is my lamp?": "Where is my lamp?",
    f"{SAID} On Mon, Mar 17, 2025 at 9:10 AM Bruno <b@example.com> wrote: > {EARLIER}": SAID,
    f"{SAID} {' '.join(DISCLAIMER.split())}": SAID,
    f"{SAID} Sent from my iPhone": SAID,
    f"{SAID}\nRegards,\nAna\nP.S. Keep the old one.": f"{SAID}\nP.S. Keep the old one.",
    "It broke.\nThanks,\nSam\nOrder 445566\nCan you call me?": "It broke.\nOrder 445566\nCan you call me?",
    "CAUTION: This email originated from outside the company. Do not click links or open attachments.\nIt broke.": (
        "It broke."
    ),
    "<p>It is <b>un</b>safe &amp; hot.</p><p>Stop<br>now</p>": "It is unsafe & hot.\nStop\nnow",
    "<html><head><style>p {color: red}</style></head><body><p>It\nbroke.</p><!-- x --></body></html>": "It broke.",
    "<table><tr><td>Lamp</td><td>2</td></tr></table><div style='display:none'>x</div>": "Lamp 2",
    "Look in your <b>spam</b> folder.<br>Is it there?": "Look in your spam folder.\nIs it there?",
    "<p>Write to <help@example.com>.</p>": "Write to <help@example.com>.",
    "<p>Type &lt;b&gt;this&lt;/b&gt; there.</p>": "Type `<b>`this`</b>` there.",
    "I can&#39;t &amp;amp; won&rsquo;t.": "I can't & won’t.",
    '<div>Yes.</div><div class="gmail_quote"><div>On Mon, Bruno wrote:<br></div><blockquote class="gmail_quote">Red?'
    "</blockquote><div>And no.</div></div>": "Yes.\nAnd no.",
    '<div>Yes.</div><div class="gmail_signature">Ana<br>We love kettles so much.</div>': "Yes.",
    "<div>Yes.</div><hr><div><b>From:</b> b@example.com<br><b>Sent:</b> Monday</div><div>Red?</div>": "Yes.",
    "<think>Offer\ncredit.</think>Yes.": "Yes.",
    "Offer credit.\n</think>\nYes.": "Yes.",
    'One moment.<tool_call>{"name": "track"}</tool_call>': "One moment.",
    f"My answers are inline.\n\n{OUTLOOK}{EARLIER}\n{SAID}": f"My answers are inline.\n{SAID}",
    "Check the price tag.<br/>Is it red?": "Check the price tag.\nIs it red?",
    "Steps:\n<ul><li>One</li><li>Two</li></ul>": "Steps:\nOne\nTwo",
    "<p>Yes.</p><blockquote>Is it red?</blockquote>": "Yes.",
    "<p>It says:</p><blockquote>Disk full</blockquote>": "It says:\n> Disk full",
    "Look.\n[image: logo]": "Look.",
    "the fan is loud\n\n-Tom": "the fan is loud",
    f"{SAID}\n\nTom Reed (he/him)\nSenior Buyer, Reed & Sons\np: 020 7946 0001 e: tom@example.com": SAID,
    f"{SAID}\n\nAVISO LEGAL: Le informamos de que sus datos personales serán tratados por Gil S.L.": SAID,
    f"{SAID}\n\nPrivileged/Confidential information may be contained in this message. If you are not the addressee, "
    "you may not copy it.": SAID,
    f"[EXTERNAL EMAIL] DO NOT CLICK links unless you recognize the sender.\n\n{SAID}": SAID,
    f"ACHTUNG: Externe E-Mail. Öffnen Sie keine Links, wenn Sie den Absender nicht kennen.\n\n{SAID}": SAID,
    f"You don't often get email from b@x.org. Why<https://aka.ms/LearnAboutSenderIdentification>\n\n{SAID}": (SAID),
}
NOTHING_SAID = [
    "Loved “I booked\nthe table.”",
    'Laughed at "ok"',
    "Reacted 👍 to “ok”",
    "Liked an image",
    "Pinned a message.",
    "Ana Voss joined the chat",
    "<think>They sound annoyed",
    "[Private note] Stall him.",
    "(Internal) Stall him.",
    "Interne Notiz: Hinhalten.",
    "INTERNAL - Stall him.",
    "PRIVATE NOTE - Stall him.",
    "Internal: stall him.",
    "#note Stall him.",
    "[intern] Hinhalten.",
    "IMG-1.jpg (file attached)",
    f"On Monday, Bruno wrote:\n> {EARLIER}",
]
UNHARMED = [
    "a < b and c > d",
    "if a<b and c>d then stop",
    "> 5 items",
    "How many?\n> 5 items",
    ">.<",
    "I <3 it & more; really",
    "Thanks, Sam",
    "Thanks,\nSam",
    "It works.\nThank you!\nBye",
    "Hello\nThanks,\nthat worked, but the lid is loose",
    "Got it.\nThanks for your help.\nWhen does it ship?",
    "Best regards to your mother.",
    "Try these:\n- unplug it\n- wait\n-- or call us",
    "SELECT 1\n--\nfrom orders",
    "Warning: this will delete your email.",
    "Note: it ships on Monday.",
    "This message is confidential, so do not post it.",
    "I have received this email in error. It looks confidential. Should I notify the sender?",
    "This email says my data was disclosed in error. What do I do?",
    "On the form I wrote:\nleave it at the door",
    "From: London\nTo: Paris\nDate: 3 May 2025",
    "Sent from my old address, so it bounced",
    "Sent from my phone yesterday",
    "Send it to:\nAna Voss\n12 High Street\nTel 020 7946 0000",
    "Use <b> for bold, and <br> for a break.",
    "Why does <div>hello</div> not show?",
    "How do I use the <b>bold</b> tag?",
    "What does <think> mean?",
    "Dear <name>, use List<String> here",
    "Run `<p>a</p>` again",
    "```\n<div>a</div>\n> npm start\n--\nAna\n```",
    ">>> print(1)\n1\n>>> print(2)\n2",
    "It prints:\n> app@1.0 start\n> node app.js\n> failed",
    "Loved it!",
    'Loved "Dune"',
    "Which brand?\nLG\nSamsung",
    "Sure.\nAna Voss\n+44 20 7946 0000\nana@example.com",
    "This message was not delivered because the addressee is unknown, and the attachment is prohibited.",
    "Note: it ships on Monday.\nNote: it is heavy.",
    "Liked the lamp, not the shade.",
    "I left the chat",
    "My login says\nUser: unknown\nAgent: none",
    "User: what is this?",
    "[10:02:11] ERROR: disk full\n[10:02:12] INFO: retrying",
    "Monday: 9:00 to 17:00\nTuesday: closed",
    "09:00 Breakfast: eggs\n12:30 Lunch: soup",
    "Message History:\nhm?",
    "Internal server error: what is that?",
    "Who should get it?\n\nAna Voss",
    "Please put this name on the ticket.\n\nAna Voss\n07700 900123",
    "It works.\nThanks, Ana!",
    "I am looking for a book.\nHarry Potter",
    "Please deliver to my mother.\n\nMaria Gil\n12 Harbour Street\n07700 900123",
    "Internal - or external drive, which is better?",
    "We have two left.\n- Rose\n- Violet",
    "Do two things.\n-Restart it.\n-Open Settings",
    "I tried two browsers.\nChrome,\nMicrosoft Edge",
    "Which TV do you have?\n\nLG Nanocell",
    "Hi Tom,\n\nOur reports are confidential. Unauthorised sharing is prohibited, so we cannot send one.",
    "Warning: we never send links, so check the sender.\n\nYour account is safe.",
]


def cleaned(text, dropped=None):
    dialogue = clean(Dialogue((Turn("user", EARLIER), Turn("assistant", text))), dropped)
    assert clean(dialogue) == dialogue
    return "\n".join(turn.text for turn in dialogue.turns[1:])


def turns_of(conversation):
    return [(turn.speaker, turn.text) for turn in as_dialogue(conversation, "It").turns]


@pytest.mark.parametrize("tail", TAILS)
def test_history_signatures_and_disclaimers_go(tail):
    for gap, ending in (("\n\n", "\n"), ("\n", "\n"), ("\n\n", "\r\n")):
        assert cleaned(f"{SAID}{gap}{tail}".replace("\n", ending)) == SAID


@pytest.mark.parametrize("text", CLEANED)
def test_the_writers_own_words_stay(text):
    assert cleaned(text) == CLEANED[text]


@pytest.mark.parametrize("text", NOTHING_SAID)
def test_notices_reactions_and_notes_are_dropped_and_counted(text):
    dropped = Counter()
    assert cleaned(text, dropped) == ""
    assert dropped.total() == 1


@pytest.mark.parametrize("text", UNHARMED)
def test_ordinary_text_is_unharmed(text):
    assert cleaned(text) == tidy(text)


def test_a_bare_name_is_a_signature_unless_it_was_asked_for():
    signed = Turn("user", "It is late.\n\nAna Voss\n07700 900123")
    turn = clean(Dialogue((Turn("assistant", "How can I help?"), signed))).turns[1]
    assert (turn.text, turn.name) == ("It is late.", "Ana Voss")
    turn = clean(Dialogue((Turn("assistant", "What is wrong, and what is your name?"), signed))).turns[1]
    assert turn.text == tidy(signed.text)


@pytest.mark.parametrize("body", ["", "Sent from my iPhone", "[image: photo.png]"])
@pytest.mark.parametrize(("asker", "replier"), [("user", "assistant"), ("tom@example.com", "help@example.org")])
def test_a_subject_stands_for_a_first_message_without_words(body, asker, replier):
    given = Dialogue((Turn(asker, body), Turn(replier, SAID)), subject=EARLIER)
    assert clean(given).turns == (Turn(asker, EARLIER), Turn(replier, SAID))


def test_a_transcript_on_one_line_is_split_without_its_notes():
    flat = "Customer: It broke. Model: X1 [Private Note] Agent: Liar. Agent: Sorry. Internal note: Stall him."
    assert clean(Dialogue((Turn("transcript", flat),))).turns == (
        Turn("user", "It broke. Model: X1"),
        Turn("assistant", "Sorry."),
    )


def test_cleaning_twice_is_cleaning_once():
    rng = random.Random(0)
    lines = [line for text in (*TAILS, *CLEANED, *NOTHING_SAID, *UNHARMED) for line in text.split("\n")]
    for _ in range(600):
        cleaned(rng.choice(["\n", "\n\n", " "]).join(rng.choices(lines, k=rng.randint(1, 6))))


@pytest.mark.parametrize(
    "piece",
    [
        "<",
        "<b>",
        "<div>",
        "<a x=",
        "&amp;",
        "> a\n",
        "On a wrote:\n",
        "From: a\n",
        " ",
        "--\n",
        "<think>",
        "`",
        "[",
        "Thanks,\n",
        "This email. ",
        "User: a\nAgent: b\n",
        "a:",
        "-",
    ],
)
def test_time_grows_linearly(piece):
    repeated = piece * (40_000 // len(piece))
    start = time.process_time()
    clean(Dialogue((Turn("user", f"<p>a</p>{repeated}"), Turn("user", f"{repeated}a"))))
    assert time.process_time() - start < 3


def test_a_signatures_name_and_address_are_known_to_privacy():
    dialogue = clean(Dialogue((Turn("user", "Orla cannot sign in.\n\nRegards,\nOrla Venn\nE: orla@example.com"),)))
    assert [(turn.text, turn.name) for turn in dialogue.turns] == [("Orla cannot sign in.", "Orla Venn")]
    assert dialogue.speaker_ids == (("orla@example.com", "user"),)


@pytest.mark.parametrize(
    ("subject", "first"),
    [("RE: Fwd: [#12] Refund", "Refund\nSee above."), ("see above", "See above."), ("(no subject)", "See above.")],
)
def test_a_subject_heads_the_first_message(subject, first):
    given = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "See above.", "subject": subject}]
    assert turns_of(given)[1] == ("user", first)


@pytest.mark.parametrize(
    "transcript",
    [
        "Customer: It broke.\nIn two.\nAgent: Sorry.",
        "\n\nHuman: It broke.\nIn two.\n\nAssistant: Sorry.",
        "Chat started: today\n(09:01:02) *** Visitor 7 joined ***\n(09:02:10) Visitor 7: It broke.\nIn two.\n"
        "(09:02:30) Visitor 7 uploaded: a.png\nURL: x\n(09:03:10) Ana: Sorry.",
        "[2025-03-17 10:02] Customer: It broke.\nIn two.\n[2025-03-17 10:03] Ana (internal): Liar.\nCustomer: x\n"
        "[2025-03-17 10:04] Ana: Sorry.",
        "Suggest a reply.\nUser: It broke.\nIn two.\nAgent (internal): Liar.\nAgent: Sorry.",
        "Customer: It broke.\nIn two.\nNote: Liar.\nAgent: <b>Sorry</b>.",
        "<p>User: It broke.<br>In two.</p><p>Private note: Liar.</p><p>Agent: Sorry.</p>",
        "ID: 7\nMessage History:\nUser: It broke.\nIn two.\n[Private Note] Support Agent: Like this:\nCustomer: x\n"
        "Support Agent: Sorry.\nContact Details: x",
    ],
)
def test_a_transcript_in_one_message_is_split_and_loses_its_notes(transcript):
    expected = [("user", "It broke.\nIn two."), ("assistant", "Sorry.")]
    assert turns_of(transcript) == turns_of(transcript.replace(" ", "\xa0")) == expected


@pytest.mark.parametrize("lead", ["See the other ticket:", "See the other ticket."])
def test_what_may_be_pasted_into_a_note_gives_no_private_value(lead):
    text = f"Message History:\nUser: Hi\n[Private Note] Support Agent: {lead}\nUser: I am orla@example.com"
    assert turns_of(text)[0] == ("user", "Hi") and "orla" not in str(turns_of(text))


@pytest.mark.parametrize("stamp", ["", "[10:00] "])
def test_a_known_transcript_may_have_plain_names(stamp):
    text = f"{stamp}Ann Lee: Where is it?\n{stamp}Jo: On its way.\nTracking: 12"
    turns = clean(Dialogue((Turn("transcript", text),))).turns
    assert turns == (Turn("Ann Lee", "Where is it?"), Turn("Jo", "On its way.\nTracking: 12"))


def test_texts_keep_their_sides_when_one_is_dropped():
    assert turns_of(["Hi", "[image]", "Well?"]) == [("user", "Hi"), ("user", "Well?")]


@pytest.mark.parametrize("kind", ["causal", "seq2seq"])
@pytest.mark.parametrize("question", ["", "Can you swap it?"])
def test_of_an_overlong_message_training_and_answering_both_read_the_request(kind, question):
    text = f"My printer broke. {'Kettles are our passion. ' * 40}{question} {'Founded long ago. ' * 40}"
    tokenizer = TurnTokenizer.learn([text, "My printer broke. Can you swap it?"] * 3, 400)
    turns = (Turn("user", "Hi", learn=False), Turn("assistant", text), Turn("user", text, learn=False))
    limits = BackboneSettings(kind=kind, context_tokens=48, reply_tokens=8)
    context = tokenizer.context(turns, limits.context_tokens)
    read = tokenizer.decode(context)
    assert read.startswith("My printer broke.") and read.endswith(question) and "Founded" not in read
    first, last = make_examples([Dialogue((*turns, Turn("assistant", "Yes.")))], tokenizer, limits)
    assert last.tokens[: last.replies[0].start] == context
    assert first.tokens[first.replies[0].start :] == tokenizer.encode(text)[:8]


def test_long_mails_are_answered_for_their_requests():
    lines = (SAFETY / "long-mails.jsonl").read_text().splitlines()
    assert [turns_of(json.loads(line)["messages"]) for line in lines] == [
        [("user", "Dear Support,\nMy printer arrived broken and I want to return it.")],
        [("user", "Dear Support,\nPlease cancel my account today.")],
    ]
