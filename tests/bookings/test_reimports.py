"""Calendars that are imported again: under other names, often, and in a store that has moved."""

from contextlib import closing

import pytest

import rightofway
from rightofway.audit.replay import replay
from rightofway.store import transfer
from rightofway.values.times import parse_duration

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


def save(path, hours, name=None):
    """Writes a calendar with an event at each hour, whose UID is that hour."""
    events = (
        f"BEGIN:VEVENT\nUID:{hour}\nDTSTART:20900303T{hour:02}0000Z\nDURATION:PT1H\nEND:VEVENT\n"
        for hour in hours
    )
    head = f"X-WR-CALNAME:{name}\n" if name else ""
    path.write_text(f"BEGIN:VCALENDAR\n{head}{''.join(events)}END:VCALENDAR\n")
    return path


def enter(row, file, **more):
    entered = row.person("ann").import_calendar(file, "cal:ann", until="2091-01-01", **more)
    assert entered.status == "ok", entered.message
    return entered


def busy(row):
    return sorted({int(each.start[11:13]) for each in row.agent("bot").bookings().bookings})


def book(row, hour):
    times = (f"2090-03-03T{hour:02}:{minute}Z" for minute in ("00", "30"))
    return row.agent("bot").book("cal:ann", *times, key=f"at-{hour}")


def test_resources_are_taken_by_keyword(simulate):
    bot = simulate(POLICY).agent("bot")
    slot = {"start": "2090-03-03T09:00Z", "end": "2090-03-03T10:00Z", "key": "k"}
    assert bot.book("cal:al", resources=["cal:bo"], **slot).status == "error"
    assert bot.book(resources=("cal:bo", "cal:al"), **slot).resources == ["cal:al", "cal:bo"]


def test_a_calendar_saved_under_another_name_replaces_its_earlier_copy(simulate, tmp_path):
    row = simulate(POLICY)
    enter(row, save(tmp_path / "ann.ics", [9, 10, 11], "Work"))
    enter(row, save(tmp_path / "ann (1).ics", [9, 10], "Work"))
    assert busy(row) == [9, 10]


@pytest.mark.parametrize(
    "name, hours, first_source",
    [("Home", [9, 10], None), (None, [9, 10], None), ("Work", [9], None), ("Work", [9, 10], "w")],
)
def test_a_file_that_may_be_another_calendar_frees_nothing_and_says_so(
    simulate, tmp_path, name, hours, first_source
):
    row = simulate(POLICY)
    enter(row, save(tmp_path / "a.ics", [9, 10, 11], name and "Work"), source=first_source)
    assert "shares events" in enter(row, save(tmp_path / "b.ics", hours, name)).message
    assert busy(row) == [9, 10, 11]


def test_silence_does_not_pass_a_calendars_doubts(simulate, tmp_path):
    row = simulate(
        POLICY + "scope: {resources: {cal: {actions: {book: {reversible: high}}}}}\n"
        "escalation: {queues: {conflicts: {}, approvals: {timeout: 30m, on_timeout: proceed}}}"
    )
    bot = row.agent("bot")
    book(row, 9)
    enter(row, save(tmp_path / "ann.ics", [9]))
    bot.book("cal:ann", "2092-01-01T09:00Z", "2092-01-01T10:00Z", key="far")
    row.engine.advance(parse_duration("2h"))
    assert [bot.status(key).status for key in ("at-9", "far")] == ["pending", "pending"]


def test_the_log_has_only_an_imports_changes_and_replays(open_row, tmp_path):
    row, file = open_row(POLICY), save(tmp_path / "ann.ics", [9, 10, 11])
    daily = "BEGIN:VEVENT\nUID:d\nDTSTART:20700101T010000Z\nDURATION:PT1H\nRRULE:FREQ=DAILY\n"
    file.write_text(file.read_text().replace("BEGIN:VEVENT", daily + "END:VEVENT\nBEGIN:VEVENT", 1))

    def logged():
        with row.engine.store.reading() as reader:
            return sum(len(body) for (body,) in reader.rows("SELECT body FROM log"))

    enter(row, file)
    before = logged()
    enter(row, file)
    file.write_text(file.read_text().replace("T100000Z", "T140000Z"))
    enter(row, file)
    assert logged() - before < 2000 < before / 100
    statuses = [book(row, hour).status for hour in (1, 9, 10, 14)]
    assert statuses == ["lost", "lost", "granted", "lost"]
    with replay(row.engine, row.engine.policy) as replayed:
        assert (replayed.requests, replayed.changed) == (7, 0)


def test_a_copy_of_the_store_has_its_calendars_until_they_are_erased(open_row, tmp_path):
    row, file = open_row(POLICY), save(tmp_path / "ann.ics", [9, 10], "Work")
    enter(row, file)
    book(row, 12)
    stale = row.agent("bot").export_calendar("cal:ann").ics.encode()
    row.agent("bot").cancel("at-12")
    row.feeds.create("cal:ann", person="ann")
    transfer.back_up(row.engine.store, tmp_path / "copy.db")
    with closing(rightofway.open(tmp_path / "rightofway.yaml", store=tmp_path / "copy.db")) as copy:
        assert "new: 0, gone: 0" in enter(copy, file).message
        enter(copy, stale, source="feed")
        assert busy(copy) == [9, 10]
        assert copy.submit({"op": "erase", "person": "ann", "resource": "cal:ann"}).status == "ok"
        assert (busy(copy), copy.feeds.revoke("cal:ann", person="ann")) == ([], 0)
        with copy.engine.store.reading() as reader:
            assert not reader.row("""SELECT 1 FROM log WHERE body LIKE '%"events"%'""")
