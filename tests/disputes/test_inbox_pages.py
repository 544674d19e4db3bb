import json

import pytest

from rightofway.engine import admission
from rightofway.protocol.reviews import InboxRequest
from rightofway.state import inboxes, reviews, tickets

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver, vic: viewer}
  agents: {boss: dev, "*": dev}
  resources: {task: {}, vault: {}, invoice: {}}
  rules: [{id: vaults, actions: [open, claim], when: resource.kind == "vault", then: review}]
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
escalation:
  queues: {conflicts: {answered_by: [boss, lee]}, approvals: {answered_by: [boss, dana, lee]}}
money: {accounts: {till: {currency: USD, writer: clerk, approval_above: 1000, approvers: [dana]}}}
"""


def fill(row):
    for n in range(3):
        row.agent("clerk").act("pay", f"invoice:{n}", key=str(n), account="till", amount=2000 + n)
        row.agent("boss").act("dust", f"task:own{n}", key=f"own{n}")
        for name in ("a", "boss" if n else "bossy"):
            row.agent(name).act(f"plan-{name}", f"task:{n}", key=f"t{n}")
        for asker in (row.person("lee"), row.agent("boss"), row.agent("a")):
            (name,) = asker.caller.values()
            asker.act("open", f"vault:{name}{n}", key=f"v{n}")
    claim = row.submit(
        {"op": "claim", "agent": "a", "instance": "1", "resources": ["task:x", "vault:x"]}
    )
    assert claim.review, claim
    return row


@pytest.fixture
def row(simulate):
    return fill(simulate(POLICY))


@pytest.mark.parametrize(
    "who", [{"person": n} for n in ("dana", "lee", "vic")] + [{"agent": n} for n in ("boss", "a")]
)
def test_the_index_finds_what_asking_about_each_review_would(row, who):
    policy = row.engine.policy
    caller = admission.identify(policy, InboxRequest(**who))
    with row.engine.store.reading() as reader:
        firsts = {}
        for ticket in tickets.where(reader, "review IS NOT NULL"):
            firsts.setdefault(ticket.review.id, ticket)
        assert len(firsts) == 16
        mine, others = inboxes.divide(reader, policy, caller)
        for selections, may in ((mine, True), (others, False)):
            wanted = [
                id for id, t in firsts.items() if reviews.may_answer(policy, caller, t) == may
            ]
            assert [each.review for each in inboxes.first(reader, selections, 99)] == wanted
            assert inboxes.count(reader, selections) == len(wanted)


@pytest.mark.parametrize("own", [False, True])
def test_pages_hold_everything_once_in_both_lists(row, own):
    def ids(page):
        listed = [*(page.reviews or ()), *page.ready]
        return [each.id for each in listed] + [each["id"] for each in page.waiting or ()]

    asked = {"op": "inbox", "agent": "boss", "own": own}
    whole, found, cursor = row.submit(asked), [], 0
    while cursor is not None:
        page = row.submit({**asked, "limit": 2, "cursor": cursor})
        assert page.message == whole.message and bool(page.more) == (page.cursor is not None)
        found, cursor = found + ids(page), page.cursor
    assert len(found) > 4 and sorted(found) == sorted(ids(whole))


def test_answering_a_page_does_not_shift_the_next(row):
    dana = row.person("dana")
    whole, first = dana.inbox(), dana.inbox(limit=2)
    for review in first.reviews:
        dana.reject(review.requests[0].id, review=review.id)
    assert dana.inbox(limit=2, cursor=first.cursor).reviews == whole.reviews[2:4]


def test_filters_narrow_the_inbox(row):
    lee, boss = row.person("lee"), row.agent("boss")
    assert [each.type for each in lee.inbox(type="tie").reviews] == ["tie"] * 3
    assert [each.queue for each in lee.inbox(queue="approvals").reviews] == ["approvals"] * 7
    for resource in ("task:1", "vault:x"):
        assert len(lee.inbox(resource=resource).reviews) == 1
    assert not lee.inbox(resource="invoice:1").reviews
    assert [each.id for each in boss.inbox(resource="task:own1").ready] == ["boss:own1"]
    assert not boss.inbox(queue="approvals").ready


def test_the_command_line_pages_and_filters(open_row, store, cli):
    fill(open_row(POLICY))
    asked = ("inbox", "--person", "lee", "--store", str(store), "--type", "tie", "--limit", "2")
    cursor = json.loads(cli(*asked, "--json").stdout)["cursor"]
    assert f"Add --cursor {cursor}." in cli(*asked).stdout
    last = json.loads(cli(*asked, "--json", "--cursor", str(cursor)).stdout)
    assert len(last["reviews"]) == 1 and "cursor" not in last
