"""Signing in, links and `rightofway ui`: who gets to see and do what."""

import json
import logging.handlers
import os
import subprocess
from urllib.parse import urljoin

import httpx
import pytest

from rightofway.audit import search
from rightofway.server.web import local
from support import COMMAND
from support.office import POLICY, Office, Page, Visit
from support.serving import Served, one_backend

PAGES = ["/", "/holds", "/log", "/report", "/policy", "/request?id=a:b", "/review?id=r-0"]


def is_signed_out(visit):
    return all(visit.open(address).reply.url.path == "/sign-in" for address in PAGES)


@one_backend
def test_only_a_persons_working_token_signs_in(served):
    tokens, visit = served.row.tokens, Visit(served)
    revoked = tokens.create(person="dana")
    tokens.revoke(revoked)
    for token, why in (
        (tokens.create(agent="billing"), "agent's"),
        (revoked, "revoked"),
        ("é", "known"),
    ):
        page = visit.send(visit.open("/"), token=token)
        assert page.code == 403 and why in page.text and token not in page.reply.text
    assert is_signed_out(visit)


def test_a_session_works_on_any_server_until_its_token_is_revoked(open_row):
    with Served(open_row(POLICY)) as first, Served(open_row(POLICY)) as second:
        review, dana = Office(first.row).payment(), Visit(first, "dana")
        address, hidden, _ = dana.open("/review", id=review).forms[-1]
        elsewhere = address.replace(first.url, second.url)
        assert (
            "You approved" in dana.http.post(elsewhere, data={**hidden, "answer": "approve:0"}).text
        )
        second.row.tokens.revoke(dana.token)
        assert is_signed_out(dana)


@one_backend
def test_a_session_ends_by_time_or_by_signing_out(served, office):
    dana = Visit(served, "dana")
    office.send("crm", "inbox", after="7d")
    assert is_signed_out(dana)
    lee = Visit(served, "lee")
    lee.send(lee.open("/"))
    assert is_signed_out(lee)


@one_backend
def test_the_cookie_is_no_token_and_is_kept_from_scripts_and_plain_http(served):
    token, visit = served.row.tokens.create(person="dana"), Visit(served)
    signed_in = visit.send(visit.open("/"), token=f" {token}\n").reply
    cookie = signed_in.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and token[-20:] not in cookie
    assert visit.http.get("/v1/whoami").status_code == 401
    public = visit.http.get("/sign-in", headers={"Host": "row.example.com"}).headers["set-cookie"]
    assert public.startswith("__Host-") and "Secure" in public


@one_backend
def test_a_form_counts_only_from_the_page_that_this_session_was_given(served, office):
    office.payment()
    dana, lee = Visit(served, "dana"), Visit(served, "lee")
    page = dana.open("/")
    for wrong in ({"csrf": ""}, {"csrf": "é"}, {"headers": {"Sec-Fetch-Site": "same-site"}}):
        assert dana.send(page, answer="approve:0", **wrong).code == 403
    assert lee.send(page, answer="approve:0").code == 403
    assert dana.http.post(page.forms[-1][0], content=b"\xff").status_code == 400
    assert office.status("billing:pay-us-1207").status == "pending"
    stranger = Visit(served)
    for _ in ("with no cookie", "with its own"):
        assert stranger.send(lee.open("/sign-in"), token=lee.token).code == 403
        assert is_signed_out(stranger)


@one_backend
@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("log?text=a", "/log?text=a"), ("//example.invalid", "/"), ("/\\example.invalid", "/")],
)
def test_signing_in_leads_only_to_our_own_pages(served, wanted, reached):
    visit = Visit(served)
    form = visit.open("/sign-in", next=wanted)
    visit.http.follow_redirects = False
    reply = visit.send(form, token=served.row.tokens.create(person="dana")).reply
    assert urljoin(str(reply.url), reply.headers["location"]) == served.url + reached


def test_opening_a_link_changes_nothing_and_shows_one_review(served, office, caplog, monkeypatch):
    # Whatever reaches the root logger, as for a program that logs everything.
    logged = logging.handlers.BufferingHandler(10_000)
    monkeypatch.setattr(logging.root, "handlers", [logged])
    caplog.set_level(logging.DEBUG, "uvicorn")
    reviews, visit = office.every_type(), Visit(served)
    url = office.link(served.url, "lee", reviews["payment"])
    store = served.row.engine.store
    store.simulated_now += 31 * 60 * 10**6
    entries = search.length(store)
    assert visit.http.head(url).status_code == 200
    page = visit.open(url, shown=reviews["tie"])
    assert search.length(store) == entries
    assert "us-1207" in page.text and "eu-4471" not in page.text
    assert page.reply.headers["referrer-policy"] == "no-referrer" and not visit.http.cookies
    assert is_signed_out(visit)
    signed = url.rpartition("/")[2]
    assert signed not in visit.http.get("/metrics").text
    assert not [record for record in logged.buffer if signed in record.getMessage()]


@one_backend
def test_a_link_answers_its_review_as_its_person_and_no_other(served, office):
    office.pay("1", "2400", "big")
    review, other = office.act("treasury", "void", "1", "no").review.id, office.payment()
    dana = Visit(served, "dana")
    page = dana.open(office.link(served.url, "lee", review))
    others = dana.open("/review", id=other).forms[-1][1]
    assert dana.send(page, answer="approve:0", **others).code == 409
    extra = {"id": "billing:pay-us-1207", "review": other, "person": "dana"}
    after = dana.send(page, answer="approve:0", **extra)
    assert "You approved billing:pay-1." in after.text and after.buttons == []
    assert "recorded the first time" in dana.send(page, answer="approve:0").text
    state = office.status("billing:pay-1")
    assert (state.status, state.approvers) == ("granted", ["lee"])
    assert office.status("billing:pay-us-1207").review.id == other


@one_backend
def test_a_link_stops_working(served, office):
    review, visit = office.tie(), Visit(served)
    brief, long = (office.link(served.url, "lee", review, minutes) for minutes in (1, 600))
    pages = [visit.open(brief), visit.open(long)]
    refused = [office.link(served.url, name, review) for name in ("vic", "nobody", "billing")]
    assert [visit.open(url).code for url in (*refused, long[:-1])] == [403, 403, 403, 404]
    office.send("crm", "inbox", after="31m")
    for page, code in zip(pages, (410, 403), strict=True):
        for reply in (visit.open(str(page.reply.url)), visit.send(page, answer="approve:0")):
            assert reply.code == code and "eu-4471" not in reply.text
    assert office.status("billing:pay-eu-4471").status == "pending"


def test_every_link_and_session_can_be_revoked_at_once(open_row, store, cli):
    with Served(open_row(POLICY)) as served:
        office, dana = Office(served.row), Visit(served, "dana")
        review = office.payment()
        url = office.link(served.url, "lee", review)
        assert cli("token", "revoke-links", "--store", store).exit_code == 0
        assert dana.open(office.link(served.url, "lee", review)).code == 200
        assert dana.open(url).code == 404 and is_signed_out(dana)
        assert cli("log", "verify", "--store", store).exit_code == 0


@one_backend
def test_ui_opens_a_browser_at_an_address_that_works_once(open_row, store, tmp_path):
    office = Office(open_row(POLICY))
    office.payment()
    command = [*COMMAND, "ui", "--person", "lee", "--store", store]
    env = {**os.environ, "BROWSER": "echo opened %s"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = next(line for line in ui.stdout if line.startswith("opened")).split()[1]
            with httpx.Client(follow_redirects=True, trust_env=False, timeout=90) as browser:
                assert browser.get(url, headers={"Host": "rebound.example"}).status_code == 400
                assert browser.get(urljoin(url, "./")).status_code == 403
                page = Page(browser.get(url))
                assert not page.reply.url.query
                assert httpx.get(url, trust_env=False, timeout=90).status_code == 403
                assert "cookie" not in browser.get(urljoin(url, "/")).request.headers
                address, hidden, _ = page.forms[-1]
                assert browser.post(address, data={"answer": "approve:0"}).status_code == 403
                browser.post(address, data={**hidden, "answer": "approve:0"})
        finally:
            ui.kill()
    assert office.status("billing:pay-us-1207").approvers == ["lee"]
    assert office.row.tokens.list() == []


def test_uis_address_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(local, "CODE_SECONDS", 0)
    own = local.Local("dana")
    assert not own.admits(own.entrance.partition("=")[2])


def test_ui_is_for_people_whom_the_policy_knows(write_policy, cli):
    write_policy(POLICY)
    assert cli("ui", "--agent", "billing").exit_code == 2
    unknown = cli("ui", "--person", "mallory", "--json")
    assert (unknown.exit_code, json.loads(unknown.stdout)["rule"]) == (1, "unknown_caller")
