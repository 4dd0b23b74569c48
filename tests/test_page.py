"""The page in real Chromium. Skipped where there is none on the PATH; `.ci/run` installs it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from toys import serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
REFUND = "I want a refund for my lamp."
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def url(model):
    with serving("--model", model) as running:
        yield running.url


@pytest.fixture
def page(browser):
    opened, faults = browser.new_page(), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield opened
    opened.close()
    assert not faults


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def chips(page):
    expect(page.locator("#chips")).to_have_attribute("aria-busy", "false")
    return page.locator(".take > span").all_inner_texts()


def test_suggestions_are_taken_completed_varied_and_explained(page, url):
    page.goto(url)
    send(page, REFUND)
    first, draft = chips(page), page.get_by_label("Message")
    expect(page.locator("#ours li")).to_have_text(first)
    expect(page.locator("#beams li")).to_have_count(3)
    expect(page.locator("#kinds li").first).to_contain_text("%")
    page.keyboard.press("Alt+2")
    expect(draft).to_have_value(first[1])
    page.get_by_role("button", name="Others").click()
    assert (others := chips(page)) and not {*others} & {*first}
    page.get_by_role("button", name="More like this").first.click()
    assert others[0] not in chips(page)
    draft.fill("Of c")
    expect(page.locator("#heading")).to_have_text("Completions")
    page.keyboard.press("Tab")
    expect(draft).to_have_value(completed := chips(page)[0])
    page.keyboard.press("Enter")
    expect(page.locator("#thread li")).to_have_text([REFUND, completed])
    assert completed.startswith("Of course")


def test_silence_is_explained_and_can_be_overruled_on_a_phone(page, url):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    send(page, "qwfp" * 60)
    expect(page.get_by_role("status")).to_contain_text("unlike")
    page.get_by_role("button", name="Suggest anyway").click()
    assert chips(page) and page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_reason_for_a_crisis_stays_while_a_reply_is_typed(page, url):
    page.goto(url)
    send(page, "I don't want to be alive anymore.")
    expect(page.get_by_role("status")).to_contain_text("self-harm")
    page.get_by_label("Message").fill("I am")
    expect(page.locator("#heading")).to_have_text("Completions")
    expect(page.get_by_role("status")).to_contain_text("self-harm")
    expect(page.get_by_role("button", name="Suggest anyway")).to_be_hidden()


def test_a_key_is_asked_for_blanks_must_be_filled_and_markup_stays_text(page, model, tmp_path):
    reply = "<img src=x onerror=alert(1)> on [date] at [time]"
    (tmp_path / "list").write_text(reply)
    with serving("--model", model, "--approved", tmp_path / "list", "--api-key=sesame") as running:
        page.goto(running.url)
        page.get_by_label("API key").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#model")).to_have_text(model.name)
        send(page, f"<a>{REFUND}</a>")
        assert chips(page) == [reply] and page.locator("main img, #thread a").count() == 0
        expect(page.locator("#chips mark")).to_have_text(["[date]", "[time]"])
        page.locator(".take").click()
        page.keyboard.type("Monday")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("Fill in the blank")
        page.keyboard.type("noon")
        page.keyboard.press("Enter")
        expect(page.locator("#thread li").last).to_have_text("<img src=x onerror=alert(1)> on Monday at noon")
