from datetime import timedelta

from support import outcome


def test_a_payment_by_way_of_the_writer(agents):
    helper, billing, dana = agents.agent("helper"), agents.agent("billing"), agents.person("dana")
    asked = helper.act("pay", "invoice:1", key="k", account="operating", amount=40)
    assert outcome(asked) == ("pending", "single_writer")
    assert billing.approve(asked.id, review=asked.review.id).status == "granted"
    assert [act.id for act in billing.inbox().ready] == [asked.id]
    started = billing.begin(id=asked.id)
    assert billing.renew(id=asked.id, ttl=timedelta(hours=2)).expires > started.expires
    billing.finish(id=asked.id, outcome="done", attempt=started.attempt, result={"receipt": 7})
    assert helper.status("k").result == {"receipt": 7}
    assert agents.agent("treasury").status(id=asked.id).result is None
    assert outcome(dana.reverse(asked.id, minutes=12.5)) == ("ok", "reversed")
    assert dana.deposit("operating", "0.50", key="d").balance == "1000.50"
    events = [entry["type"] for entry in dana.history("invoice:1").entries]
    assert events == ["act", "approve", "begin", "renew", "finish", "reverse"]


def test_an_answer_must_name_the_review_that_was_read(agents):
    asked = agents.agent("billing").act(
        "pay", "invoice:1", key="k", account="operating", amount=600
    )
    dana = agents.person("dana")
    assert outcome(dana.approve(asked.id)) == ("error", "invalid_request")
    assert outcome(dana.approve(asked.id, review="r-0")) == ("error", "wrong_state")
    assert dana.cancel(id=asked.id).status == "cancelled"


def test_assign_and_unassign(agents):
    dana = agents.person("dana")
    assert "helper" in dana.assign("invoice:1", "helper").message
    assert "nobody" in dana.assign("invoice:1", None).message
    assert outcome(agents.agent("helper").assign("invoice:1", "helper")) == (
        "denied",
        "not_allowed",
    )
