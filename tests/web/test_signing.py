import pytest

from rightofway.access import links
from rightofway.engine import monitor
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import MINUTE
from support.serving import POLICY, one_backend


def signed_part(engine, address="https://row.example.com/"):
    url = links.make_link(engine, address, "dana", "r-1", monitor.now(engine) + MINUTE)
    start, _, signed = url.rpartition("/")
    assert start == "https://row.example.com/link"
    return signed


def test_another_process_can_check_a_link(open_row):
    signed = signed_part(open_row(POLICY).engine)
    assert signed.isalnum()
    assert links.read_link(open_row(POLICY).engine, signed) == ("dana", "r-1")


def test_a_link_is_over_at_its_expiry(simulate):
    row = simulate(POLICY)
    signed = signed_part(row.engine)
    row.submit({"op": "inbox", "person": "dana", "after": "59s"})
    assert links.read_link(row.engine, signed)
    row.submit({"op": "inbox", "person": "dana", "after": "1s"})
    with pytest.raises(links.Expired):
        links.read_link(row.engine, signed)


@one_backend
def test_a_link_is_good_only_unchanged_for_its_store_and_purpose(simulate):
    engine, other = simulate(POLICY).engine, simulate(POLICY).engine
    signed = signed_part(engine)
    assert links.read_link(other, signed) is None
    signed_part(other)
    assert links.read_link(other, signed) is None
    assert links.check(engine, "session", signed) is None
    changed = [signed[:i] + "ab"[signed[i] == "a"] + signed[i + 1 :] for i in range(len(signed))]
    for wrong in [*changed, "", signed[:-1], signed + "a", "é" * 80]:
        assert links.read_link(engine, wrong) is None


@pytest.mark.parametrize(
    "address", ["", "row.example.com", "ftp://x", "https://a:pw@x", "https://x?a", "http://x:y"]
)
def test_a_public_address_is_a_plain_web_address(address):
    with pytest.raises(InvalidValueError, match="public address"):
        links.check_address(address)
