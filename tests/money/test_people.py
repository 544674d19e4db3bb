"""Nobody approves their own request, and a claim does not beat those above its holder."""

import pytest

import rightofway

ALONE = ("lee: approver, kim: approver, ", "")


def queue(settings):
    return f"escalation: {{queues: {{conflicts: {{}}, approvals: {settings}}}}}\n"


def accepted(shop, who, amount=9000, action="pay", key="k"):
    asked = shop.ask(action, 1, key, amount, who=who)
    return shop.row.agent("clerk").approve(asked.id) if asked.status == "pending" else asked


def test_the_author_is_no_signature(open_shop, shop_policy):
    shop = open_shop(shop_policy + queue("{signatures: 2}"))
    asked, person = accepted(shop, "lee"), shop.row.person
    assert person("lee").inbox().reviews == []
    own = person("lee").approve(asked.id)
    assert own.status == "denied" and "self_approval" in own.message
    assert [person(name).approve(asked.id).status for name in ("kim", "dana")] == [
        "pending",
        "granted",
    ]


def test_a_queue_may_allow_it(open_shop, shop_policy):
    shop = open_shop(shop_policy.replace(*ALONE) + queue("{self_approval: true}"))
    assert shop.row.person("dana").approve(accepted(shop, "dana").id).status == "granted"


@pytest.mark.parametrize(
    "change, extra",
    [
        (ALONE, ""),
        (("", ""), queue("{answered_by: [dana, sam]}")),
        (("", ""), queue("{signatures: 3}")),
        (("opening_balance: 90000", "approvers: [dana]"), ""),
    ],
)
def test_with_nobody_else_it_is_refused_at_once(open_shop, shop_policy, change, extra):
    shop = open_shop(shop_policy.replace(*change) + extra)
    rival = shop.ask("freeze", 1, "f")
    refused = shop.ask("pay", 1, "k", 9000, who="dana")
    assert refused.status == "denied" and "self_approval: true" in refused.next
    assert shop.status(rival).status == "granted"


def test_a_review_never_moves_to_where_only_its_author_may_answer(open_shop, shop_policy):
    onward = "{timeout: 1h, on_timeout: own}, own: {answered_by: [lee], timeout: never}"
    shop = open_shop(shop_policy + queue(onward))
    asked = accepted(shop, "lee")
    shop.wait("1h")
    assert shop.status(asked).status == "expired"


def test_a_request_skips_a_queue_that_only_its_author_answers(open_shop, shop_policy):
    onward = "{answered_by: [lee], timeout: never, on_timeout: leads}, leads: {answered_by: [kim]}"
    shop = open_shop(shop_policy + queue(onward))
    asked = accepted(shop, "lee")
    assert [each.queue for each in shop.row.person("kim").inbox().reviews] == ["leads"]
    assert shop.row.person("kim").approve(asked.id).status == "granted"


@pytest.mark.parametrize("ending", ["expire", "wait", "proceed"])
@pytest.mark.parametrize("alone", ["answered_by: [lee]", "signatures: 3"])
def test_a_policy_that_leaves_only_the_author_to_answer_ends_the_wait(
    open_shop, shop_policy, alone, ending
):
    shop = open_shop(shop_policy + queue("{timeout: never}"))
    own, agents = accepted(shop, "lee"), shop.ask("pay", 2, "other", 5000)
    shop.adopt(shop_policy + queue(f"{{timeout: never, on_timeout: {ending}, {alone}}}"))
    ended = shop.status(own)
    assert ended.status == "expired" and "too few others may answer" in ended.message
    assert shop.status(agents).status == "pending"
    assert shop.row.person("dana").balance("till").held == "5000.00"


def test_such_a_policy_moves_the_review_on_where_it_can(open_shop, shop_policy):
    shop = open_shop(shop_policy + queue("{timeout: never}"))
    asked = accepted(shop, "lee")
    shop.adopt(shop_policy + queue("{answered_by: [lee], on_timeout: leads}, leads: {}"))
    assert shop.status(asked).review.queue == "leads"
    assert shop.row.person("kim").approve(asked.id).status == "granted"


def test_a_gate_that_only_history_raises_is_refused_too(open_shop, shop_policy):
    shop = open_shop(shop_policy.replace(*ALONE))
    shop.do("credit", 1, "a", 80)
    assert accepted(shop, "dana", 80, "credit").rule == "self_approval"
    assert shop.row.person("dana").balance("till").held == "0.00"


def test_in_a_tie_a_person_may_give_way_but_not_take_it(shop):
    own, other = shop.ask("freeze", 1, "a", who="lee"), shop.ask("check", 1, "b", who="kim")
    lee = shop.row.person("lee")
    assert lee.approve(own.id).status == lee.reject(other.id).status == "denied"
    assert lee.approve(other.id).status == "granted"


@pytest.fixture
def holder(shop):
    clerk = shop.row.agent("clerk", instance="one")
    assert clerk.claim("invoice:1", ttl="1h").status == "granted"
    return clerk


@pytest.mark.parametrize("who", ["dana", "audit"])
@pytest.mark.parametrize("comes_first", [True, False])
def test_the_holders_act_loses_to_one_above_it(shop, holder, who, comes_first):
    def pay(**more):
        return shop.ask("pay", 1, "p", 400, instance="one", **more)

    if not comes_first:
        assert pay().status == "granted"
    freeze = shop.ask("freeze", 1, "f", who=who, begin=True)
    assert (freeze.status, freeze.rule) == ("pending", "held")
    assert pay(begin=True, after="59m").status == "lost"
    assert shop.status(freeze).status == "pending"


@pytest.mark.parametrize("ending", ["release", "lapse", "forced"])
def test_it_goes_when_the_claim_ends_and_not_before(shop, holder, ending):
    freeze = shop.ask("freeze", 1, "f", who="audit")
    shop.wait("50m")
    holder.claim("invoice:1", "invoice:2", ttl="1h")
    shop.wait("55m")
    assert shop.status(freeze).status == "pending"
    if ending == "lapse":
        shop.wait("5m")
    else:
        (holder if ending == "release" else shop.row.person("dana")).release("invoice:1")
    assert shop.ask("freeze", 1, "f", who="audit", begin=True).status == "started"


def test_an_equal_is_held_as_ever(shop, holder):
    equal = shop.ask("freeze", 1, "f", who="clerk-2")
    assert (equal.status, equal.rule) == ("lost", "held")
    assert shop.do("pay", 1, "p", 400, instance="one").status == "done"


def test_only_an_agents_claims_are_capped(shop):
    agent, person = shop.row.agent("clerk", instance="one"), shop.row.person("dana")
    long = agent.claim("invoice:1", ttl="36000d")
    assert (long.expires, long.ttl) == ("2030-01-02T00:00:00Z", "1d")
    assert agent.claim("task:1", "invoice:2", ttl="7d").ttl == "2h"
    assert person.claim("invoice:3", ttl="7d").expires == "2030-01-08T00:00:00Z"
    assert agent.defer("invoice:4", key="d", ttl="7d").expires == "2030-01-08T00:00:00Z"


def test_with_no_store_nobody_else_is_a_refusal_too(write_policy, shop_policy):
    rules = rightofway.load_policy(write_policy(shop_policy.replace(*ALONE)))
    wish = {"person": "dana", "action": "pay", "account": "till", "amount": 9000}
    assert rules.decide([wish], resource="invoice:1").rule == "self_approval"


def test_one_person_is_one_signature_however_spelt(open_shop, shop_policy):
    anyone = shop_policy.replace(
        "  people: {dana: admin, lee: approver, kim: approver, sam: viewer}\n", ""
    )
    shop = open_shop(anyone + queue("{signatures: 2}"))
    asked = shop.ask("pay", 1, "k", 9000)
    answers = [shop.row.person(name).approve(asked.id).status for name in ("dana", "Dana", "lee")]
    assert answers == ["pending", "pending", "granted"]


@pytest.mark.parametrize(
    ("to", "is_doubted"), [("clerk_*", True), ("clerk-*", False), ("*", False)]
)
def test_an_instruction_says_when_its_glob_holds_nobody(shop, to, is_doubted):
    given = shop.row.person("dana").instruct(to, "Stop.", key="k")
    assert ("holds nobody" in given.next) == is_doubted
