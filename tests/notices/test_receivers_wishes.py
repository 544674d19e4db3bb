"""`Retry-After` and 410 bind the whole target."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from rightofway.notices import deliveries
from rightofway.notices.sender import Sender
from rightofway.values.times import DAY, MINUTE, SECOND
from support.receiving import Receiver


def flush_after(row, microseconds):
    row.engine.set_clock(row.engine.now + microseconds)
    Sender(row.engine).flush()


def unsent(row):
    return deliveries.listed(row.engine, finished=False, limit=9)


@pytest.mark.parametrize(
    ("header", "rest"),
    [
        ("600", 10 * MINUTE),
        ("%a, %d %b %Y %H:%M:%S GMT", 10 * MINUTE),
        ("%A, %d-%b-%y %H:%M:%S GMT", 10 * MINUTE),
        ("%a %b %d %H:%M:%S %Y", 10 * MINUTE),
        ("9" * 5000, DAY),
    ],
    ids=lambda value: str(value)[:8],
)
def test_retry_after_rests_every_notice(simulate, policy, receiver, ask, header, rest):
    row = simulate(policy())
    ask(row)
    receiver.statuses = [429]
    receiver.retry_after = (datetime.now(UTC) + timedelta(minutes=10)).strftime(header[:100])
    flush_after(row, 0)
    ask(row, "b")
    assert len({notice.next_attempt for notice in unsent(row)}) == 1
    flush_after(row, rest - 2 * MINUTE)
    assert len(receiver.received) == 1
    flush_after(row, 2 * MINUTE)
    assert len(receiver.received) == 3 and not unsent(row)


@pytest.mark.parametrize(
    "header", ["0", "-5", "soon", "nan", "", format_datetime(datetime(2001, 1, 1, tzinfo=UTC))]
)
def test_a_useless_retry_after_leaves_the_usual_pause(simulate, policy, receiver, ask, header):
    row = simulate(policy())
    ask(row)
    receiver.statuses, receiver.retry_after = [503], header
    flush_after(row, 0)
    flush_after(row, SECOND)
    assert len(receiver.received) == 1
    flush_after(row, SECOND)
    assert not unsent(row)


@pytest.mark.parametrize("cure", ["retry", "another URL"])
@pytest.mark.parametrize("status", [410, 429])
def test_a_stop_lasts_until_a_person_acts(
    simulate, policy, receiver, ask, monkeypatch, status, cure
):
    row = simulate(policy())
    ask(row), ask(row, "b")
    receiver.statuses, receiver.retry_after = [status], "3600"
    flush_after(row, 0)
    ask(row, "c")
    flush_after(row, 2 * DAY if status == 410 else MINUTE)
    assert len(receiver.received) == 1
    if status == 410:
        assert [(n.state, "410" in n.problem) for n in unsent(row)] == [("failed", True)] * 3
        assert not Sender(row.engine).is_needed(row.engine.now)
    with Receiver() as other:
        if cure == "retry":
            assert deliveries.retry(row.engine) == 3
        else:
            monkeypatch.setenv("HOOK", other.webhook)
        flush_after(row, 0)
        assert len(receiver.received) + len(other.received) == 4
    assert not unsent(row) and not deliveries.stops(row.engine)


def test_notices_names_a_gone_target_with_nothing_waiting(
    open_row, store, cli, policy, receiver, ask, monkeypatch
):
    monkeypatch.setenv("RIGHTOFWAY_COURIER", "off")
    row = open_row(policy())
    asked = ask(row)
    receiver.statuses = [410]
    Sender(row.engine).flush()
    row.person("dana").cancel(id=asked.id)
    assert "env:HOOK answered 410" in cli("notices", "--store", store).output


def test_a_pause_that_a_leaping_clock_set_ends_when_it_is_right(
    open_row, policy, receiver, ask, monkeypatch
):
    monkeypatch.setenv("RIGHTOFWAY_COURIER", "off")
    row = open_row(policy())
    ask(row)
    taken = deliveries.take(row.engine, "env:HOOK", "leaping")
    deliveries.report(row.engine, taken, "leaping", deliveries.Failure("Busy.", rest=MINUTE))
    for table, time in ("outbox", "due"), ("outbox_stops", "ends"), ("outbox_leases", "busy_until"):
        leap = f"UPDATE {table} SET {time} = {time} + {365 * DAY}"
        row.engine.transact(lambda session, leap=leap: session.tx.run(leap))
    Sender(row.engine).flush()
    assert len(receiver.received) == 1
