import random
from itertools import pairwise

import pytest

from rightofway.state import holdings
from rightofway.values import paths
from support import outcome

GRANTED, HELD = ("granted", "unopposed"), ("lost", "held")


def test_the_index_finds_every_collision(floor):
    draw = random.Random(5)
    pieces = ["a", "ab", "a.x", "a0", "*", "a*", "**"]
    names = ["/".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(60)]
    floor.claim("a", *(f"file:{name}" for name in names))
    every = {f"file:{name}" for name in names}
    pairs = set(holdings.colliding_pairs(floor.row.engine.policy, every, every))
    for name in set(names):
        found = {resource for resource, _ in floor.held(resources=[f"file:{name}"])}
        assert found == {f"file:{other}" for other in names if paths.collide(name, other)}
        assert found == {other for one, other in pairs if one == f"file:{name}"}


def test_a_renewal_does_not_weaken_an_exclusive_claim(floor):
    floor.claim("a", "task:1")
    floor.claim("a", "task:1", shared=True, renew=True)
    assert outcome(floor.claim("b", "task:1", shared=True)) == HELD


def test_a_loser_is_told_who_why_and_until_when(floor):
    floor.claim("a", "file:src", reason="Renaming.", ttl="1m")
    lost = floor.claim("b", "file:src/a.py", reason="A typo.")
    assert lost.message == "coder (a) holds file:src until 2030-01-01T00:01:00Z: Renaming."
    assert (lost.writeup.rule, lost.writeup.concern, lost.token) == ("held", "A typo.", None)


def test_tokens_grow_with_each_new_holder_and_stay_on_renewal(floor):
    tokens = [floor.claim("a", "file:src/a.py", ttl="1s").token]
    assert floor.claim("a", "file:src/a.py", ttl="1s").token == tokens[0]
    tokens.append(floor.claim("b", "file:src", "task:1", after="1s").token)
    floor.release("b")
    tokens.append(floor.claim("a", "task:1", shared=True).token)
    tokens.append(floor.claim("a", "task:1").token)
    assert all(earlier < later for earlier, later in pairwise(tokens))


def test_a_token_given_for_two_resources_is_never_given_again_for_either(floor):
    floor.claim("a", "task:1")
    for _ in range(3):
        floor.release("a", "task:2")
        floor.claim("a", "task:2")
    both = floor.claim("a", "task:1", "task:2").token
    assert floor.claim("a", "task:1").token == both
    floor.release("a")
    assert floor.claim("b", "task:1").token > both


def test_renewal_prolongs_and_never_shortens(floor):
    floor.claim("a", "task:1", ttl="1m", reason="Mine.")
    assert floor.claim("a", "task:1", ttl="1m", after="30s").expires == "2030-01-01T00:01:30Z"
    assert floor.claim("a", "task:1", ttl="1s").expires == "2030-01-01T00:01:30Z"
    assert floor.claim("b", "task:1", after="59s").rivals[0].reason == "Mine."


def test_renew_takes_nothing_back(floor):
    floor.claim("a", "task:1", ttl="1s")
    assert outcome(floor.claim("a", "task:1", renew=True, after="1s")) == ("lost", "lease_lost")
    assert floor.held() == []


def test_expiry_is_logged_at_its_deadline(floor):
    claim = floor.claim("a", "task:1", ttl="1m")
    assert outcome(floor.status(claim, after="1h")) == ("expired", "timeout")
    entry = floor.send("history", "dana", resource="task:1").entries[-1]
    assert (entry["type"], entry["effective"]) == ("timeout", claim.expires)


def test_preemption_takes_only_what_collides_and_is_logged(floor):
    old = floor.claim("a", "deploy:prod", "task:1", ttl="1m", reason="Release 4.")
    new = floor.claim("oncall", "deploy:prod")
    assert new.token > old.token
    displaced = floor.status(old)
    assert outcome(displaced) == ("lost", "role_seniority")
    assert (displaced.writeup.concern, displaced.rivals[0].agent) == ("Release 4.", "oncall")
    assert ("displaced", "lost") in floor.log("deploy:prod")
    assert outcome(floor.claim("a", "deploy:prod", "task:1")) == HELD
    assert floor.held() == [("deploy:prod", "oncall"), ("task:1", "a")]
    assert floor.held(after="1m") == [("deploy:prod", "oncall")]
    assert floor.send("history", "dana", resource="task:1").entries[-1]["ended"] == ["task:1"]


def test_a_claim_that_cannot_have_everything_preempts_nothing(floor):
    floor.claim("a", "deploy:prod", "task:1")
    assert outcome(floor.claim("oncall", "deploy:prod", "task:1")) == HELD
    assert outcome(floor.claim("b", "deploy:prod")) == HELD
    assert floor.held() == [("deploy:prod", "a"), ("task:1", "a")]


def test_a_person_frees_what_they_name_and_is_told_of_wider_claims(floor):
    floor.claim("a", "file:src/a.py", "file:src/b.py", "file:docs")
    assert outcome(floor.release("dana")) == ("error", "invalid_request")
    assert floor.release("b", "file:src/a.py").resources == []
    assert floor.release("dana", "file:src", own=True).resources == []
    assert floor.release("dana", "file:src").resources == ["file:src/a.py", "file:src/b.py"]
    assert floor.release("dana", "file:docs/a.md").rivals[0].resource == "file:docs"
    assert floor.release("a", "file:./docs/").resources == ["file:docs"]


def test_acts_and_bookings_yield_to_the_claims_of_others_only(floor):
    floor.claim("a", "file:src/**/*.py", "task:1", shared=True)
    edit = {"action": "edit", "resource": "file:src/x/a.py"}
    assert outcome(floor.send("act", "b", key="1", **edit)) == HELD
    assert outcome(floor.send("act", "a", key="2", **edit)) == GRANTED
    slot = {"resource": "task:1", "start": "2031-01-01T09:00Z", "end": "2031-01-01T10:00Z"}
    assert outcome(floor.send("book", "b", key="3", **slot)) == HELD
    floor.release("a")
    assert outcome(floor.send("book", "b", key="3", **slot)) == GRANTED


def test_hard_rules_see_every_resource_and_its_assigned_owner(floor):
    assert outcome(floor.claim("a", "task:1", "file:x/../secrets/key")) == ("denied", "no_secrets")
    floor.send("assign", "dana", resource="ticket:7", owner="oncall")
    assert outcome(floor.claim("a", "task:1", "ticket:7")) == ("denied", "owners_only")
    assert outcome(floor.claim("a", "task:1", "boat:1")) == ("denied", "out_of_scope")
    assert floor.held() == []


def test_a_review_is_asked_for_once_and_renewals_pass(floor):
    asked = floor.claim("a", "vault:1")
    assert outcome(asked) == ("pending", "vault_review")
    assert floor.claim("a", "vault:1").review.id == asked.review.id
    assert outcome(floor.send("approve", "dana", id=asked.id)) == ("granted", "approved")
    assert floor.claim("a", "vault:1", after="1m").status == "granted"
    floor.release("a")
    again = floor.claim("a", "vault:1")
    assert again.status == "pending" and again.review.id != asked.review.id


def test_an_approval_does_not_take_what_was_claimed_meanwhile(floor):
    asked = floor.claim("a", "vault:1", "task:1")
    floor.claim("b", "task:1")
    assert outcome(floor.send("approve", "dana", id=asked.id)) == HELD


def test_a_persons_no_covers_each_resource_under_any_instance(floor):
    asked = floor.claim("a", "vault:1", "task:1")
    floor.send("reject", "dana", id=asked.id)
    assert outcome(floor.claim("b", "task:2", "task:1")) == ("pending", "refused_before")
    assert outcome(floor.claim("dana", "task:1")) == GRANTED


def test_cancelling_frees_a_claim(floor):
    claim = floor.claim("a", "task:1")
    assert floor.send("cancel", "a", id=claim.id).status == "cancelled"
    assert floor.held() == []
    assert outcome(floor.claim("a", "task:1")) == GRANTED


def test_an_instruction_stops_new_claims_and_not_renewals(floor):
    floor.claim("a", "task:1")
    waiter = floor.claim("b", "task:1", queue=True)
    floor.send("instruct", "dana", key="stop", to=["coder"])
    assert outcome(floor.claim("a", "task:1")) == GRANTED
    assert outcome(floor.claim("a", "task:1", "task:2")) == ("denied", "instruction")
    assert outcome(floor.status(waiter)) == ("denied", "instruction")


def test_a_dry_run_takes_nothing(floor):
    assert floor.claim("a", "task:1", dry_run=True).status == "granted"
    assert (floor.held(), floor.log("task:1")) == ([], [])


def test_a_claim_cannot_take_over_the_key_of_an_act(floor):
    floor.send("act", "a", key="k", action="close", resource="task:9")
    assert outcome(floor.claim("a", "task:1", key="k")) == ("error", "key_reused")


def test_worktrees_warn_both_holders_unless_the_kind_blocks(floor):
    assert floor.claim("a", "file:a.py", "doc:A", "task:1", worktree="one").warnings is None
    assert floor.claim("b", "file:a.py", worktree="two").warnings[0].worktree == "one"
    assert floor.claim("a", "file:a.py", worktree="one").warnings[0].instance == "b"
    assert outcome(floor.send("act", "b", key="k", action="edit", resource="file:a.py")) == GRANTED
    for resource, worktree in [("file:a.py", "one"), ("file:a.py", None), ("doc:a", "two")]:
        assert outcome(floor.claim("c", resource, worktree=worktree)) == HELD
    assert outcome(floor.claim("c", "task:1", worktree="two")) == HELD
    assert floor.held(worktree="two") == [("file:a.py", "b"), ("task:1", "a")]
    assert floor.held(worktree="two", resources=["file:**"]) == [("file:a.py", "b")]


def test_a_subagent_takes_over_from_its_parent_and_siblings_collide(floor):
    floor.claim("main", "file:a.py", "file:lib")
    assert outcome(floor.claim("x", "file:a.py", "file:lib/b.py", parent="main")) == GRANTED
    assert floor.held() == [("file:a.py", "x"), ("file:lib", "main"), ("file:lib/b.py", "x")]
    assert outcome(floor.claim("y", "file:a.py", parent="main")) == HELD
    assert outcome(floor.claim("main", "file:a.py")) == HELD
    assert outcome(floor.claim("main", "file:lib")) == GRANTED
    assert outcome(floor.claim("oncall", "file:lib/c.py", parent="main")) == HELD
    edit = floor.send("act", "x", key="k", action="edit", resource="file:lib/b.py")
    assert outcome(edit) == GRANTED


def test_releasing_everything_frees_the_subagents_claims_too(floor):
    floor.claim("x", "task:1", parent="main")
    floor.claim("y", "task:2", parent="x")
    floor.claim("other", "task:3")
    assert floor.release("main").resources == ["task:1", "task:2"]
    assert floor.held() == [("task:3", "other")]


@pytest.mark.parametrize("filters", [{}, {"resources": ["file:**"]}])
def test_the_list_comes_in_pages(floor, filters):
    floor.claim("a", *(f"file:{number}" for number in range(5)))
    first = floor.send("claims", "dana", limit=3, **filters)
    rest = floor.send("claims", "dana", limit=3, cursor=first.cursor, **filters)
    assert [each["resource"][-1] for each in first.claims + rest.claims] == list("01234")
    assert rest.cursor is None


@pytest.mark.parametrize(
    "resources",
    [[], ["a.py"], ["file:../a"], ["file:" + "*/" * 70], [f"task:{n}" for n in range(1001)]],
    ids=range(5),
)
def test_bad_resources_are_errors(floor, resources):
    assert outcome(floor.claim("a", *resources)) == ("error", "invalid_request")
