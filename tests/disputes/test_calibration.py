import math
from random import Random

import pytest

from rightofway.audit import calibration
from rightofway.state.timeouts import percentile_95
from support import outcome

HOUR = 3600


def skewed_waits(random, count):
    """In seconds: log-normal, with a median of 17 hours and a 95th percentile of 450."""
    spread = math.log(450 / 17) / 1.645
    return [round(random.lognormvariate(math.log(17 * HOUR), spread)) for _ in range(count)]


def covered(threshold, waits):
    return sum(wait <= threshold for wait in waits) / len(waits)


def learnt(team, subject):
    found = calibration.of(team.engine, subject)
    return found.seconds / HOUR, found.basis


def load(team, waits=None, **fields):
    if waits is not None:
        fields["waits"] = [{"length": n, "answered": answered} for n, answered in waits]
    return team.send("calibrate", "dana", **{"instructor": "dana", **fields})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gives_up_within", [None, 1500], ids=["all answered", "censored"])
def test_the_first_half_covers_the_second(team, seed, gives_up_within):
    random = Random(seed)
    waits = skewed_waits(random, 4000)
    first, second = waits[:2000], waits[2000:]
    limits = [round(random.uniform(0, gives_up_within or 0) * HOUR) or wait for wait in first]
    seen = [(min(wait, limit), wait <= limit) for wait, limit in zip(first, limits, strict=True)]
    load(team, seen)
    hours, basis = learnt(team, "instructor:dana")
    assert basis == "p95"
    assert 0.93 <= covered(hours * HOUR, second) <= 0.98
    if gives_up_within:
        assert covered(percentile_95(each for each in seen if each[1]), second) < 0.93


def test_a_timeout_that_hides_later_answers_still_grows_to_cover_them():
    waits = skewed_waits(Random(1), 3000)
    threshold, seen = 8 * HOUR, []
    for wait in waits[:1500]:
        seen.append((min(wait, threshold), wait <= threshold))
        if len(seen) >= 20:
            threshold = percentile_95(seen)
    assert 0.93 <= covered(threshold, waits[1500:]) <= 0.98


def test_it_does_not_grow_where_waiting_longer_would_not_help():
    assert percentile_95([(1, True)] * 15 + [(8, False)] * 5) == 8


def test_the_bases_count_in_order(team):
    team.instruct()
    assert learnt(team, "instructor:dana") == (8, "default")
    load(team, spells=["1h", "2h", "3h", "9h"])
    load(team, [(n * HOUR, True) for n in range(1, 20)])
    assert learnt(team, "instructor:dana") == (5, "work_spells")
    load(team, [(n * HOUR, True) for n in range(1, 21)])
    review = team.act("a").review
    assert (review.deadline, review.basis) == ("2030-01-01T19:00:00Z", "p95")
    team.send("correct", "dana", id="writer:a", wait="3h")
    load(team, [(HOUR, True)] * 50)
    assert learnt(team, "instructor:dana") == (3, "correction")
    assert learnt(team, "instructor:lead") == (8, "default")
    moves = calibration.of(team.engine, "instructor:dana").moves
    assert [move.seconds / HOUR for move in moves] == [5, 19, 3]


def test_no_basis_goes_under_the_floor(team):
    team.instruct()
    load(team, spells=["1m"])
    assert learnt(team, "instructor:dana") == (0.25, "work_spells")
    load(team, [(0, True)] * 20)
    assert learnt(team, "instructor:dana") == (0.25, "p95")
    team.send("correct", "dana", id="dana:w", wait="1s")
    assert learnt(team, "instructor:dana") == (0.25, "correction")


def test_an_import_replaces_the_last_and_can_be_taken_back(team):
    for _ in range(2):
        load(team, [(HOUR, True)] * 15)
    assert learnt(team, "instructor:dana") == (8, "default")
    load(team, [(HOUR, True)] * 20, spells=["1h"])
    load(team, [], spells=[])
    assert learnt(team, "instructor:dana") == (8, "default")
    assert len(team.entries(type="calibrate")) == 4


@pytest.mark.parametrize(
    ("who", "fields", "rule"),
    [
        ("lee", {"queue": "leads"}, "not_allowed"),
        ("lead", {"instructor": "lead"}, "not_allowed"),
        ("dana", {"queue": "laeds"}, "not_found"),
        ("dana", {}, "invalid_request"),
        ("dana", {"queue": "leads", "spells": [1] * 5001}, "invalid_request"),
    ],
)
def test_imports_that_are_refused(team, who, fields, rule):
    assert team.send("calibrate", who, **{"spells": ["1h"], **fields}).rule == rule


def test_lifting_an_instruction_is_a_response(team):
    for n in range(20):
        team.instruct(f"w{n}")
        team.act(f"a{n}", after="1h")
        team.send("cancel", "dana", key=f"w{n}", after="1h")
        team.send("cancel", "writer", key=f"a{n}")
    assert learnt(team, "instructor:dana") == (2, "p95")


def answer_within(team, span, count):
    for n in range(count):
        team.act(f"quick{n}", "ask")
        team.send("approve", "dana", id=f"writer:quick{n}", after=span)


@pytest.mark.parametrize(("then", "hours"), [("expire", 8), ("wait", 30)])
def test_unanswered_reviews_count_even_while_they_stay_open(new_team, then, hours):
    team = new_team(approvals=f"timeout: calibrated, on_timeout: {then}")
    for n in range(3):
        team.act(f"slow{n}", "ask")
    team.wait("30h")
    answer_within(team, "1m", 20)
    assert learnt(team, "queue:approvals") == (hours, "p95")


def test_a_percentile_needs_twenty_answers(team):
    load(team, [(60, True)] * 19 + [(8 * HOUR, False)])
    assert learnt(team, "instructor:dana") == (8, "default")


def test_a_late_answer_counts_once(new_team):
    team = new_team(approvals="timeout: calibrated, on_timeout: wait")
    team.act("a", "ask")
    team.wait("9h")
    team.send("approve", "dana", id="writer:a", after="9h")
    found = calibration.of(team.engine, "queue:approvals")
    assert (found.waits, found.unanswered) == (1, 0)


def test_withdrawn_reviews_alone_shorten_nothing(new_team):
    team = new_team(approvals="timeout: calibrated")
    for n in range(25):
        team.act(f"a{n}", "ask")
        team.send("cancel", "writer", key=f"a{n}", after="1s")
    answer_within(team, "1m", 1)
    assert learnt(team, "queue:approvals") == (8, "default")


def test_a_correction_moves_a_queues_open_ties(new_team):
    team = new_team(conflicts="timeout: calibrated")
    team.propose("back-1", "db/pool", "a")
    team.propose("back-2", "db/pool", "b")
    team.send("correct", "dana", id="back-1:k", wait="12h", after="1h")
    for id in ("back-1:k", "back-2:k"):
        review = team.status(id, after="4h").review
        assert (review.deadline, review.basis) == ("2030-01-01T12:00:00Z", "correction")
    assert outcome(team.status("back-2:k", after="3h")) == ("expired", "timeout")


def test_a_fixed_timeout_is_not_moved_and_the_answer_says_so(team):
    team.propose("back-1", "db/pool", "a")
    team.propose("back-2", "db/pool", "b")
    assert "fixed timeout" in team.send("correct", "dana", id="back-1:k", wait="12h").next
    assert team.status("back-1:k").review.deadline == "2030-01-01T04:00:00Z"


def test_lifting_an_instruction_moves_the_threshold_once_for_all_that_it_held(team):
    load(team, [(n * HOUR, True) for n in range(1, 21)])
    team.instruct(ttl="9d")
    for n in range(5):
        team.act(f"a{n}")
    team.send("cancel", "dana", key="w", after="3d")
    moves = calibration.of(team.engine, "instructor:dana").moves
    assert [(move.seconds / HOUR, move.samples) for move in moves] == [(19, 20), (72, 25)]
