"""Meetings, imported calendars, exports and feeds."""

from datetime import UTC, datetime, timedelta

import icalendar
import pytest
from starlette.testclient import TestClient

from rightofway.server.app import create_app
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError, PolicyError
from rightofway.values.ics.busy_times import read_busy_times

POLICY = """
policy_version: 1
scope:
  resources:
    cal: {ignore_case: true}
    room: {hours: [mon-fri 09:00-12:00, mon-fri 13:00-17:00], zone: Europe/Brussels}
    hall: {mode: confirm}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


def calendar(*events, head=""):
    body = "".join(f"BEGIN:VEVENT\n{each}\nEND:VEVENT\n" for each in events)
    return f"BEGIN:VCALENDAR\n{head}{body}END:VCALENDAR\n".encode()


def event(start, end, uid="one"):
    return f"UID:{uid}\nDTSTART:20900303T{start:02}0000Z\nDTEND:20900303T{end:02}0000Z"


def at(hour):
    """An hour of a Friday."""
    return f"2090-03-03T{hour:02}:00:00Z"


def enter(row, file, source="work", until="2091-01-01"):
    entered = row.person("ann").import_calendar(file, "cal:ann", source=source, until=until)
    assert entered.status == "ok", entered.message
    return entered


def book(row, start, end, what="cal:ann", agent="bot", key="k", **more):
    return row.agent(agent).book(what, at(start), at(end), key=key, **more)


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def test_a_meeting_gets_all_its_resources_or_none(row):
    assert book(row, 9, 10, ["cal:ann", "cal:bo"]).resources == ["cal:ann", "cal:bo"]
    assert book(row, 9, 10, ["cal:BO", "cal:ann"]).replayed
    book(row, 10, 11, "cal:al", key="later")
    lost = book(row, 9, 10, ["cal:al", "cal:bo"], agent="other")
    assert (lost.status, lost.rivals[0].resource) == ("lost", "cal:bo")
    assert lost.suggestion.start == at(11)
    row.agent("bot").cancel("k")
    assert book(row, 9, 10, ["cal:al", "cal:bo"], agent="other").status == "granted"


def test_each_resource_of_a_meeting_meets_its_own_claims_mode_and_scope(row):
    row.agent("holder").claim("cal:zed")
    assert book(row, 9, 10, ["cal:ann", "cal:zed"]).rule == "held"
    assert book(row, 9, 10, ["cal:ann", "van:one"]).status == "denied"
    assert book(row, 9, 10, ["cal:ann", "hall:main"]).status == "pending"


def test_a_suggestion_keeps_to_opening_hours(row):
    book(row, 8, 11)
    assert book(row, 9, 10, ["cal:ann", "room:oak"], key="a").suggestion.start == at(12)
    book(row, 12, 16, key="afternoon")
    monday = book(row, 9, 10, ["cal:ann", "room:oak"], key="a").suggestion
    assert monday.start == "2090-03-06T08:00:00Z"
    assert book(row, 9, 15, ["cal:ann", "room:oak"], key="a").suggestion is None


def test_opening_hours_are_checked(simulate):
    with pytest.raises(PolicyError, match="mon-fri 09:00-17:00"):
        simulate(POLICY.replace("mon-fri 09:00-12:00", "mornings"))


def test_an_import_replaces_its_own_source_alone(row):
    enter(row, calendar(event(9, 10), event(9, 12, "two")))
    enter(row, calendar(event(14, 15)), source="home")
    enter(row, calendar(event(10, 11)))
    found = {hour: book(row, hour, hour + 1, dry_run=True).status for hour in (9, 10, 11, 14)}
    assert found == {9: "granted", 10: "lost", 11: "granted", 14: "lost"}
    assert [each.start for each in row.agent("bot").bookings().bookings] == [at(10), at(14)]
    row.person("ann").forget_calendar("cal:ann", "home")
    assert book(row, 14, 15).status == "granted"


def test_files_of_one_name_in_two_folders_are_two_calendars(row, tmp_path):
    for folder, hour in (("work", 9), ("home", 14)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "basic.ics").write_bytes(calendar(event(hour, hour + 1)))
        enter(row, tmp_path / folder / "basic.ics", source=None)
    assert len(row.agent("bot").bookings("cal:ann").bookings) == 2


def test_a_long_event_blocks_its_middle(row):
    enter(row, calendar("UID:trip\nDTSTART:20900201T000000Z\nDURATION:P60D"))
    assert book(row, 9, 10).suggestion.start == "2090-04-02T00:00:00Z"


def test_only_a_person_imports_and_only_times_are_kept(row):
    file = calendar(event(9, 10, "ann@clinic.example") + "\nSUMMARY:Therapy")
    assert row.agent("bot").import_calendar(file, "cal:ann", source="s").status == "denied"
    enter(row, file)
    logged = row.person("ann").history("cal:ann").to_json()
    assert '"events"' in logged and "clinic" not in logged and "Therapy" not in logged


def test_a_booking_past_the_horizon_waits_until_the_time_is_known(row):
    enter(row, calendar(), until="2090-01-01")
    assert (book(row, 9, 10).status, book(row, 11, 12, key="b").rule) == ("pending", "past_horizon")
    enter(row, calendar(event(11, 12)))
    assert [row.agent("bot").status(key).rule for key in "kb"] == ["unopposed", "outside_event"]


def test_a_persons_waiting_booking_is_not_granted_over_a_new_event(row):
    enter(row, calendar(), until="2090-01-01")
    row.person("bo").book("cal:ann", at(9), at(10), key="k")
    enter(row, calendar(event(9, 10)))
    assert row.person("bo").status("k").rule == "outside_event"


@pytest.mark.parametrize(
    "head",
    [
        "X-CLIPSTART:20900303T080000Z\nX-CLIPEND:20900303T120000Z\n",
        "BEGIN:VFREEBUSY\nDTSTART:20900303T080000Z\nDTEND:20900303T120000Z\nEND:VFREEBUSY\n",
    ],
)
def test_a_file_is_known_only_for_the_period_that_it_states(row, head):
    enter(row, calendar(head=head), until=None)
    rules = [book(row, hour, hour + 1, key=str(hour)).rule for hour in (7, 8, 11, 12)]
    assert rules == ["past_horizon", "unopposed", "unopposed", "past_horizon"]


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_an_erased_calendar_loses_its_name_and_still_answers_to_it(row, is_forgotten):
    ann, name = row.person("ann"), "Therapy.ics"
    enter(row, calendar(event(9, 10)), source=name)
    for _ in range(2):
        ann.submit({"op": "erase", "resource": "cal:ann"})
    assert name not in book(row, 9, 10).message
    ann.forget_calendar("cal:ann", name) if is_forgotten else enter(row, calendar(), source=name)
    assert row.agent("bot").status("k").status == "granted"


def test_an_erased_calendar_does_not_pass_for_free(row):
    enter(row, calendar(event(9, 10)))
    assert row.submit({"op": "erase", "person": "ann", "resource": "cal:ann"}).status == "ok"
    assert row.agent("bot").bookings().bookings == []
    assert book(row, 9, 10).rule == "past_horizon"


@pytest.mark.parametrize("answer, status", [("approve", "granted"), ("reject", "rejected")])
def test_a_person_is_asked_once_when_an_event_lands_on_a_booking(row, answer, status):
    book(row, 9, 10, ["cal:al", "cal:ann"])
    assert enter(row, calendar(event(9, 11))).rivals[0].id == "bot:k"
    (review,) = row.person("ann").inbox().reviews
    assert review.rule == "outside_event"
    row.submit({"op": answer, "person": "ann", "id": "bot:k", "review": review.id})
    enter(row, calendar(event(9, 11)))
    assert row.agent("bot").status("k").status == status


def test_the_question_ends_when_the_event_or_the_booking_moves(row):
    book(row, 7, 8, key="first")
    book(row, 9, 10, replaces="first")
    enter(row, calendar(event(9, 11)))
    enter(row, calendar(event(12, 13)))
    assert row.agent("bot").status("k").status == "granted"
    enter(row, calendar(event(9, 11)))
    assert book(row, 14, 15, key="moved", replaces="k").status == "granted"
    assert row.person("ann").inbox().reviews == []


def test_a_large_import_applies_all_its_parts_or_none(row):
    part = {"op": "import", "person": "ann", "resource": "cal:ann", "source": "s", "upload": "u"}
    part |= {"until": at(0), "parts": 3, "events": [["0" * 16, 0, 60]]}
    assert [row.submit(part | {"part": n}).status for n in (1, 3)] == ["ok", "error"]
    assert row.agent("bot").bookings().bookings == []
    rule = "\nRRULE:FREQ=HOURLY;COUNT=12000"
    assert (
        "busy times: 12000" in enter(row, calendar(event(9, 10) + rule), until="2092-01-01").message
    )


def exported(row):
    return row.agent("bot").export_calendar("cal:ann").ics


def test_an_export_keeps_its_uids_and_does_not_collide_with_itself(row):
    book(row, 9, 10, reason="Demo\r\nEND:VEVENT; ok")
    before = exported(row)
    assert enter(row, before.encode()).rivals is None
    assert book(row, 10, 11, key="moved", replaces="k").status == "granted"
    (old,), (new,) = (icalendar.Calendar.from_ical(each).events for each in (before, exported(row)))
    assert (new["uid"], new["sequence"]) == (old["uid"], 1)
    enter(row, before.encode())
    assert book(row, 9, 10, agent="other").status == "granted"


def test_a_copy_that_a_person_dragged_blocks_others_but_not_its_booking(row):
    book(row, 9, 10)
    dragged = exported(row).replace("DTEND:20900303T10", "DTEND:20900303T12")
    assert enter(row, dragged.encode()).rivals is None
    assert book(row, 11, 12, agent="other").status == "lost"


def test_a_person_displaces_an_agent_only_on_purpose(row):
    book(row, 9, 10, ["cal:ann", "cal:bo"], concern="The client flies out")
    assert book(row, 9, 11, agent="other", displace=True).status == "denied"
    ann = row.person("ann")
    assert ann.book("cal:ann", at(9), at(11), key="k").status == "lost"
    assert ann.book("cal:ann", at(9), at(11), key="k", displace=True).status == "granted"
    lost = row.agent("bot").status("k")
    assert (lost.status, lost.writeup.concern) == ("lost", "The client flies out")
    assert lost.suggestion.start == at(11)
    assert book(row, 9, 10, "cal:bo", agent="other").status == "granted"
    assert row.person("bo").book("cal:ann", at(9), at(10), key="k", displace=True).status == "lost"


def test_a_feed_is_served_until_its_link_is_revoked(open_row):
    row = open_row(POLICY)
    book(row, 9, 10)
    link = row.feeds.create("cal:ANN", person="ann")
    with TestClient(create_app(row)) as client:
        served = client.get(link)
        assert (served.text, served.headers["content-type"][:13]) == (
            exported(row),
            "text/calendar",
        )
        assert row.feeds.revoke("cal:ann", person="ann") == 1
        assert client.get(link).status_code == 404


def busy(file, zone=None):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    events, *_ = read_busy_times(file.decode(), None, now + timedelta(365), zone, now)
    spans = sorted((start, (end - start) // 60) for _, start, end in events)
    return [f"{datetime.fromtimestamp(start, UTC):%m-%d %H:%M} {length}" for start, length in spans]


WEEKLY = (
    "UID:a\nDTSTART;TZID=Europe/Brussels:20300318T090000\nDURATION:PT1H\nRRULE:FREQ=WEEKLY;COUNT=3"
)
CHANGE = "UID:a\nRECURRENCE-ID{}:20300325T080000Z\nDTSTART:20300326T100000Z\nDURATION:PT30M"


@pytest.mark.parametrize(
    "events, expected",
    [
        ([WEEKLY], ["03-18 08:00 60", "03-25 08:00 60", "04-01 07:00 60"]),
        ([WEEKLY + "\nEXDATE;VALUE=DATE:20300325,20300401"], ["03-18 08:00 60"]),
        ([WEEKLY, CHANGE.format("")], ["03-18 08:00 60", "03-26 10:00 30", "04-01 07:00 60"]),
        ([WEEKLY, CHANGE.format("") + "\nSTATUS:CANCELLED"], ["03-18 08:00 60", "04-01 07:00 60"]),
        (
            [WEEKLY, CHANGE.format(";RANGE=THISANDFUTURE")],
            ["03-18 08:00 60", "03-26 10:00 30", "04-02 09:00 30"],
        ),
        (
            ["DTSTART;VALUE=DATE:20300301\nRRULE:FREQ=DAILY;COUNT=2\nEXDATE:20300301T230000Z"],
            ["02-28 23:00 1440"],
        ),
        (
            [WEEKLY, CHANGE.format(";TZID=Europe/Brussels").replace("080000Z", "000000")],
            ["03-18 08:00 60", "03-26 10:00 30", "04-01 07:00 60"],
        ),
        (
            ['DTSTART;TZID="tzone://Microsoft/Utc":20300301T090000\nDURATION:PT1H'],
            ["03-01 09:00 60"],
        ),
        ([WEEKLY + "\nTRANSP:TRANSPARENT"], []),
        (["DTSTART;VALUE=DATE:20300331"], ["03-30 23:00 1380"]),
        (["DTSTART:20300301T090000\nDTEND:20300301T093000"], ["03-01 08:00 30"]),
        (["DTSTART;TZID=Tokyo Standard Time:20300301T090000\nDURATION:PT1H"], ["03-01 00:00 60"]),
        (
            ["DTSTART:20300301T090000Z\nDURATION:PT1H\nRRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"],
            ["03-01 09:00 60"],
        ),
    ],
)
def test_the_busy_times_of_a_file(events, expected):
    assert busy(calendar(*events), "Europe/Brussels") == expected


def test_each_file_defines_its_own_zones():
    for offset, expected in (("+0200", "03-01 07:00 60"), ("-0500", "03-01 14:00 60")):
        zone = (
            "BEGIN:VTIMEZONE\nTZID:EST\nBEGIN:STANDARD\nDTSTART:16010101T000000\n"
            f"TZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\nEND:STANDARD\nEND:VTIMEZONE\n"
        )
        file = calendar("DTSTART;TZID=EST:20300301T090000\nDURATION:PT1H", head=zone)
        assert busy(file) == [expected]


@pytest.mark.parametrize(
    "file, words",
    [
        (b"", "not an iCalendar file"),
        (calendar(WEEKLY)[:-14], "cut short"),
        (calendar("DTSTART;VALUE=DATE:20300331"), "Line 3.*--zone"),
        (calendar(WEEKLY.replace("Europe/Brussels", "Mars")), "does not define"),
        (calendar(WEEKLY.replace("WEEKLY", "OFTEN")), "Line 6, RRULE"),
        (calendar(WEEKLY.replace("COUNT=3", "INTERVAL=0")), "INTERVAL"),
        (calendar(WEEKLY.replace("WEEKLY", "SECONDLY;BYSETPOS=2")), "not supported"),
        (calendar(WEEKLY.replace("WEEKLY;COUNT=3", "SECONDLY")), "repeat more than"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(file, words, monkeypatch):
    monkeypatch.setattr(limits, "RECURRENCE_STEPS", 1000)
    with pytest.raises(InvalidValueError, match=words):
        busy(file)
