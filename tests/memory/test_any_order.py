"""The store against a model that looks at every belief, and every pair, each time."""

import hashlib
import json
import subprocess
from collections import Counter
from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

import rightofway
from rightofway.audit.disagreements import survey
from rightofway.handlers.memory import sql
from rightofway.policy import loader
from support import COMMAND, POLICIES

POLICY = loader.load(POLICIES / "assistant.yaml")
AUTHORITY = {"user": 1, "dana": 1, "calendar-agent": 0.9, "work-calendar": 0.7, "tidier": 0.3}
USERS = ("user", "dana")


@st.composite
def beliefs(draw):
    slot = draw(st.sampled_from(["schedule", "diet", "languages"]))
    retract = draw(st.sampled_from([False, False, True]))
    values = ["a", "b", "c"] + [None] * (retract and slot != "languages")
    return {
        "writer": draw(st.sampled_from(list(AUTHORITY))),
        "slot": slot,
        "value": draw(st.sampled_from(values)),
        "retract": retract,
        "relayed": draw(st.sampled_from([False, False, True])),
        "as_of": f"202{draw(st.integers(0, 2))}-01-01T00:00:00Z",
        "confidence": draw(st.sampled_from([0.5, 1])),
    }


def strength(belief, *, raw=False):
    writer = belief["writer"]
    is_competent = writer in USERS or belief["slot"] == "schedule"
    counts = raw or (is_competent and not belief["relayed"])
    text = json.dumps([writer, belief["value"], belief["retract"]], separators=(",", ":"))
    first_party = counts and AUTHORITY[writer] >= 0.5
    return (
        first_party,
        belief["as_of"],
        belief["confidence"],
        hashlib.sha256(text.encode()).digest(),
    )


def covers(retraction, statement):
    is_pair = retraction["retract"] and not statement["retract"]
    return is_pair and retraction["value"] in (statement["value"], None)


def disagree(first, second):
    are_stated = not (first["retract"] or second["retract"])
    clash = are_stated and first["slot"] != "languages" and first["value"] != second["value"]
    return first["slot"] == second["slot"] and (
        clash or covers(first, second) or covers(second, first)
    )


def held(every, slot):
    own = [each for each in every if each["slot"] == slot]
    stated = sorted((each for each in own if not each["retract"]), key=strength)
    return {
        each["value"]
        for each in (stated if slot == "languages" else stated[-1:])
        if not any(covers(other, each) and strength(other) > strength(each) for other in own)
    }


def needing_no_review(every):
    """Without the agents' retractions that cover something which the person has said."""
    said = [each for each in every if each["writer"] == "dana"]
    return [
        each
        for each in every
        if each["writer"] == "dana"
        or not any(each["slot"] == own["slot"] and covers(each, own) for own in said)
    ]


def send(row, number, belief):
    fields = dict(belief)
    writer = fields.pop("writer")
    handle = row.person(writer) if writer == "dana" else row.agent(writer)
    return handle.remember("u", key=str(number), **fields)


@given(st.lists(beliefs(), min_size=4, max_size=14), st.randoms(use_true_random=False))
def test_values_agree_in_every_order_while_retractions_wait(new_simulation, every, random):
    numbered, seen = list(enumerate(every)), []
    for _ in range(2):
        random.shuffle(numbered)
        with rightofway.RightOfWay(new_simulation(POLICY)) as row:
            for number, belief in numbered:
                send(row, number, belief)
            seen.append(row.agent("user").recall("u").values)
    assert seen[0] == seen[1]


@given(
    st.lists(beliefs(), min_size=4, max_size=14).map(needing_no_review),
    st.randoms(use_true_random=False),
)
def test_every_arrival_order_gives_the_models_answer(new_simulation, every, random):
    numbered, seen = list(enumerate(every)), []
    for _ in range(2):
        random.shuffle(numbered)
        with rightofway.RightOfWay(new_simulation(POLICY)) as row:
            for count, (number, belief) in enumerate(numbered, 1):
                answer = send(row, number, belief)
                so_far = held([each for _, each in numbered[:count]], belief["slot"])
                assert belief["retract"] or (answer.status == "done") == (belief["value"] in so_far)
            reader, history = row.agent("user"), []
            for slot in ("schedule", "diet", "languages"):
                now = reader.recall("u", slot)
                assert {*(now.value if slot == "languages" else [now.value])} - {None} == held(
                    every, slot
                )
                assert reader.recall("u", slot, as_of="2029-01-01T00:00:00Z").history == now.history
                history += now.history
            states = {each["id"]: (each["status"], each["rule"]) for each in history}
            assert len(states) == len(every)
            for number, belief in numbered:
                again = send(row, number, belief)
                assert again.replayed and (again.status, again.rule) == states[again.id]
                is_held = belief["value"] in held(every, belief["slot"])
                if is_held or not belief["retract"]:
                    assert (again.status == "done") == (is_held != belief["retract"])
            seen.append(history)
    assert seen[0] == seen[1]


@given(st.lists(beliefs(), min_size=8, max_size=30).map(needing_no_review))
def test_conflicts_are_those_that_comparing_every_pair_finds(new_simulation, monkeypatch, every):
    monkeypatch.setattr(sql, "_BATCH", 3)
    with rightofway.RightOfWay(new_simulation(POLICY)) as row:
        ids = [send(row, number, belief).id for number, belief in enumerate(every)]
        found, few = (survey(row.engine, limit=limit) for limit in (1000, 2))
    wanted, rungs = [], ("authority", "recency", "confidence", "stable_tiebreak")
    for two in combinations(zip(ids, every, strict=True), 2):
        (loser_id, loser), (winner_id, winner) = sorted(two, key=lambda each: strength(each[1]))
        if winner["writer"] != loser["writer"] and disagree(winner, loser):
            steps = zip(rungs, strength(winner), strength(loser), strict=True)
            rule = next(rung for rung, ours, theirs in steps if ours != theirs)
            differs = strength(loser, raw=True) > strength(winner, raw=True)
            sides = sorted("user" if b["writer"] in USERS else "agent" for b in (winner, loser))
            wanted.append((winner_id, loser_id, rule, differs, "_vs_".join(sides)))
    assert sorted(wanted) == sorted(
        (p.winner["id"], p.loser["id"], p.rule, p.differs_by_raw_authority, p.between)
        for p in found.pairs
    )
    between = Counter(pair[4] for pair in wanted)
    for name in ("agent_vs_user", "agent_vs_agent", "user_vs_user"):
        assert getattr(few, name) == between[name]
    assert few.differ_by_raw_authority == sum(pair[3] for pair in wanted)
    assert (few.beliefs, few.conflicts) == (len(every), len(wanted))
    assert few.pairs == found.pairs[:2]


def test_racing_processes_store_each_belief_once_and_agree(open_row, store, tmp_path):
    row = open_row("assistant")
    writers = ["user", "calendar-agent", "work-calendar", "tidier"]
    every = [
        {
            "writer": writers[number % 4],
            "slot": "languages" if number % 3 == 0 else "schedule",
            "value": f"v{number % 7}",
            "retract": number % 5 == 0,
            "relayed": False,
            "as_of": f"{1900 + number * 37 % 60}-01-01T00:00:00Z",
            "confidence": 1,
        }
        for number in range(60)
    ]
    lines = []
    for number, belief in enumerate(every):
        request = {"op": "remember", "subject": "u", "key": str(number), **belief}
        request["agent"] = request.pop("writer")
        lines.append(json.dumps(request) + "\n")
    command = [*COMMAND, "submit", "--policy", tmp_path / "rightofway.yaml", "--store", store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen(command, **pipes) for _ in range(4)]
    # Each answers a read first, so that all are running when the writes begin.
    for racer in racers:
        racer.stdin.write('{"op": "recall", "agent": "user", "subject": "u"}\n')
        racer.stdout.readline()
    for place, racer in enumerate(racers):
        racer.stdin.write("".join(lines[place * 15 :] + lines[: place * 15]))
    printed = [line for racer in racers for line in racer.communicate(timeout=120)[0].splitlines()]
    answers = [json.loads(line) for line in printed]

    assert len(answers) == 4 * len(every)
    assert sorted(int(a["id"].split(":")[1]) for a in answers if not a["replayed"]) == [*range(60)]
    schedule, languages = (row.agent("user").recall("u", s) for s in ("schedule", "languages"))
    assert {schedule.value} == held(every, "schedule")
    assert set(languages.value) == held(every, "languages")
    assert len(schedule.history) + len(languages.history) == len(every)
