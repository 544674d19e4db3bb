"""A payment that looks like another waits for a person."""

import threading

import pytest

from rightofway.values import likeness

TWIN = ("pending", "possible_duplicate")


def outcome(decision):
    return decision.status, decision.rule


@pytest.mark.parametrize(
    "first, second, alike",
    [
        ("INV-7", "inv-7", True),
        ("INV-007", "inv 7", True),
        ("2030-01", "203001", True),
        ("2030/01", "2030_1", True),
        ("\uff29\uff2e\uff36-7", "inv.7", True),
        ("007", "7", True),
        ("70", "7", False),
        ("107", "17", False),
        ("INV-7", "INV-8", False),
        ("INV-7", "7", False),
    ],
)
def test_which_names_are_twins(shop, first, second, alike):
    assert likeness.are_alike(f"a:{first}", f"a:{second}") is alike
    shop.do("pay", first, "a", "400.00")
    again = shop.do("charge", second, "b", 400, payee="V-7", account="fine")
    assert outcome(again) == (TWIN if alike else ("done", "unopposed"))


@pytest.mark.parametrize("change", [{"amount": 401}, {"payee": "v-8"}, {"account": "euros"}])
def test_another_amount_payee_or_currency_is_no_twin(shop, change):
    shop.do("pay", "INV-7", "a", 400)
    assert shop.do("pay", "inv-7", "b", **{"amount": 400, **change}).status == "done"


@pytest.mark.parametrize(
    "action, name, after, status",
    [
        ("pay", "inv7", "29d23h", "pending"),
        ("pay", "inv7", "30d", "done"),
        ("credit", "INV-7", "23h", "pending"),
        ("credit", "INV-7", "24h", "done"),
        ("top_up", "INV-7", "0s", "done"),
    ],
)
def test_how_long_a_payment_has_twins(shop, action, name, after, status):
    shop.do(action, "INV-7", "a", 400)
    assert shop.do(action, name, "b", 400, after=after).status == status


def test_once_and_rivals_come_first(shop):
    shop.ask("pay", 1, "a", 400)
    assert shop.ask("pay", 1, "b", 400, who="clerk-2").rule == "duplicate"
    shop.do("pay", 1, "a", 400)
    assert shop.ask("pay", 1, "c", 400).rule == "already_done"


def test_the_review_shows_both_and_a_person_may_let_it_go(shop):
    first, second = shop.do("pay", "INV-7", "a", 400), shop.do("pay", "inv-7", "b", 400)
    (review,) = shop.row.person("lee").inbox().reviews
    assert [(each.id, each.resource) for each in review.twins] == [(first.id, "invoice:INV-7")]
    assert first.id in review.question and review.requests[0].id == second.id
    shop.row.person("lee").approve(second.id)
    assert shop.do("pay", "inv-7", "b", 400).status == "done"


def test_no_agent_answers_for_a_twin(open_shop, shop_policy):
    queues = "escalation: {queues: {conflicts: {}, approvals: {answered_by: [audit, lee]}}}\n"
    shop = open_shop(shop_policy + queues)
    shop.do("credit", 1, "a", 80)
    assert shop.row.agent("audit").approve(shop.do("credit", 1, "b", 80).id).rule == "not_allowed"


@pytest.mark.parametrize("amount", [400, 4000])
def test_an_open_payment_holds_its_twin_and_is_not_held_by_it(shop, amount):
    first = shop.ask("pay", "INV-7", "a", amount)
    assert outcome(shop.ask("pay", "inv-7", "b", amount)) == TWIN
    shop.row.person("lee").approve(first.id)
    assert shop.do("pay", "INV-7", "a", amount).status == "done"


def test_a_failed_payment_is_no_twin_but_its_retry_may_be(shop):
    shop.ask("pay", "INV-7", "a", 400, begin=True)
    second = shop.ask("pay", "inv-7", "b", 400)
    shop.row.agent("clerk").finish("a", outcome="failed")
    shop.row.person("lee").approve(second.id)
    assert shop.do("pay", "inv-7", "b", 400).status == "done"
    assert outcome(shop.do("pay", "INV-7", "a", 400)) == TWIN


def test_a_reversed_payment_and_a_refund_in_full_are_no_twins(shop):
    shop.row.person("dana").reverse(shop.do("pay", 1, "a", 400).id)
    assert shop.do("pay", 1, "b", 400).status == "done"
    assert shop.do("refund", 1, "c", 400).status == "done"


def test_a_metered_account_has_no_twins(shop):
    done = [shop.do("summarise", 1, key, "0.5", account="models").status for key in "ab"]
    assert done == ["done", "done"]


def test_the_survivor_of_a_tie_is_compared_too(shop):
    shop.do("pay", "INV-7", "a", 400)
    freeze = shop.ask("freeze", "inv-7", "f", who="clerk-2")
    tied = shop.ask("pay", "inv-7", "b", 400)
    shop.row.agent("clerk-2").cancel(id=freeze.id)
    assert outcome(shop.status(tied)) == TWIN


def test_of_racing_twins_on_separate_accounts_one_starts(open_row, shop_policy):
    row, started = open_row(shop_policy), []

    def pay(prefix, account):
        for number in range(1, 16):
            name = f"invoice:{prefix}{number}"
            asked = row.agent("clerk").act(
                "pay", name, key=name, account=account, amount=5, begin=True
            )
            started.extend([number] * (asked.status == "started"))

    racers = [threading.Thread(target=pay, args=each) for each in (("A", "till"), ("a-", "fine"))]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert sorted(started) == list(range(1, 16))
