"""The pages that only read."""

import re

import pytest

from rightofway.audit import search
from support.office import POLICY, Office, Visit
from support.serving import Served, one_backend


def test_holds_lists_claims_and_held_money(served, office):
    office.claim()
    office.payment()
    text = Visit(served, "vic").open("/holds").text
    assert "22,600.00 USD available" in text and "file:docs" in text
    assert re.search(r"billing:pay-us-1207 ?pay ?invoice:us-1207 ?pending ?2,400.00 USD", text)


@one_backend
def test_the_log_is_searched_and_a_request_explained(served, office):
    office.every_type()
    vic = Visit(served, "vic")
    for terms in ({"text": "ANNUAL licence"}, {"resource": "invoice:us-12*"}):
        text = vic.open("/log", **terms).text
        assert "billing:pay-us-1207" in text and "eu-4471" not in text
    assert "Nothing matches." in vic.open("/log", agent="nobody").text
    told = vic.open("/request", id="treasury:void-eu-4471").text
    assert "Against billing:pay-eu-4471, it ties" in told and "finance > support" in told
    assert "<svg" in vic.open("/report").reply.text


@pytest.mark.parametrize("query", [search.Query(), search.Query(resource="invoice:0")])
def test_pages_of_the_log_hold_each_match_once_however_little_they_read(office, query):
    for number in range(70):
        office.send("crm", "defer", key=str(number), resource=f"invoice:{number // 68}")
    engine = office.row.engine
    for count, most_read in ((7, 1000), (1000, 3), (1000, 1000)):
        found, before = [], search.length(engine.store) + 1
        while before is not None:
            page, before = search.latest(engine, query, before, count, most_read)
            assert len(page) <= min(count, most_read)
            found += page
        assert found[::-1] == list(search.search(engine, query))


@one_backend
def test_the_policy_has_its_history_and_none_of_its_secrets(open_row):
    with Served(open_row(POLICY)) as served:
        vic = Visit(served, "vic")
        change = "2\nchanges: [{version: 2, date: 2030-01-06, approved_by: dana, reason: Trust.}]"
        newer = POLICY.replace("version: 1", f"version: {change}").replace("1000}", "3000}")
        open_row(newer.replace("hunter2", "hunter3"))
        page = vic.open("/policy")
        for part in ("Policy version 2", "Approved by dana on 2030-01-06", "Trust.", "Version 1"):
            assert part in page.text
        assert re.search(r"approval_above ?1000 ?3000", page.text)
        assert "hunter" not in page.reply.text
        assert "Nothing matches." in vic.open("/log", text="hunter").text


@one_backend
def test_erased_values_are_on_no_page(open_row):
    with Served(open_row(POLICY)) as served:
        office, dana = Office(served.row), Visit(served, "dana")
        review = office.payment()
        office.answer("dana", "reject", "billing:pay-us-1207", review, reason="Nordwind again")
        erased = office.row.submit({"op": "erase", "person": "dana", "resource": "invoice:us-1207"})
        assert not erased.refused
        for address in ("/log", "/request?id=billing:pay-us-1207", f"/review?id={review}"):
            page = dana.open(address)
            assert page.code < 500 and "Nordwind" not in page.text


@one_backend
def test_a_bad_address_gets_a_page_that_says_why(served):
    dana = Visit(served, "dana")
    for address, code, why in (
        ("/log?since=soon", 400, "is not a time"),
        ("/log?resource=a:%00", 400, "NUL"),
        ("/log?before=-1", 400, "whole number"),
        ("/?skip=" + "9" * 30, 400, "whole number"),
        ("/report?since=x", 400, "is not a time"),
        ("/request?id=%00", 404, "no request"),
        ("/review?id=x", 404, "no such review"),
        ("/review?id=r-000000000000", 404, "not open"),
    ):
        page = dana.open(address)
        assert page.code == code and why in page.text, address
        assert "default-src 'none'" in page.reply.headers["content-security-policy"]
