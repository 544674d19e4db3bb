"""The inbox in Chromium."""

import pytest
from playwright.sync_api import expect

from support.office import POLICY, Office
from support.proxy import Proxy
from support.serving import one_backend

pytestmark = one_backend
expect.set_options(timeout=60_000)

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
HOSTILE = "\"'><img src=x onerror=alert(1)></textarea><script>alert(1)</script>{{7+7}}&amp;"
PLACES = """() => [...document.querySelectorAll("form button")].map((button) => {
    const box = button.getBoundingClientRect();
    return [button.closest(".card")?.id, button.value, box.x, box.y, box.width, box.height];
})"""
AMOUNTS_ARE_WHOLE = """() => [...document.querySelectorAll(".amount")].map((amount) => {
    const text = document.createRange();
    text.selectNodeContents(amount);
    const edge = amount.closest("button, .side, .card, td").getBoundingClientRect().right;
    return text.getClientRects().length <= 1 && text.getBoundingClientRect().right <= edge;
})"""
CONTRASTS = """() => {
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
        .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
        .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
    };
    return [...document.querySelectorAll("body *")].map((element) => {
        const ratio = light(getComputedStyle(element).color) / light(behind(element));
        return Math.max(ratio, 1 / ratio);
    });
}"""


@pytest.fixture
def browse(chromium, served):
    """Opens a tab. Any script error, dialog, blocked asset or outside request fails the test."""
    contexts, faults = [], []

    def start(person=None, viewport=PHONE, url=served.url, **options):
        contexts.append(chromium.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
        page.clock.install()
        if person is not None:
            page.goto(f"{url}/")
            page.get_by_label("Your token").fill(served.row.tokens.create(person=person))
            page.keyboard.press("Enter")
            page.wait_for_url(f"{url}/")
        return page

    yield start
    for context in contexts:
        context.close()
    assert faults == []


def hurry(page):
    """Skips the wait for the next poll."""
    page.clock.fast_forward(2000)


@pytest.mark.parametrize(("viewport", "scheme"), [(PHONE, "dark"), (DESKTOP, "light")])
def test_every_page_fits_and_keeps_hostile_text_as_text(served, browse, viewport, scheme):
    office = Office(served.row, lambda text: f"{text[:9]}{HOSTILE}{'W' * 40}")
    reviews = office.every_type()
    request = office.pay("x", "1001", "", params={HOSTILE: ["\u202e009 " + HOSTILE] * 9}).id
    office.answer("lee", "reject", "planner:b", reviews["booking"], reason=HOSTILE)
    page = browse("dana", viewport, color_scheme=scheme)
    assert "\\u202e009" in page.content() and "\u202e" not in page.content()
    sides = [each.bounding_box() for each in page.locator(f"#{reviews['tie']} .side").all()]
    assert sides[0]["y"] == sides[1]["y"] and sides[0]["x"] < sides[1]["x"]
    assert min(box[5] for box in page.evaluate(PLACES) if box[5]) >= 44

    def check(has_hostile_text=True):
        assert page.locator("main :is(img, script)").count() == 0
        assert (HOSTILE in page.inner_text("main")) == has_hostile_text
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        assert min(page.evaluate(CONTRASTS)) >= 4.5

    check()
    for address in (f"review?id={reviews['booking']}", "holds", "report", "log"):
        page.goto(f"{served.url}/{address}")
        check()
    page.get_by_label("Search the log").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.wait_for_url("**/log?text=*")
    assert page.get_by_label("Search the log").input_value() == HOSTILE
    page.get_by_role("link", name=request, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(request)
    check()
    page.goto(f"{served.url}/policy")
    check(has_hostile_text=False)
    background = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert (int(background[4:].partition(",")[0]) < 128) == (scheme == "dark")


def test_news_moves_no_button_and_wipes_no_reason(office, browse):
    tie, belief, payment = office.tie(), office.belief(), office.payment()
    page = browse("dana")
    for review in (tie, belief, payment):
        page.locator(f"#{review} .reject summary").click()
        page.locator(f"#{review} textarea").fill(f"half of {review}")
    before = page.evaluate(PLACES)

    office.answer("lee", "approve", "treasury:void-eu-4471", tie)
    office.answer("lee", "approve", "crm:m", belief)
    office.send("crm", "inbox", after="1h")
    most_urgent = office.unknown()
    hurry(page)
    expect(page.locator(f"#{most_urgent}")).to_be_attached()
    expect(page.locator(f"#{tie} .news")).to_contain_text("lee approved treasury:void-eu-4471.")
    expect(page.locator(f"#{payment} .due")).to_have_text("23h left")
    assert page.evaluate(PLACES)[: len(before)] == before
    assert page.locator(f"#{tie} form button:enabled").count() == 0
    page.keyboard.type(", and more")
    assert page.locator(f"#{payment} textarea").input_value() == f"half of {payment}, and more"

    for review in (tie, belief):
        page.locator(f"#{review} .news button").click()
    expect(page.locator(f"#{tie}")).to_contain_text(f"You wrote: half of {tie}")
    expect(page.locator(f"#{belief} textarea")).to_have_value(f"half of {belief}")
    page.locator(f"#{belief} .choose .yes").click()
    expect(page.locator(f"#{belief} .fault")).to_contain_text("you wrote a reason to reject")
    page.locator(f"#{belief} textarea").clear()
    page.locator(f"#{belief} .choose .yes").click()
    expect(page.locator(f"#{belief}")).to_contain_text("You approved crm:m.")


def test_a_double_tap_cannot_approve_the_card_that_moves_up(office, browse):
    first, second = office.payment("1"), office.payment("2")
    page = browse("dana", has_touch=True)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    page.locator(f"#{first} .choose .yes").tap()
    expect(page.locator(f"#{first}")).to_contain_text("You approved billing:pay-1.")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.locator(f"#{second} .choose .yes").tap(force=True)
    page.clock.resume()
    page.locator(f"#{second} .choose .yes").tap()
    expect(page.locator(f"#{second}")).to_contain_text("You approved billing:pay-2.")
    assert len(sent) == 1 and page.locator(".fault").count() == 0


def test_the_keyboard_is_enough_and_enter_in_a_field_answers_nothing(office, browse):
    unknown, _ = office.unknown(), office.tie()
    page = browse("dana", DESKTOP)

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("(wanted) => document.activeElement.matches(wanted)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}.")

    tab_to("[name=amount]")
    page.keyboard.type("1\n")
    tab_to(".reject summary")
    page.keyboard.press("Enter")
    tab_to("textarea")
    page.keyboard.type("It is no duplicate.")
    tab_to("[value='reject:1']")
    page.keyboard.press("Enter")
    expect(page.locator(".ended")).to_be_focused()
    assert office.status("treasury:void-eu-4471").message.endswith("It is no duplicate.")
    assert office.status("billing:pay-uk-33").review.id == unknown


def test_a_toast_gives_way_to_the_box_that_it_is_about(office, browse):
    office.unknown()
    page = browse("dana")
    page.locator("[name=amount]").fill("4,000")
    page.locator("[value='done:0']").click()
    expect(page.get_by_role("status")).to_contain_text("no commas")
    page.locator("[name=amount]").focus()
    assert page.get_by_role("status").text_content() == ""
    expect(page.locator(".fault")).to_contain_text("no commas")


def test_a_link_works_without_script_and_sends_no_referer(served, office, browse):
    page, referers = browse(java_script_enabled=False), []
    page.on("request", lambda request: referers.append(request.all_headers().get("referer")))
    page.goto(office.link(served.url, "lee", office.tie()))
    page.get_by_role("button", name="Approve billing").first.click()
    assert "You approved billing:pay-eu-4471." in page.locator(".outcome").inner_text()
    assert office.status("billing:pay-eu-4471").approvers == ["lee"]
    assert referers and not any(referers)


def test_a_page_says_when_it_is_no_longer_live(served, office, browse):
    page = browse("dana")
    page.get_by_role("link", name="Holds").click()
    expect(page.locator("main")).to_contain_text("Nothing is claimed.")
    office.claim()
    hurry(page)
    expect(page.locator("main")).to_contain_text("file:docs")
    page.get_by_role("link", name="file:docs").focus()
    office.payment()
    hurry(page)
    expect(page.locator("main")).to_contain_text("billing:pay-us-1207")
    expect(page.get_by_role("link", name="file:docs")).to_be_focused()
    page.context.set_offline(True)
    hurry(page)
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    served.row.tokens.revoke(served.row.tokens.list()[0].id)
    hurry(page)
    expect(page.get_by_role("status")).to_contain_text("signed out")


@pytest.mark.parametrize("policy", [POLICY.replace("25000", "9000000000000")], ids=["rich"])
def test_no_amount_is_broken_or_cut_on_a_phone(served, office, browse):
    for number, amount in enumerate(("88888.88", "1250000.50", "1250000000000")):
        office.act("treasury", "void", str(number), "A duplicate.")
        office.pay(str(number), amount, "Due.")
    page = browse("dana")
    for address in ("", "holds", "log"):
        page.goto(f"{served.url}/{address}")
        assert set(page.evaluate(AMOUNTS_ARE_WHOLE)) == {True}


def test_behind_https_under_a_path_the_page_keeps_to_the_truth(served, office, browse, tmp_path):
    review = office.payment()
    with Proxy(served.url, tmp_path) as proxy:
        page = browse("dana", PHONE, proxy.url, ignore_https_errors=True)
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
        page.route("**/?stamp=*", lambda route: route.fulfill(status=204))
        page.get_by_text("Approve a lower amount").click()
        page.get_by_label("Amount to approve").fill("1400")
        lower = page.get_by_role("button", name="Approve this amount")
        lower.click()
        expect(page.get_by_role("alert")).to_contain_text("1,400.00 USD is less than")
        page.clock.run_for(1000)
        proxy.loses_a_reply = True
        lower.click()
        expect(page.get_by_role("status")).to_contain_text("may not be recorded")
        page.clock.resume()
        lower.click()
        expect(page.locator(f"#{review}")).to_contain_text("recorded the first time")
        assert office.status("billing:pay-us-1207").amount == "1400.00"
        page.unroute("**/?stamp=*")
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()

        void = {"op": "act", "key": "v", "action": "void", "resource": "invoice:us-1207"}
        served.row.submit({**void, "person": "lee"})
        hurry(page)
        expect(page.locator(f"#{review} .outcome.is-bad")).to_contain_text("but it then lost")

        page.goto(f"{proxy.url}/no/such/page")
        assert page.evaluate("document.styleSheets[0].cssRules.length") > 0
        page.get_by_role("link", name="Go to the inbox").click()
        page.wait_for_url(f"{proxy.url}/")
