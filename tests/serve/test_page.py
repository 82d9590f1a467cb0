"""The review page, in a real browser."""

import shutil
from base64 import b64encode

import pytest
from months import month
from playwright.sync_api import expect, sync_playwright
from servers import PATIENCE, clips_of, serving, teach

from vidcl import Learner

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
# The browser makes no connection of its own, and can look up no name.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, content] of files)
        dataTransfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""

pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no Chromium on PATH")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=OFFLINE, timeout=PATIENCE * 1000)


@pytest.fixture
def page(browser):
    """A test fails if the page throws, breaks its security policy, or asks another address for anything."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert not faults


def open_link(page, server):
    page.goto(f"{server.url}/#token={server.token.secret}")
    expect(page.get_by_role("heading", name="Classes")).to_be_visible()


def drop(page, *files):
    page.evaluate(DROP, [(file.name, b64encode(file.read_bytes()).decode()) for file in files])


def press(page, name):
    page.get_by_role("button", name=name).click()


def go_to(page, tab):
    """The view is drawn a moment after the click, together with its tab."""
    link = page.locator("#tabs").get_by_role("link", name=tab)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def expect_notice(page, text):
    expect(page.locator(".notice")).to_contain_text(text)


def test_a_new_user_turns_an_unknown_clip_into_a_class_that_outlasts_a_restart(page, model, shapes):
    blue, verdict = clips_of(shapes, "BlueDisc"), page.locator(".verdict h2")
    with serving(model) as server:
        open_link(page, server)
        assert server.token.secret not in page.url
        expect(page.locator('.card clip-player[data-state="playing"]')).to_have_count(8)
        drop(page, *blue[1:4])
        expect(verdict).to_have_text("Unknown")
        expect(page.locator('.neighbours clip-player[data-state="playing"]')).to_have_count(4)
        page.keyboard.press("n")
        page.keyboard.type("blue disc\n")
        press(page, "Also label the 2 others")
        page.keyboard.press("Control+Enter")
        expect_notice(page, "New class: “blue disc”.")
        expect(verdict).to_have_text("blue disc")
        page.goto("about:blank")
    with serving(model) as server:
        page.goto(server.url)
        for token in ("a wrong one", server.token.secret):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text("does not take that token" if "wrong" in token else "3 classes")).to_be_visible()
        go_to(page, "Try a clip")
        page.locator("input[type=file]").set_input_files(blue[5])
        expect(verdict).to_have_text("blue disc")
        (damaged := model.parent / "damaged.mp4").write_bytes(b"no video")
        drop(page, damaged)
        expect(page.locator(".verdict")).to_contain_text("damaged.mp4: not a readable video")


def test_both_queues_are_labelled_from_the_keyboard(page, model, shapes, tmp_path):
    pool, wrong = month(shapes, tmp_path / "pool", ["RedDisc"], slice(6, 8)), clips_of(shapes, "GreenBar")[-1]
    with serving(model, pool=pool) as server:
        teach(server.client, [wrong], "RedDisc").raise_for_status()
        open_link(page, server)
        go_to(page, "To check")
        expect(page.locator(".caption")).to_contain_text(wrong.name)
        page.keyboard.press("Enter")
        page.keyboard.press("Control+Enter")
        expect_notice(page, "Relabelled 1 clip")
        go_to(page, "To label")
        expect(page.locator('.screen clip-player[data-state="playing"]')).to_be_visible()
        for key in ("1", "2", "ArrowLeft", "Backspace"):
            page.keyboard.press(key)
        expect(page.locator(".thumbnail .given")).to_have_text(["RedDisc"])
        page.keyboard.type("/redd\n")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_text("Nothing is left to label")).to_be_visible()
        go_to(page, "History")
        expect(page.locator("svg circle")).to_have_count(4)
    labels = {clip.name.rpartition("/")[2]: clip.label for clip in Learner.load(model).clips()}
    assert len(labels) == 15 and all(label in name for name, label in labels.items())


def test_classes_are_added_renamed_undone_and_forgotten(page, model, shapes):
    markup, cards = "<img src=x onerror=alert(1)>", page.locator(".card h2")
    with serving(model) as server:
        open_link(page, server)
        press(page, "New class")
        page.get_by_label("Name of the class").fill("blue")
        page.get_by_label("Clips of it").set_input_files(clips_of(shapes, "BlueDisc")[:2])
        press(page, "Continue")
        press(page, "Learn 2 clips")
        expect_notice(page, "Learnt 2 clips")
        go_to(page, "Classes")
        press(page, "blue")
        press(page, "Rename")
        page.keyboard.type(f"{markup}\n")
        expect(page.locator("h1")).to_have_text(markup)
        press(page, "Undo")
        page.keyboard.press("Enter")
        expect(cards).to_have_text(["GreenBar", "RedDisc", "blue"])

        press(page, "blue")
        press(page, "Forget class")
        expect(page.get_by_role("dialog")).to_contain_text("v_BlueDisc_g01_c01.mp4")
        page.keyboard.press("Enter")  # it cancels
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert "blue" in server.guest.get("/model").json()["classes"]
        press(page, "Forget class")
        press(page, "Forget for good")
        expect(cards).to_have_text(["GreenBar", "RedDisc"])
        expect(page.get_by_role("button", name="Undo")).to_be_disabled()
        go_to(page, "Try a clip")
        expect(page.get_by_text("Drop videos or images here")).to_be_visible()  # the forgotten clips have left it

        go_to(page, "Classes")
        other = Learner.load(model)
        other.rename("RedDisc", "changed elsewhere")
        other.save(model)
        expect(cards).to_have_text(["GreenBar", "changed elsewhere"])
