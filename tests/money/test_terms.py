"""Which account may pay, what must have gone before, and what counts towards approval."""

import itertools
import random

import pytest

import rightofway


@pytest.mark.parametrize(
    "action, account, status",
    [
        ("pay", "models", "denied"),
        ("summarise", "models", "done"),
        ("summarise", "till", "denied"),
        ("wire", "fine", "denied"),
        ("wire", "till", "done"),
    ],
)
def test_an_action_is_paid_only_from_its_accounts(shop, action, account, status):
    assert shop.do(action, 1, "a", 1, account=account).status == status


def test_listed_payees_compare_without_case(shop):
    assert shop.do("pay", 1, "a", 5, account="card", payee="v-1").status == "done"
    assert shop.do("pay", 2, "b", 5, account="card", payee="w-1").rule == "payees"


def test_parts_add_up_to_the_threshold_for_thirty_days(shop):
    assert shop.do("credit", 1, "a", 600).status == "done"
    assert shop.do("credit", 1, "b", 400, account="fine", after="10d").status == "done"
    over = shop.do("credit", 1, "c", 1)
    assert (over.rule, "1000.00 USD that went" in over.message) == ("approval_threshold", True)
    shop.row.agent("clerk").cancel("c")
    assert shop.do("top_up", 1, "other action", 900).status == "done"
    assert shop.do("credit", 2, "other invoice", 900).status == "done"
    assert shop.do("credit", 1, "d", 600, after="20d").status == "done"
    assert shop.do("credit", 1, "e", 1).status == "pending"


def test_what_was_approved_or_reversed_does_not_count(shop):
    shop.row.person("lee").approve(shop.do("credit", 1, "a", 5000).id)
    assert shop.do("credit", 1, "a", 5000).status == "done"
    shop.row.person("dana").reverse(shop.do("credit", 1, "b", 900).id)
    assert shop.do("credit", 1, "c", 1000).status == "done"


def test_parts_that_run_side_by_side_count_too(shop):
    asked = [shop.ask("tip", 1, str(n), n, begin=True).status for n in (500, 400, 300)]
    assert asked == ["started", "started", "pending"]


def test_many_small_parts_are_all_counted(shop):
    statuses = [shop.do("top_up", 1, str(n), 10, after="1h").status for n in range(101)]
    assert statuses == ["done"] * 100 + ["pending"]


def test_a_refund_needs_its_payment_and_never_passes_it(shop):
    assert shop.do("refund", 1, "early", 10).rule == "only_after"
    payment = shop.do("pay", 1, "p", 400)
    assert shop.do("refund", 1, "early", 10).status == "done"
    assert shop.do("refund", 1, "much", 391, account="fine").rule == "capped_by"
    assert shop.do("refund", 1, "euros", 1, account="euros").rule == "capped_by"
    assert shop.ask("refund", 1, "rest", 390).status == "granted"
    shop.row.person("dana").reverse(payment.id)
    assert shop.do("refund", 1, "rest", 390).rule == "only_after"


def test_every_prerequisite_must_be_recent(shop):
    shop.do("check", 1, "a")
    assert shop.do("ship", 1, "s").rule == "only_after"
    shop.do("mail", 1, "b", after="61m")
    assert "in the last 1h" in shop.do("ship", 1, "s").message
    shop.do("check", 1, "c")
    assert shop.do("ship", 1, "s").status == "done"


def test_a_replay_names_the_later_act(shop):
    first = shop.do("check", 1, "a")
    assert shop.status(first).superseded_by is None
    later = shop.do("freeze", 1, "b")
    assert shop.ask("check", 1, "a", begin=True).superseded_by == later.id
    assert shop.status(later).superseded_by is None


@pytest.mark.parametrize(
    "old, new, said",
    [
        ("accounts: [till]", "accounts: [til]", "Did you mean 'till'"),
        ("capped_by: [pay]", "capped_by: [check]", "not another money action"),
        ("check: {}", "check: {only_after: [ship]}", "before itself"),
        ("check: {}", "check: {within: 1h}", "goes with `only_after`"),
        ("check: {}", "check: {accounts: [till]}", "goes with `money: true`"),
    ],
)
def test_a_slip_in_these_settings_stops_the_load(write_policy, shop_policy, old, new, said):
    with pytest.raises(rightofway.PolicyError, match=said):
        rightofway.load_policy(write_policy(shop_policy.replace(old, new)))


def random_request(rng, key):
    who = rng.choice(["clerk", "clerk", "clerk-2", "cash", "audit", "lee", "sam", "nobody"])
    sent = {"person" if who in ("lee", "sam") else "agent": who, "key": key}
    sent["resource"] = "invoice:1"
    if rng.random() < 0.1:
        return sent | {"op": "defer"}
    if rng.random() < 0.4:
        return sent | {"op": "act", "action": rng.choice(["freeze", "mail", "ship", "check"])}
    return sent | {
        "op": "act",
        "action": rng.choice(["pay", "tip", "credit", "refund", "summarise", "wire"]),
        "account": rng.choice(["till", "till", "euros", "card", "models", "lost"]),
        "amount": rng.choice([7, 600, 800, 950, 5000, 95000]) + rng.randrange(99),
        "payee": rng.choice(["v-1", "w-1"]),
        "currency": rng.choice(["USD", "usd", "EUR", None, None, None]),
    }


def test_deciding_with_no_store_answers_as_a_new_store_does(write_policy, shop_policy):
    path, rng = write_policy(shop_policy), random.Random(1)
    rules, seen = rightofway.load_policy(path), set()
    with rightofway.simulate(path) as row:
        for _ in range(1500):
            sent = random_request(rng, "k")
            stored, ruling = row.submit(sent | {"dry_run": True}), rules.decide([sent])
            assert (ruling.status, ruling.rule) == (stored.status, stored.rule), sent
            seen.add(stored.rule)
    assert seen >= {"account", "currency", "max_per_action", "payees", "single_writer", "limit"}
    assert seen >= {"only_after", "insufficient_funds", "max_per_resource", "approval_threshold"}


def test_rivals_with_no_store_fare_as_in_a_store(write_policy, shop_policy):
    path, rng = write_policy(shop_policy), random.Random(2)
    rules, sizes = rightofway.load_policy(path), set()
    for _ in range(60):
        alone = (random_request(rng, str(number)) for number in itertools.count())
        # Those that wait for a writer meet nobody in a store until the writer accepts them.
        sides = list(itertools.islice((s for s in alone if rules.decide([s]).winners), 3))
        acts = [side for side in sides if side["op"] == "act"]
        with rightofway.simulate(path) as row:
            ids = {side["key"]: row.submit(side).id for side in sides}
            states = {key: row.person("dana").status(id=id) for key, id in ids.items()}
        going = [side for side in acts if states[side["key"]].status == "granted"]
        winners = rules.decide(sides).winners
        if not any(state.rule in ("approval_threshold", "duplicate") for state in states.values()):
            assert [side for side in acts if side in winners] == going, sides
            sizes.add(len(going))
    assert sizes >= {0, 1, 2}
