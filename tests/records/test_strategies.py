import decimal
from decimal import Decimal
from itertools import permutations

import pytest

from rightofway.handlers.records import merges
from support import outcome
from support.records import POLICY, Desk, seen


def span(start, end):
    return {"start": start, "end": end}


MERGES = [
    ("visits", 3, [4, 5, 1], 4),
    ("visits", 3, [None, None, 4], 1),
    ("visits", 3, [None, None], None),
    ("visits", Decimal("0.1"), [0.3, 0.2], Decimal("0.4")),
    ("risk", 5, [3, 4, None], 4),
    ("risk", None, ["2030-01-01T09:00:00+02:00", "2030-01-01T08:00:00Z"], "2030-01-01T08:00:00Z"),
    ("due", None, ["2030-10-01", "2030-09-30"], "2030-09-30"),
    ("status", "lead", ["active", "frozen", None], "frozen"),
    ("tags", ["b", 10], [["b", 10, 9, 9], [10, True, 1], ["b", 10, "a"]], [1, 9, 10, "a", True]),
    ("tags", ["a"], [None, ["a", "b"]], ["b"]),
    ("notes", ["hi"], [["hi", "hi"], ["hi", "hi"]], ["hi", "hi", "hi"]),
    ("brief", "a\nb\nc", ["A\nb\nc", "a\nb\nC", "A\nb\nc"], "A\nb\nC"),
    ("cover", [span(1, 5)], [[], [span(5, 6), span(1, 5)]], [span(5, 6)]),
]


@pytest.mark.parametrize(("field", "base", "sent", "merged"), MERGES)
def test_a_strategy_merges_the_same_in_every_order(desk, field, base, sent, merged):
    for number, order in enumerate(permutations(sent)):
        desk.resource = f"customer:{number}"
        revision = desk.update("help", 0, {field: base}).revision
        for value in order:
            assert desk.update("help", revision, {field: value}).status in ("done", "lost")
        assert desk.get().values.get(field) == merged


def test_a_wrong_value_or_base_is_an_error_that_changes_nothing(desk):
    desk.update("help", 0, {"risk": 1})
    before, entries = desk.get(), desk.send("history", resource=desk.resource).entries
    for field, value, hint in [
        ("visits", "4", "a number"),
        ("visits", True, "a number"),
        ("risk", "high", "a number, a date or a time"),
        ("risk", "2030-01-01", "cannot be compared"),
        ("due", "2030-01-01T00:00:00", "UTC offset"),
        ("tags", "red", "a list"),
        ("notes", {"a": 1}, "a list"),
        ("brief", ["a"], "text"),
        ("status", "gone", "'frozen', 'active' or 'lead'"),
        ("cover", [{"start": 1}], "`start` and `end`"),
        ("cover", [span(2, 2)], "must come after"),
        ("cover", [span(1, "2030-01-01")], "cannot be compared"),
    ]:
        answer = desk.update("help", 0, {"name": "Ada", field: value})
        assert outcome(answer) == ("error", "invalid_request")
        assert field in answer.message and hint in answer.message
    assert "only at revision 1" in desk.update("intern", 2, {"name": "Ada"}).message
    assert desk.update("help", -1, {"name": "Ada"}).status == "error"
    assert desk.get(revision=2).status == "error"
    assert desk.get() == before
    assert desk.send("history", resource=desk.resource).entries == entries


def test_sums_are_exact_in_any_decimal_context(desk):
    large = Decimal("1" + "0" * 40 + ".01")
    desk.update("help", 0, {"visits": large})
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.Rounded]):
        answer = desk.update("promo", 0, {"visits": Decimal("0.001")})
    assert answer.values == {"visits": Decimal("1" + "0" * 40 + ".011")}
    assert desk.update("promo", 0, {"visits": Decimal("1e-300")}).status == "error"


def test_a_writer_who_has_read_the_value_simply_replaces_it(desk):
    desk.update("audit", 0, {"tier": "blocked", "risk": 9, "notes": ["a", "b"], "name": "Ada"})
    answer = desk.update("promo", 1, {"tier": "gold", "risk": 1, "notes": ["b"], "name": None})
    assert answer.values == {"tier": "gold", "risk": 1, "notes": ["b"]}
    assert desk.get().shadow == {}
    assert desk.get(revision=1).values["name"] == "Ada"
    # It beats the writer of the present value, but not one who wrote before that.
    late = desk.update("help", 0, {"tier": "free"}, reason="She asked.")
    assert outcome(late) == ("lost", "role_seniority")
    assert (late.rivals[0].agent, late.writeup.concern) == ("audit", "She asked.")


def test_an_unchanged_field_is_ignored_even_with_no_rule(desk):
    desk.update("help", 0, {"tags": ["b", "a"], "plan": "pro"})
    answer = desk.update("promo", 1, {"tags": ["a", "b", "a"], "plan": "pro", "shoe": None})
    assert (answer.status, answer.revision, answer.fields) == ("done", 1, {})
    assert "'tier'" in desk.update("intern", 1, {"teir": "gold"}).next


def test_freshest_notes_a_newer_observation_of_the_same_value(desk):
    for number, order in enumerate(permutations([("old", 8), ("new", 6), ("old", 4)])):
        desk.resource = f"customer:{number}"
        desk.update("help", 0, {"phone": "old"}, **seen(5))
        for value, observed in order:
            answer = desk.update("promo", 1, {"phone": value}, **seen(observed))
            assert value == "new" or answer.status == "done"
        assert desk.get().values == {"phone": "old"}
        assert desk.shadow("phone") == [("new", "freshness")]


def test_overlaps_lose_and_are_shadowed(desk):
    morning = span("2030-01-01T10:00:00+01:00", "2030-01-01T12:00:00+01:00")
    first = desk.update("help", 0, {"brief": "900", "cover": [morning]})
    assert first.values["cover"] == [span("2030-01-01T09:00:00Z", "2030-01-01T11:00:00Z")]
    second = desk.update("audit", 0, {"brief": "105", "cover": [morning]})
    assert second.status == "lost" and second.values == first.values
    assert desk.shadow("brief") == [("105", "text_overlap")]
    assert second.fields["cover"].rule == "overlap"
    assert desk.update("dana", 1, {"cover": [span(1, 3), span(2, 4)]}).rule == "overlap"


def test_an_owned_field_follows_an_assignment(desk):
    assert "help or a person" in desk.update("audit", 0, {"plan": "pro"}).message
    desk.send("assign", resource=desk.resource, owner="audit")
    assert desk.update("audit", 0, {"plan": "pro"}).status == "done"
    assert desk.update("help", 1, {"plan": "free"}).rule == "owner"


def test_a_loser_loses_again_only_while_what_beat_it_stands(desk):
    desk.update("promo", 0, {"tier": "gold"})
    desk.update("audit", 0, {"tier": "blocked"})
    assert outcome(desk.update("promo", 2, {"tier": "gold"})) == ("lost", "role_seniority")
    assert desk.shadow("tier") == [("gold", "role_seniority")]
    desk.update("audit", 2, {"tier": "free"})
    assert desk.update("promo", 3, {"tier": "gold"}).status == "done"


def test_a_dry_run_changes_nothing(desk):
    assert desk.update("help", 0, {"visits": 1}, dry_run=True).values == {"visits": 1}
    assert desk.get().revision == 0


def test_the_whole_shadow_can_be_paged(desk):
    desk.update("audit", 0, {"tier": "blocked", "name": "Ada"})
    for number in range(7):
        desk.update("promo", 0, {"tier": number, "name": number})
    found, cursor = [], 0
    while cursor is not None:
        page = desk.get(field="tier", limit=3, cursor=cursor)
        assert list(page.shadow) == ["tier"] and len(page.shadow["tier"]) <= 3
        found, cursor = [each["value"] for each in page.shadow["tier"]] + found, page.cursor
    assert found == list(range(7))


def test_a_base_older_than_the_writers_kept_loses(desk, monkeypatch):
    monkeypatch.setattr(merges, "WRITERS_KEPT", 3)
    for number in range(5):
        desk.update("help", number, {"tier": number}, **seen(1, f"source-{number}"))
    assert outcome(desk.update("audit", 1, {"tier": "x"})) == ("lost", "stale_base")
    assert desk.update("audit", 2, {"tier": "x"}).status == "done"
    # Writers who each outrank the last never fill it.
    for number in range(9):
        desk.update("help", 0, {"name": number}, **seen(number))
    assert desk.update("audit", 0, {"name": "Ada"}).status == "done"


def test_a_record_cannot_outgrow_its_limit(simulate):
    desk = Desk(simulate(POLICY.replace("name: ladder", '"*": ladder')))
    assert desk.update("help", 0, {f"f{n}": n for n in range(1000)}).status == "done"
    assert "1000 fields" in desk.update("help", 1, {"more": 1}).message
    assert desk.update("help", 1, {"more": 1, "f0": None}).status == "done"


def test_values_from_before_a_change_of_strategy_can_be_written_over(open_row):
    Desk(open_row(POLICY)).update("help", 0, {"tier": "gold"})
    desk = Desk(open_row(POLICY.replace("tier: ladder", "tier: sum")))
    assert "Read the record again" in desk.update("help", 0, {"tier": 1}).message
    assert desk.update("help", 1, {"tier": 1}).values == {"tier": 1}
