"""The web page's jobs, in a real Chromium."""

import base64
import json
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.shop import KEYS
from tests.browser import launch
from tests.live import records, send, wait

MARKUP = "<img src=x onerror=alert(1)> it's $(true) & #?/"
PICTURE = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>').decode()

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def page(shop, browser):
    """The page, opened by its link. It must raise nothing, break no policy, and ask nobody else."""
    faults = []
    with browser.new_context(
        base_url=shop.server.url, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(shop.server.url) or faults.append(sent.url))
        page.goto(f"/#key={KEYS['admin_key']}")
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
    assert not faults


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def names(page, title):
    return card(page, title).locator(".name")


def test_the_key_leaves_the_address_and_only_the_admins_opens_the_page(page, shop):
    assert page.url == f"{shop.server.url}/"
    page.reload()
    page.get_by_role("button", name="Lock").click()
    for key, words in [
        ("wrong", "does not know"),
        (KEYS["api_key"], "That is api_key"),
        (KEYS["admin_key"], "Users"),
    ]:
        page.get_by_label("Admin key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(words)


def test_the_overview_moves_and_says_when_the_server_is_gone(page, shop):
    expect(card(page, "Health")).to_contain_text("All is well")
    shop.app.post("/v1/events", {"op": "shown", "user": "u8", "items": ["rake8", "rake9"]})
    shop.app.post("/v1/events", {"user": "u8", "item": "rake8", "type": "cart"})
    expect(card(page, "Events by type")).to_contain_text("cart")
    expect(card(page, "Take-up")).to_contain_text("50%")
    page.route("**/v1/**", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_a_users_list_follows_their_events_by_keyboard_alone(page, shop):
    page.get_by_role("link", name="Users").press("Enter")
    expect(card(page, "Recently active").get_by_role("row")).to_have_count(21)
    page.get_by_label("Id", exact=True).fill("u3")
    page.keyboard.press("Enter")
    first = names(page, "Their list").first.inner_text()
    card(page, "Their list").locator("summary").first.press("Enter")
    expect(card(page, "Their list").get_by_role("table").first).to_contain_text("%")

    page.get_by_role("button", name=f"Like {first}", exact=True).press("Enter")
    expect(card(page, "Their history").get_by_role("listitem").first).to_contain_text(first)
    expect(names(page, "Their list").get_by_text(first, exact=True)).to_have_count(0)
    shop.app.post("/v1/events", {"user": "u3", "item": "kettle", "rating": 2})
    expect(card(page, "Their history").get_by_role("listitem").first).to_contain_text("rated 2")

    page.goto("/#/users?visitor=u3")
    expect(card(page, "Their history")).to_contain_text("Nothing is known")
    page.get_by_role("button", name="Someone at random").press("Enter")
    expect(card(page, "Their history")).to_contain_text("newest first")


def test_an_item_is_found_by_title_and_hidden(page, shop):
    page.get_by_role("link", name="Items").click()
    page.get_by_label("Find an item").fill("TEAPOT fine")
    expect(names(page, "The catalogue")).to_have_text(["A fine teapot"])
    page.get_by_role("link", name="A fine teapot").click()
    expect(card(page, "Trend").locator("canvas")).to_be_visible()
    expect(names(page, "Similar items").first).to_contain_text(re.compile("pan|kettle"))
    expect(card(page, "Audience").get_by_role("link").first).to_have_text(re.compile(r"u\d+"))

    page.get_by_role("button", name="Hide from all lists").click()
    expect(page.get_by_text("It is hidden")).to_be_visible()
    assert "teapot" not in shop.app.items(k=99)
    page.get_by_role("button", name="Show it again").click()
    expect(page.get_by_text("It is hidden")).to_have_count(0)


def test_the_playground_stores_nothing_and_its_code_runs(page, shop):
    odd = {"op": "item", "item": MARKUP, "title": MARKUP, "tags": [MARKUP]}
    send(shop.settings, [odd | {"attributes": {"image": f"data:image/svg+xml;base64,{PICTURE}"}}])
    wait(shop.settings)
    before = len(records(shop.settings))

    page.get_by_role("link", name="Playground").click()
    for item in ("rake11", "rake12"):
        page.get_by_label("Find an item").fill(item)
        card(page, "Their visit or basket").get_by_role("button", name=f"Pick A fine {item}").click()
    expect(card(page, "Their list")).to_contain_text("Because of A fine rake1")
    page.get_by_label("Value").fill(MARKUP)
    page.keyboard.press("Enter")
    page.reload()  # The link holds the query.
    expect(names(page, "Their list")).to_have_text([MARKUP])
    expect(card(page, "Their list").locator("img")).to_have_js_property("naturalWidth", 9)

    def run(name, *program):
        page.get_by_role("button", name=f"Copy as {name}").click()
        expect(page.get_by_role("button", name=f"Copy as {name}")).to_have_text("Copied")
        code = page.evaluate("navigator.clipboard.readText()")
        assert "the-key-of" not in code
        return subprocess.check_output(
            [*program, code], env=os.environ | shop.settings.environment(), text=True
        )

    assert json.loads(run("curl", "sh", "-c"))["items"] == [MARKUP]
    assert run("Python", sys.executable, "-c") == f"{[MARKUP]}\n"
    assert len(records(shop.settings)) == before
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_rejects_and_unknown_types_come_with_what_to_do(page, shop):
    send(shop.settings, [{"user": "u1"}, {"user": "u1", "item": "rake1", "type": "Zoomed In"}])
    page.get_by_role("link", name="Review").click()

    expect(card(page, "Rejects")).to_contain_text(re.compile("freshrec replay.*item: missing"))
    expect(card(page, "Unknown types")).to_contain_text('types."Zoomed In"')
    expect(card(page, "Suspects")).to_contain_text("No account is suspected")


def test_every_view_fits_a_phone_and_the_apis_page_is_its_own(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for view in [
        "",
        "users",
        "users?user=u2",
        "items",
        "items?item=rake1",
        "playground?items=rake1",
        "review",
    ]:
        page.goto(f"/?view={view}#/{view}")
        expect(page.locator(".card").first).to_be_visible()
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.locator("html").evaluate("root => root.scrollWidth") <= 360, view
    page.goto("/docs")
    expect(page.get_by_text("A list for any page").first).to_be_visible()
