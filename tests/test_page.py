"""The page in real Chromium. Skipped where there is none on the PATH; `.ci/run` installs it.

One real server serves all tests. Most have the browser answer `/v1/suggest` from a script, which is quick and exact.
"""

import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from toys import serving

from rejoinder.dialogues.acts import ACTS
from rejoinder.dialogues.dialogue import tidy
from rejoinder.suggest.types import NO_REPLY, UNFAMILIAR
from rejoinder.text.placeholders import PLACEHOLDER, placeholder

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=20_000)

KEY = "sesame"
REFUND = "I want a refund for my lamp."
LONG = "I am very sorry to hear that your lamp arrived broken. Could you send us a photo of it and of its box, please?"
REPLIES = [LONG, "Of course, I can refund it.", "No, it is too late for that."]
ENDING = " and have a good day."
CHAT = "Customer: My lamp is broken.\nAgent: Which one?\nCustomer: The red one."


def scripted(body):
    """Whole replies, numbered ones beyond those, or the prefix tidied as the server does and carried on."""
    prefix = tidy(body.get("prefix", ""))
    texts = [prefix + ENDING] if prefix else list(REPLIES)
    texts += [f"{prefix} Reply {number}.".strip() for number in range(30)]
    return offering(*[text for text in texts if text not in body.get("others", [])][:3])


def offering(*texts):
    kinds = [{"example": text, "probability": 0.3} for text in texts]
    return {"replies": [{"text": text, "score": 1} for text in texts], "kinds": kinds}


class Desk:
    """A tab. `script` gives the answer to a request's body, or None to leave it hanging."""

    def __init__(self, page):
        self.page = page
        self.script = scripted
        self.asked = []
        self.draft = page.locator("#draft")
        self.ghost = page.locator("#ghost")
        self.bubbles = page.locator("#thread li")
        self.status = page.get_by_role("status")
        self.press = page.keyboard.press
        self.type = page.keyboard.type
        page.route("**/v1/suggest", self._answer)

    def _answer(self, route):
        if not self.script:
            return route.fallback()
        self.asked.append(route.request.post_data_json)
        answer = self.script(self.asked[-1])
        if answer is None:
            return None
        return route.fulfill(**answer) if "status" in answer else route.fulfill(json=answer)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.draft.fill(text)
        self.press("Enter")

    def chips(self):
        self.page.wait_for_selector("#chips[aria-busy=false]", state="attached")
        return self.page.locator(".take > span").all_text_contents()

    def answering(self, text=REFUND):
        self.send(text)
        return self.chips()

    def reports(self):
        return self.page.expect_request(lambda sent: sent.url.endswith("/v1/feedback") and sent.method == "POST")


@pytest.fixture(scope="module")
def server(model):
    with sync_playwright() as playwright, serving("--model", model, f"--api-key={KEY}") as running:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield SimpleNamespace(url=running.url, browser=browser)


@pytest.fixture(scope="module")
def tab(server):
    """Shared, since opening one takes longer than most tests."""
    return server.browser.new_page(permissions=["clipboard-read"])


@pytest.fixture
def open_desk(server, tab):
    faults = []
    pages = []

    def note_error(error):
        faults.append(error)

    def note_request(request):
        if not request.url.startswith(server.url):
            faults.append(request.url)

    def open_desk(key=KEY, before=None, **options):
        """`before` is a script to run ahead of the page's. That, or any option, takes a browser context of its own."""
        page = server.browser.new_page(**options) if before or options else tab
        pages.append(page)
        page.on("pageerror", note_error)
        page.on("request", note_request)
        page.goto(f"{server.url}/health")
        page.evaluate("key => { sessionStorage.clear(); sessionStorage['rejoinder:/:key'] = `\"${key}\"` }", key)
        if before:
            page.add_init_script(before)
        desk = Desk(page)
        page.goto(server.url)
        page.wait_for_selector("#draft:focus, #key:focus")
        return desk

    yield open_desk
    for page in pages:
        page.remove_listener("pageerror", note_error)
        page.remove_listener("request", note_request)
        page.unroute_all(behavior="ignoreErrors")
        if page is not tab:
            page.close()
    assert not faults


@pytest.fixture
def desk(open_desk):
    return open_desk()


def test_a_real_model_suggests_completes_varies_explains_and_counts(desk):
    desk.script = None
    page = desk.page
    first = desk.answering()
    page.get_by_text("Compare with beam search").click()
    expect(page.locator("#ours li")).to_have_text(first)
    expect(page.locator("#beams li")).to_have_count(3)
    expect(page.locator("#kinds li").first).to_contain_text("%")
    desk.press("Alt+2")
    expect(desk.draft).to_have_value(first[1])
    desk.button("Others").click()
    others = desk.chips()
    assert others and not {*others} & {*first}
    desk.button("More like this: 1").click()
    similar = desk.chips()
    assert similar and others[0] not in similar
    desk.draft.fill("Of c")
    completed = desk.chips()[0]
    desk.press("Tab")
    with page.expect_response("**/v1/feedback") as counted:
        desk.press("Enter")
    expect(desk.bubbles).to_have_text([REFUND, completed])
    assert completed.startswith("Of course") and counted.value.json()["outcome"] == "taken"
    for name in ("taken", "edited", "ignored", "keystrokes_saved"):
        share = counted.value.json()["totals"][name]
        expect(page.locator(f"#{name}")).to_have_text(f"{int(100 * share + 0.5)}%")


def test_silence_is_explained_and_only_doubt_can_be_overruled(desk):
    desk.script = lambda body: scripted(body) if "always" in body else {"reason": UNFAMILIAR, "confidence": 0}
    desk.send("qwfp")
    expect(desk.status).to_contain_text("unlike")
    desk.button("Suggest anyway").click()
    assert desk.chips() == REPLIES

    desk.script = None
    desk.button("Start over").click()
    desk.send("I don't want to be alive anymore.")
    expect(desk.status).to_contain_text("self-harm")
    desk.draft.fill("I am")
    assert not desk.chips() and "self-harm" in desk.status.inner_text()
    expect(desk.button("Suggest anyway")).to_be_hidden()


def test_each_suggestion_says_what_it_does_and_markup_stays_text(desk):
    markup = "<img src=x onerror=alert(1)>"
    replies = [{"text": markup, "act": "accept", "saved": True}, *({"text": act, "act": act} for act in ACTS)]
    desk.script = lambda _: {"replies": replies, "kinds": [{"example": markup, "probability": 1}]}
    assert desk.answering(markup)[0] == markup
    labels = desk.page.locator(".take .tag").all_inner_texts()
    assert labels[:3] == ["Saved reply", "Says yes", "Says no"] and len({*labels} - {*ACTS}) == len(replies)
    desk.press("Alt+1")
    assert desk.page.locator("main img").count() == 0


# Small screens

UNREACHABLE = """() => [...document.querySelectorAll("header button, #composer :is(button, input), #field, #others")]
  .filter((control) => {
    const box = control.getBoundingClientRect();
    const hit = document.elementFromPoint(box.x + box.width / 2, box.bottom - 3);
    return !control.contains(hit) || Math.min(box.width, box.height) < 44;
  }).map((control) => control.outerHTML)"""


def test_on_a_phone_controls_stay_large_and_in_reach_and_the_conversation_in_view(open_desk):
    desk = open_desk(viewport={"width": 390, "height": 664}, is_mobile=True, has_touch=True)
    desk.script = lambda _: offering(LONG, f"Hello. {LONG}", LONG * 5)
    page = desk.page
    desk.answering("x" * 300 + " My lamp is broken." * 20)
    for number in (0, 2):
        page.locator(".take").nth(number).dispatch_event("click")
        for width, height in ((390, 664), (375, 667), (360, 640), (320, 480), (360, 330), (667, 320)):
            page.set_viewport_size({"width": width, "height": height})
            assert page.evaluate(UNREACHABLE) == [], (width, height)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert height < 600 or page.locator("#scroller").bounding_box()["height"] > height / 4
    page.set_viewport_size({"width": 360, "height": 640})
    sizes = page.locator("#chips button").evaluate_all("all => all.flatMap(b => [b.offsetWidth, b.offsetHeight])")
    assert min(sizes) >= 44
    desk.button("Details").tap()
    expect(page.locator("#kinds")).to_be_in_viewport()
    desk.button("Close").tap()
    desk.button("Send").tap()
    expect(desk.bubbles).to_have_count(2)
    page.evaluate("Object.defineProperty(screen, 'height', { value: 1200 })")  # a keyboard has half of it
    desk.type("Two\nlines")
    assert desk.draft.input_value() == "Two\nlines"


# Pasting


def test_a_pasted_conversation_becomes_turns_and_says_what_it_leaves_out(desk):
    desk.send(CHAT.replace("\nAgent", "\nPrivate note: she is rude\nAgent"))
    expect(desk.bubbles).to_have_text(["My lamp is broken.", "Which one?", "The red one."])
    assert desk.chips() and [each["role"] for each in desk.asked[-1]["messages"]] == ["user", "assistant", "user"]
    desk.button("Show").click()
    expect(desk.page.get_by_text("Private note: she is rude")).to_be_visible()
    desk.button("Swap sides").click()
    expect(desk.page.locator("#thread .assistant")).to_have_count(2)

    desk.send(f"{CHAT}\nAgent: Thanks.")  # the same one, grown
    expect(desk.bubbles).to_have_text(["My lamp is broken.", "Which one?", "The red one.", "Thanks."])
    expect(desk.page.get_by_label("They")).to_be_checked()
    desk.send("Customer: Hello?\nAgent: Hi.")
    desk.button("It is a new one").click()
    expect(desk.bubbles).to_have_text(["Hello?", "Hi."])
    desk.page.get_by_text("Split into 2 messages").click()
    desk.button("Keep as one message").click()
    expect(desk.bubbles).to_have_count(5)


def test_a_long_paste_keeps_its_newest_part_and_says_how_much_is_read(desk):
    lines = [f"{'Customer' if number % 2 else 'Agent'}: Message {number} {'word ' * 10}" for number in range(300)]
    desk.draft.evaluate("(box, text) => { box.value = text }", "\n".join(lines))
    desk.type("END\n")
    expect(desk.bubbles).to_have_count(300)
    expect(desk.page.locator("#unread")).to_contain_text("latest 200 messages")
    expect(desk.bubbles.last).to_be_in_viewport()
    assert desk.chips() and desk.asked[-1]["messages"][-1]["content"].endswith("END")
    desk.button("Start over").click()
    mail = "word " * 5000 + "END"
    desk.answering(mail)
    assert desk.asked[-1]["messages"] == [{"role": "user", "content": mail}]
    expect(desk.page.locator("#unread")).to_contain_text("first 20,000 characters")


def test_a_paste_that_cannot_be_split_now_is_kept_for_a_retry(desk):
    desk.page.route("**/v1/transcript", lambda route: route.abort(), times=1)
    desk.send(CHAT)
    expect(desk.status).to_contain_text("kept as one message")
    expect(desk.bubbles).to_have_text([CHAT])
    desk.button("Retry").click()
    expect(desk.bubbles).to_have_count(3)


# Completions


def test_tab_without_a_completion_stays_in_the_box_unless_escape_came_first(desk):
    desk.answering()
    for desk.script in (lambda _: None, lambda _: {"reason": NO_REPLY}):
        desk.draft.fill("We")
        desk.press("Tab")
        desk.type(" will")
        expect(desk.draft).to_have_value("We will")
    expect(desk.bubbles).to_have_count(1)
    desk.press("Escape")
    desk.press("Tab")
    expect(desk.page.get_by_label("You", exact=True)).to_be_focused()


def test_ghost_text_is_taken_by_the_word_or_whole_keeps_paragraphs_and_is_undone(desk):
    desk.answering()
    begun = "Hi  Ana,\n\nThanks"
    desk.draft.fill(begun)
    expect(desk.ghost).to_have_text(ENDING)
    desk.script = lambda _: offering(f"{tidy(begun)} and goodbye.")  # a later answer does not swap it midway
    steps = [begun, f"{begun} and", f"{begun} and have", begun + ENDING]
    for key, text in zip(("ArrowRight", "Control+ArrowRight", "Tab"), steps[1:], strict=True):
        desk.press(key)
        desk.chips()
        assert desk.draft.input_value() == text
    for text in reversed(steps[:-1]):
        desk.press("Control+z")
        assert desk.draft.input_value() == text
    desk.chips()
    desk.press("Alt+1")
    assert desk.draft.input_value() == f"{begun} and goodbye."


def test_ghost_text_needs_no_answer_while_typing_agrees_and_hides_from_a_caret_in_mid_text(desk):
    desk.answering()
    desk.script = lambda _: None
    desk.type("of co")
    assert desk.ghost.text_content() == "urse, I can refund it."
    desk.press("ArrowLeft")
    expect(desk.ghost).to_be_empty()
    desk.press("Tab")
    assert desk.draft.input_value() == "of co"
    desk.type("x")
    assert desk.draft.input_value() == "of cox" and not desk.ghost.text_content()


def test_completions_go_on_from_what_is_typed_in_any_script(desk):
    rests = [
        ("Of course.", "Of ", "course."),
        ("Offer it.", "Of ", None),
        ("Hi,\nThanks a lot.", " Hi,\n\n\tthanks", " a lot."),
        ("Hi.\n\nBye.", "Hi.", "\n\nBye."),
        ("Hi", "Hi there", None),
        ("İyi günler", "İy", "i günler"),
        ("ありがとうございます", "ありが", "とうございます"),
    ]
    words = [(" can't go", " can't"), ("ry, but", "ry,"), (", so be", ", so"), (" [an id] is", " [an id]"), (".", ".")]
    run = """async ([name, cases]) => {
        const module = await import("./completion.js");
        return cases.map((given) => module[name](...given)) }"""
    for name, cases in (("restOf", rests), ("firstWord", words)):
        assert desk.page.evaluate(run, [name, [case[:-1] for case in cases]]) == [case[-1] for case in cases]

    desk.answering("שלום")
    desk.script = lambda _: offering("תודה רבה לך")
    desk.draft.fill("תודה")
    desk.chips()
    desk.press("ArrowLeft")
    assert desk.draft.input_value() == "תודה רבה"
    assert desk.page.locator("#thread li:dir(rtl), #mirror:dir(rtl), .take > :dir(rtl)").count() == 3


def test_an_input_methods_keys_send_and_ask_nothing(desk):
    desk.answering()
    keyboard = desk.page.context.new_cdp_session(desk.page)
    keyboard.send("Input.imeSetComposition", {"text": "あり", "selectionStart": 2, "selectionEnd": 2})
    for key in ("Enter", "Tab"):
        desk.draft.dispatch_event("keydown", {"key": key, "isComposing": True})
    desk.draft.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    keyboard.send("Input.insertText", {"text": "有難う"})
    expect(desk.ghost).to_have_text(ENDING)
    assert [body.get("prefix") for body in desk.asked] == [None, "有難う"] and desk.bubbles.count() == 1


def test_a_burst_of_keys_asks_once_for_the_newest_text(desk):
    desk.answering()
    desk.draft.evaluate("() => [...'We will see'].forEach((key) => document.execCommand('insertText', false, key))")
    expect(desk.ghost).to_have_text(ENDING)
    assert [body["prefix"] for body in desk.asked[1:]] == ["We will see"]


# Nothing is lost


def test_undo_start_over_and_a_reload_all_leave_a_way_back(desk):
    desk.send(REFUND)
    desk.send("Which lamp?")
    desk.send("The red one.")
    desk.draft.fill("Half a reply")
    desk.button("Undo").click()
    assert (desk.bubbles.count(), desk.draft.input_value()) == (2, "Half a reply")
    desk.button("Redo").click()
    desk.page.reload()
    assert (desk.bubbles.count(), desk.draft.input_value()) == (3, "Half a reply")
    expect(desk.ghost).to_have_text(ENDING)

    desk.button("Start over").click()
    desk.page.reload()
    assert (desk.bubbles.count(), desk.draft.input_value()) == (0, "")
    for count in (3, 2):
        desk.button("Undo").click()
        assert (desk.bubbles.count(), desk.draft.input_value()) == (count, "Half a reply")
    desk.draft.fill("")
    for name, count, text in (("Undo", 1, "Which lamp?"), ("Undo", 0, REFUND), ("Redo", 1, "Which lamp?")):
        desk.button(name).click()
        assert (desk.bubbles.count(), desk.draft.input_value()) == (count, text)
    assert desk.page.evaluate("localStorage.length + document.cookie.length") == 0


def test_text_that_a_suggestion_replaces_can_be_brought_back(desk):
    desk.answering()
    desk.script = lambda _: None
    desk.draft.fill("My own words")
    desk.press("Alt+2")
    assert desk.draft.input_value() == REPLIES[1]
    desk.button("Bring it back").click()
    assert desk.draft.input_value() == "My own words"


def test_the_page_works_with_storage_that_is_damaged_full_or_forbidden(open_desk):
    desk = open_desk(before="window.name && Object.defineProperty(window, 'sessionStorage', {get() { throw Error() }})")
    desk.page.on("dialog", lambda dialog: dialog.accept())
    desk.page.evaluate("""() => {
        Object.assign(sessionStorage, {'rejoinder:/:conversation': '{"steps": [1]}', 'rejoinder:/:draft': '{'}) }""")
    desk.page.reload()
    desk.page.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('The quota is used.') } }")
    assert desk.answering() == REPLIES and "reload would lose it" in desk.status.inner_text()

    desk.page.evaluate("window.name = 'forbidden'")
    desk.page.reload()
    desk.page.get_by_label("API key").fill(KEY)
    desk.press("Enter")
    expect(desk.draft).to_be_focused()
    assert desk.answering() == REPLIES and "reload would lose it" in desk.status.inner_text()


def test_the_key_form_has_the_focus_tells_a_wrong_key_trims_and_remembers(open_desk, model):
    desk = open_desk(key="")
    problem = desk.page.get_by_role("alert")
    expect(desk.page.get_by_label("API key")).to_be_focused()
    assert not problem.text_content()
    for wrong in ("ключ", "guess"):
        problem.evaluate("(line) => line.replaceChildren()")
        desk.type(f"{wrong}\n")
        expect(problem).to_contain_text("wrong")
    desk.press("Escape")
    desk.button("Enter the key").click()
    desk.page.get_by_label("API key").fill(f" {KEY}\u00a0")
    desk.press("Enter")
    expect(desk.draft).to_be_focused()
    desk.page.reload()
    expect(desk.page.locator("#model")).to_have_text(model.name)
    assert not desk.page.get_by_role("dialog").count() and not desk.bubbles.count() and not desk.draft.input_value()


# Blanks and copying


def test_the_models_and_a_teams_blanks_are_found_and_other_brackets_are_not(desk):
    kinds = PLACEHOLDER.pattern.rpartition("(")[2].partition(")")[0].split("|")
    blanks = [placeholder(kind, theirs) for kind in kinds for theirs in (False, True)]
    blanks += ["[order number]", "[Bestellnummer]", "[注文番号]", "[address line 1]", "[[name]]", "{{ticket.id}}"]
    blanks += ["{{ customer.name | default: 'there' }}", "{%customer.firstName,fallback=there%}", "{order_id}"]
    blanks += ["${name}", "{!Contact.Name}", "<order number>", "<<NAME>>", "%%name%%", "*|FNAME|*", "____", "XXXX"]
    plain = ["[1]", "[Ticket 48213]", "[our help](https://example.com)", "<ana@example.com>", "<b>", '{"a": 1}', "[]"]
    plain += ["XXXX-XXXX-1234", "XXXX XXXX 1234", "size XXL", "snake___case", "\n______\n", ":-] 5 < 6 > 4"]
    plain += [mark * 50_000 for mark in ("[", "{", "<", "%", "[a")]
    run = """async (texts) => {
        const { findBlanks } = await import("./blanks.js");
        return texts.map((text) => findBlanks(`See ${text}.`).map((blank) => blank.text)) }"""
    assert "[email]" in blanks and desk.page.evaluate(run, blanks) == [[blank] for blank in blanks]
    assert desk.page.evaluate(run, plain) == [[]] * len(plain)


def test_send_and_copy_wait_for_blanks_to_be_filled(desk):
    desk.script = lambda _: offering("Order [order number] is ticket {{ticket.id}}, due [date].")
    desk.answering("Where is [my parcel]?")
    expect(desk.page.locator("#chips mark")).to_have_text(["[order number]", "{{ticket.id}}", "[date]"])
    desk.press("Alt+1")
    desk.type("7")
    desk.press("Tab")
    desk.press("Tab")
    desk.type("Monday")
    for name in ("Copy", "Send"):
        desk.button(name).click()
        expect(desk.status).to_contain_text(f"Fill in the blank {{{{ticket.id}}}} first.{name} as it is")
    desk.type("8")
    desk.button("Copy").click()
    assert desk.page.evaluate("navigator.clipboard.readText()") == "Order 7 is ticket 8, due Monday."

    desk.draft.fill("Press [Enter].")
    desk.press("Control+Enter")
    desk.button("Send as it is").click()
    expect(desk.bubbles).to_have_text(["Where is [my parcel]?", "Press [Enter]."])
    desk.draft.fill("Dear [name]")  # on their side, by mistake
    desk.button("Copy").click()
    assert desk.page.evaluate("navigator.clipboard.readText()") == "Press [Enter]."


def test_feedback_tells_once_a_turn_what_was_shown_sent_and_typed(desk):
    desk.answering()
    desk.press("Alt+2")
    desk.type(" Bye")
    with desk.reports() as first:
        desk.button("Copy").click()
    told = first.value.post_data_json
    assert (told["shown"], told["sent"], told["keystrokes"]) == (REPLIES, f"{REPLIES[1]} Bye", 5)
    assert told["messages"] == [{"role": "user", "content": REFUND}]
    with desk.reports() as second:
        desk.press("Enter")
        desk.button("Undo").click()
        desk.press("Enter")
        desk.answering("Thanks.")
        desk.send("Pasted from elsewhere")
    assert second.value.post_data_json["keystrokes"] == len("Pasted from elsewhere")
    assert second.value.post_data_json["conversation_id"] == told["conversation_id"]


# Further suggestions


def test_others_never_repeats_follows_typed_text_and_is_explained(desk):
    seen = desk.answering()
    for _ in range(10):
        desk.press("Alt+0")
        seen += desk.chips()
    assert len({*seen}) == len(seen) == 33
    expect(desk.page.locator("#kinds .text")).to_have_text(seen[-3:])
    expect(desk.page.locator("#basis")).to_contain_text("apart from the 30")
    desk.button("Others").click()
    expect(desk.status).to_contain_text("no more")

    desk.draft.fill("Well,")
    first = desk.chips()
    desk.button("Others").click()
    others = desk.chips()
    assert others and all(text.startswith("Well,") and text not in first for text in others)
    assert desk.asked[-1]["prefix"] == "Well," and desk.ghost.text_content() == " Reply 2."


def test_a_double_click_takes_only_what_was_first_under_the_pointer(desk):
    desk.script = lambda _: offering("One.\nTwo.\nThree.\nFour.\nFive.\nSix.", "No.", "Maybe.")
    desk.answering()
    box = desk.page.locator(".take").first.bounding_box()
    x, y = box["x"] + 100, box["y"] + box["height"] - 5
    desk.page.mouse.dblclick(x, y)
    assert "One." not in desk.page.evaluate(f"document.elementFromPoint({x}, {y}).closest('li')?.textContent ?? ''")
    desk.type("!")
    assert desk.draft.input_value() == "One.\nTwo.\nThree.\nFour.\nFive.\nSix.!"


# A server in trouble


def test_a_hung_request_is_cancelled_by_the_next_and_times_out_by_itself(open_desk):
    desk = open_desk(color_scheme="dark")
    desk.page.clock.install()
    desk.script = lambda body: scripted(body) if "prefix" in body else None
    with desk.page.expect_request("**/v1/suggest"):
        desk.send(REFUND)
    with desk.page.expect_event("requestfailed"):
        desk.type("We")
    expect(desk.ghost).to_have_text(ENDING)
    with desk.page.expect_request("**/v1/suggest"):
        desk.draft.fill("")
    for seconds, words in ((7, "slow to answer.Retry"), (30, "took too long to answer.Retry")):
        desk.page.clock.fast_forward(1000 * seconds)
        expect(desk.status).to_contain_text(words)


def test_every_failure_is_told_in_words_and_can_be_retried(desk):
    failures = {
        "not available (status 502)": {"status": 502, "body": "<h1>Bad Gateway</h1>"},
        "not available (status 503)": {"status": 503, "json": {"error": "no upstream"}},
        "sign-in page": {"status": 200, "body": "<form>"},
        "busy": {"status": 429, "body": ""},
        "The server failed.": {"status": 500, "json": {"error": {"message": "The server failed."}}},
    }
    script = iter([*failures.values(), offering(*REPLIES)])
    desk.script = lambda _: next(script)
    desk.send(REFUND)
    for words in failures:
        expect(desk.status).to_contain_text(words)
        desk.button("Retry").press("Enter")
    assert desk.chips() == REPLIES and not desk.status.inner_text()
