import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from support import outcome

GRANTED, OVERLAP = ("granted", "unopposed"), ("lost", "overlap")
CONFIRM, WRONG_STATE = ("pending", "confirm_mode"), ("error", "wrong_state")


def at(hour):
    return (datetime(2030, 3, 1, tzinfo=UTC) + timedelta(hours=hour)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def row(simulate):
    return simulate("workspace")


@pytest.fixture
def book(row):
    def send(key, start, end, resource="room:1", agent="desk", **more):
        return row.agent(agent).book(resource, at(start), at(end), key=key, **more)

    return send


def taken(row, *filters):
    return [each.id for each in row.agent("desk").bookings(*filters).bookings]


def test_grants_moves_and_suggestions_agree_with_a_plain_list(row, book):
    draw, slots = random.Random(11), {}
    for number in range(250):
        start, length = draw.randrange(90), draw.choice([1, 1, 1, 2, 5])
        old = draw.choice(sorted(slots)) if slots and draw.random() < 0.3 else None
        others = {key: hours for key, hours in slots.items() if key != old}
        busy = {hour for hours in others.values() for hour in hours}
        free = next(h for h in range(start, 200) if busy.isdisjoint(range(h, h + length)))
        decision = book(str(number), start, start + length, replaces=old)
        wanted = range(start, start + length)
        if free == start:
            assert outcome(decision) == GRANTED
            slots = {**others, str(number): wanted}
        else:
            assert decision.suggestion.to_dict() == {"start": at(free), "end": at(free + length)}
            rivals = {f"desk:{key}" for key, hours in others.items() if set(hours) & set(wanted)}
            assert {rival.id for rival in decision.rivals} == rivals
    assert taken(row) == [f"desk:{key}" for key in sorted(slots, key=lambda key: slots[key][0])]


def test_the_same_instants_spelt_another_way_are_a_retry(row, book):
    book("a", 8, 9)
    desk, brussels = row.agent("desk"), ZoneInfo("Europe/Brussels")
    nine, ten = (datetime(2030, 3, 1, hour, tzinfo=brussels) for hour in (9, 10))
    assert desk.book("room:1", nine, ten, key="a").replayed
    local = ("2030-03-01 09:00", "2030-03-01T10:00:00.000")
    assert desk.book("room:1", *local, zone="Europe/Brussels", key="a").replayed
    assert outcome(book("a", 8, 10)) == ("error", "key_reused")


def test_a_loser_gets_a_write_up_whatever_its_rank(book):
    book("a", 9, 10)
    lost = book("b", 9, 10, agent="oncall", reason="An outage.")
    assert outcome(lost) == OVERLAP
    assert (lost.writeup.owner, lost.writeup.concern) == ("desk", "An outage.")


def test_a_move_can_change_rooms_and_is_safe_to_retry(row, book):
    book("a", 9, 10)
    assert outcome(book("b", 9, 10, "room:2", replaces="a")) == GRANTED
    assert book("b", 9, 10, "room:2", replaces="a").replayed
    assert outcome(book("a", 9, 10)) == ("cancelled", "replaced")
    assert outcome(book("c", 9, 10, replaces="a")) == WRONG_STATE
    assert outcome(book("c", 9, 10, replaces="b", agent="oncall")) == ("error", "not_found")
    assert taken(row) == ["desk:b"]


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_gated_move_holds_both_slots_until_it_is_answered(row, book, answer):
    dana = row.person("dana")
    dana.approve(book("a", 9, 15, "theatre:1").id)
    assert outcome(book("b", 10, 11, "theatre:1", replaces="a")) == CONFIRM
    assert outcome(book("x", 13, 14, "theatre:1")) == OVERLAP
    assert outcome(book("c", 20, 21, "theatre:1", replaces="a")) == WRONG_STATE
    getattr(dana, answer)("desk:b")
    kept = "b" if answer == "approve" else "a"
    assert taken(row) == [f"desk:{kept}"]
    assert outcome(book("c", 20, 21, "theatre:1", replaces=kept)) == CONFIRM


def test_a_gated_move_spares_a_new_booking_under_its_old_key(row, book):
    book("a", 9, 10)
    book("b", 9, 10, "theatre:1", replaces="a")
    row.agent("desk").cancel("a")
    book("a", 12, 13)
    row.person("dana").approve("desk:b")
    assert taken(row) == ["desk:a", "desk:b"]


def test_an_unanswered_booking_frees_its_slot(row, book):
    book("a", 9, 10, "theatre:1")
    state = row.submit({"op": "status", "agent": "desk", "key": "a", "after": "24h"})
    assert (state.status, taken(row)) == ("expired", [])


def test_a_persons_no_covers_only_the_times_that_overlap(row, book):
    row.person("dana").cancel(id=book("a", 9, 11).id)
    assert outcome(book("b", 11, 12)) == outcome(book("c", 9, 11, "room:2")) == GRANTED
    assert outcome(book("d", 8, 10, agent="oncall")) == ("pending", "refused_before")
    row.agent("desk").cancel("b")
    assert outcome(book("e", 11, 12)) == GRANTED


def test_an_instruction_holds_a_booking_in_its_slot(row, book):
    dana = row.person("dana")
    dana.instruct("desk", key="stop")
    assert outcome(book("a", 9, 10)) == ("pending", "instruction")
    assert outcome(book("b", 9, 10, agent="oncall")) == OVERLAP
    dana.cancel("stop")
    assert row.agent("desk").status("a").status == "granted"


def test_a_slot_too_long_to_have_a_next_one_is_an_error(row):
    endless = row.agent("desk").book("room:1", "1001-01-01T00:00Z", "8999-01-01T00:00Z", key="a")
    assert outcome(endless) == ("error", "invalid_request")


def test_a_dry_run_books_nothing(row, book):
    assert outcome(book("a", 9, 10, dry_run=True)) == GRANTED
    assert taken(row) == []


@pytest.mark.parametrize("resource", [None, "room:1"])
def test_the_list_is_filtered_by_time_and_paged(row, book, resource):
    for hour in range(0, 8, 2):
        book(str(hour), hour, hour + 2)
    assert taken(row, resource, at(3), at(6)) == ["desk:2", "desk:4"]
    desk = row.agent("desk")
    last = desk.bookings(resource, limit=3, cursor=desk.bookings(resource, limit=3).cursor)
    assert ([each.id for each in last.bookings], last.cursor) == (["desk:6"], None)


def test_book_and_bookings_commands(cli, write_policy, store):
    write_policy("workspace")
    where = ["--store", store, "--zone", "Asia/Tokyo"]
    slot = ["room:1", "2030-03-01T09:00", "2030-03-01T10:00", "--agent", "desk", *where]
    assert cli("book", *slot, "--key", "a").exit_code == 0
    refused = cli("book", *slot, "--key", "b", "--json")
    assert (refused.exit_code, json.loads(refused.stdout)["suggestion"]["start"]) == (1, at(1))
    assert "2030-03-01T09:00:00+09:00" in cli("bookings", *where).stdout


RACER = """
import sys, rightofway
desk = rightofway.open(store=sys.argv[1]).agent("desk")
print(flush=True); sys.stdin.read()
for hour in range(20):
    start, end = (f"2030-03-01T{h:02}:{sys.argv[2]}Z" for h in (hour, hour + 1))
    assert desk.book("room:1", start, end, key=start).status in ("granted", "lost")
"""


def test_racing_processes_never_double_book(open_row, store, tmp_path):
    desk = open_row("workspace").agent("desk")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": tmp_path}
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, store, minute], **pipes)
        for minute in ("00", "15", "30", "45")
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait(120) for racer in racers] == [0] * 4
    booked = desk.bookings().bookings
    assert len(booked) >= 10
    assert all(first.end <= second.start for first, second in pairwise(booked))
