"""Ending a person's access ends all of it."""

import pytest

from rightofway.access import links
from rightofway.engine import monitor
from rightofway.values.times import DAY
from support.office import Visit
from support.serving import POLICY


def link(row, person="dana"):
    url = links.make_link(row.engine, "http://x", person, "r-1", monitor.now(row.engine) + DAY)
    return url.rpartition("/")[2]


def format_1_link(row):
    return links.sign(row.engine, "link", ["dana", "r-1"], monitor.now(row.engine) + DAY)


def works(row, signed):
    return links.read_link(row.engine, signed) is not None


@pytest.mark.parametrize("make", [link, format_1_link])
@pytest.mark.parametrize("how", ["revoke", "expire"])
def test_ending_the_last_token_ends_links_for_good(simulate, make, how):
    row = simulate(POLICY)
    end, before, others = getattr(row.tokens, how), make(row), link(row, "lee")
    first, second = (row.tokens.create(person="dana") for _ in range(2))
    end(first)
    assert works(row, before)
    end(second)
    meanwhile = link(row)
    assert not works(row, before) and not works(row, meanwhile)
    row.tokens.create(person="dana")
    assert not works(row, before) and not works(row, meanwhile)
    assert works(row, link(row)) and works(row, others)


def test_a_token_that_runs_out_ends_no_link_and_saves_none(simulate):
    row = simulate(POLICY)
    signed = link(row)
    row.tokens.create(person="dana", ttl="1m")
    row.submit({"op": "inbox", "person": "dana", "after": "2m"})
    assert works(row, signed)
    row.tokens.revoke(row.tokens.create(person="dana"))
    assert not works(row, signed)


@pytest.mark.parametrize("had_another", [True, False])
def test_a_revocation_under_format_1_counts(simulate, had_another):
    row = simulate(POLICY)
    signed, token = format_1_link(row), row.tokens.create(person="dana")
    if had_another:
        row.tokens.create(person="dana")
    row.submit({"op": "inbox", "person": "dana", "after": "1m"})
    row.tokens.revoke(token)
    row.engine.transact(lambda session: session.tx.run("UPDATE tokens SET link_endings = NULL"))
    row.tokens.create(person="dana")
    assert works(row, signed) == had_another and works(row, link(row))


def test_a_dead_link_answers_nothing(served, office):
    url, visit = office.link(served.url, "dana", office.payment()), Visit(served)
    assert visit.http.get(url).status_code == 200
    served.row.tokens.revoke(served.row.tokens.create(person="dana"))
    assert visit.http.get(url).status_code == 404
    assert visit.http.post(url, data={"answer": "approve:0"}).status_code == 404


def test_signing_out_ends_a_copy_of_the_cookie_and_no_other_sign_in(served):
    token, here, there, copy = served.row.tokens.create(person="dana"), *map(Visit, [served] * 3)
    for visit in (here, there):
        visit.send(visit.open("/"), token=token)
    copy.http.cookies.update(dict(here.http.cookies))
    assert copy.open("/").reply.url.path == "/"
    here.send(here.open("/"))
    assert [each.open("/").reply.url.path for each in (copy, there)] == ["/sign-in", "/"]
