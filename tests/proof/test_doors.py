"""A short run at each door. `python -m proof doors` is the long one."""

import pytest

from proof.doors import bank
from proof.doors.callers import DOORS
from proof.doors.run import play

PLACES = ["notices", "store files", "tables", "the log", "the programs' logs", "web pages"]


@pytest.mark.parametrize("door", DOORS)
def test_no_job_is_paid_twice_no_success_is_made_up_and_no_secret_is_kept(door):
    counts = play(1, door, moves=150 if door == "decorator" else 30)
    wanted = ["told of a payment", "fate: well", *(f"searched: {place}" for place in PLACES)]
    assert [name for name in wanted if not counts[name]] == []


def test_the_search_finds_what_is_not_kept_secret(monkeypatch):
    monkeypatch.setattr("proof.doors.run.SECOND_THOUGHTS", bank.PIN)
    with pytest.raises(AssertionError, match=r"(?s)a secret is in the log.*--door decorator"):
        play(1, "decorator", moves=30)
