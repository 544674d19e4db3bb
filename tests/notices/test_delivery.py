import threading

import pytest
from standardwebhooks import Webhook

from rightofway.access import links
from rightofway.engine import activation
from rightofway.notices import deliveries
from rightofway.notices.sender import Sender
from rightofway.values.times import DAY
from support.receiving import SECRET, Receiver


def states(row):
    return [(n.target, n.state) for n in deliveries.listed(row.engine, finished=True, limit=99)]


def advance(row, microseconds):
    row.engine.set_clock(row.engine.now + microseconds)


def test_a_signed_notice_carries_what_the_inbox_shows(simulate, policy, receiver, ask):
    row = simulate(policy())
    ask(row, concern="It is late.")
    sender = Sender(row.engine)
    sender.flush()
    sender.flush()
    (got,) = receiver.received
    event = Webhook(SECRET).verify(got.body, got.headers)
    assert (got.path, event["type"]) == ("/hush", "review.opened")
    assert event["data"]["review"] == row.person("dana").inbox().reviews[0].to_dict()
    assert states(row) == [("env:HOOK", "sent")]


def test_retries_back_off_keep_their_id_and_end(simulate, policy, receiver, ask):
    row = simulate(policy())
    ask(row)
    receiver.statuses = [500] * (len(deliveries.PAUSES) + 1)
    sender = Sender(row.engine)
    sender.flush()
    for tries, pause in enumerate(deliveries.PAUSES, 1):
        advance(row, pause - 1)
        sender.flush()
        assert len(receiver.received) == tries
        advance(row, 1)
        sender.flush()
    assert len(receiver.received) == len(deliveries.PAUSES) + 1
    assert states(row) == [("env:HOOK", "failed")]
    assert deliveries.retry(row.engine) == 1
    sender.flush()
    assert states(row) == [("env:HOOK", "sent")]
    assert len({each.headers["webhook-id"] for each in receiver.received}) == 1


@pytest.mark.parametrize("target", ["env:HOOK", "env:CHAT"])
@pytest.mark.parametrize(("status", "state"), [(302, "waiting"), (307, "waiting"), (410, "failed")])
def test_no_redirect_is_followed_and_gone_is_final(
    simulate, policy, receiver, ask, monkeypatch, target, status, state
):
    monkeypatch.setenv("CHAT", f"json://{receiver.place}/hush?redirect=yes")
    row = simulate(policy(target))
    ask(row)
    receiver.statuses = [status]
    Sender(row.engine).flush()
    (notice,) = deliveries.listed(row.engine, finished=False, limit=9)
    assert (notice.state, len(receiver.received)) == (state, 1)
    assert str(status) in notice.problem


def test_a_slow_receiver_holds_up_no_decision_and_no_other_target(simulate, policy, receiver, ask):
    with Receiver() as other:
        row = simulate(policy("env:HOOK", other.webhook))
        receiver.answering.clear()
        ask(row)
        sender = Sender(row.engine)
        sender.look()
        receiver.next(), other.next()
        ask(row, "b")
        assert states(row)[0] == ("env:HOOK", "waiting")
        receiver.answering.set()
        sender.flush()
        sender.flush()
        assert (len(receiver.received), len(other.received)) == (2, 2)


def test_senders_share_the_work_and_send_each_once(open_row, policy, receiver, ask):
    rows = [open_row(policy("env:HOOK", "env:CHAT")) for _ in range(3)]
    threads = [threading.Thread(target=Sender(row.engine).flush) for row in rows]
    for key in range(8):
        ask(rows[0], str(key))
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({each.body for each in receiver.received}) == len(receiver.received) == 16


def test_a_lease_runs_out_and_its_late_holder_undoes_nothing(simulate, policy, receiver, ask):
    row = simulate(policy())
    ask(row)
    taken = deliveries.take(row.engine, "env:HOOK", "stalled")
    sender = Sender(row.engine)
    sender.flush()
    assert receiver.received == []
    advance(row, deliveries.LEASE)
    sender.flush()
    assert receiver.next().headers["webhook-id"] == taken.id
    deliveries.report(row.engine, taken, "stalled", deliveries.Failure("Too late."))
    assert states(row) == [("env:HOOK", "sent")]


def test_a_settled_review_is_not_announced(simulate, policy, receiver, ask):
    row = simulate(policy())
    sender = Sender(row.engine)
    sender.flush()
    decision = ask(row)
    row.person("dana").approve(id=decision.id, review=decision.review.id)
    sender.flush()
    assert (receiver.received, states(row)) == ([], [("env:HOOK", "skipped")])


def test_a_tie_that_expired_is_told_as_closed_with_every_side(simulate, policy, receiver):
    row = simulate(policy("dana=env:HOOK", timeout="1h"))
    for name in ("ann", "bob"):
        row.agent(name).act("edit", key="k", resource="doc:1", params={"by": name})
    advance(row, DAY)
    Sender(row.engine, "https://row.example").flush()
    (got,) = receiver.received
    data = got.json["data"]
    assert (got.json["type"], data["open"], "link" in data) == ("review.expired", False, False)
    sides = {side["id"]: side["status"] for side in data["requests"]}
    assert sides == {"ann:k": "expired", "bob:k": "expired"}


def test_only_the_latest_reminder_goes_out(simulate, policy, receiver, ask):
    row = simulate(policy(timeout="1h", then="wait"))
    ask(row)
    for _ in range(3):
        advance(row, DAY)
        row.engine.settle()
    Sender(row.engine).flush()
    assert [each.json["type"] for each in receiver.received] == ["review.reminder"]


def test_an_unknown_outcome_is_recalled_daily_until_it_is_settled(simulate, policy, receiver, ask):
    row = simulate(policy())
    started = row.agent("bot").act("edit", "doc:1", key="k", begin=True)
    row.agent("bot").finish(id=started.id, outcome="unknown", attempt=1)
    ask(row)

    def sent_after(wait):
        advance(row, wait)
        before = len(receiver.received)
        Sender(row.engine).flush()
        return len(receiver.received) - before

    assert [sent_after(wait) for wait in (0, DAY - 1, 1, DAY // 2, 9 * DAY)] == [2, 0, 1, 0, 1]
    assert receiver.received[-1].json["type"] == "review.reminder"
    activation.adopt(row.engine.store, policy("env:HOOK", "env:CHAT", version=2), "new.yaml")
    assert sent_after(0) == 1 and "still waiting" in receiver.received[-1].json["title"]
    row.person("dana").finish(id=started.id, outcome="done", attempt=1)
    assert sent_after(2 * DAY) == 0


def test_a_corrected_address_gets_what_waited(simulate, policy, receiver, ask):
    row = simulate(policy("env:MISSPELT", "env:CHAT"))
    ask(row)
    sender = Sender(row.engine)
    sender.flush()
    activation.adopt(row.engine.store, policy("env:HOOK", "env:CHAT", version=2), "new.yaml")
    sender.flush()
    assert states(row) == [("env:MISSPELT", "skipped"), ("env:CHAT", "sent"), ("env:HOOK", "sent")]
    assert len(receiver.received) == 2


def test_only_a_person_who_may_answer_gets_a_link(simulate, policy, receiver, ask):
    row = simulate(policy("env:HOOK", "lee=env:HOOK", "sam=env:HOOK"))
    Sender(row.engine, "https://row.example/").flush()
    review = ask(row).review.id
    # This one learns the address from the store.
    Sender(row.engine).flush()
    got = {each.json["data"]["for"]: each for each in receiver.received}
    assert [who for who, each in got.items() if b"/link/" in each.body] == ["lee"]
    assert got[None].json["data"]["inbox"] == "https://row.example/"
    signed = got["lee"].json["data"]["link"].removeprefix("https://row.example/link/")
    assert links.read_link(row.engine, signed) == ("lee", review)
    advance(row, DAY)
    with pytest.raises(links.Expired):
        links.read_link(row.engine, signed)
