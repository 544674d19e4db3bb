from markdown_it import MarkdownIt

from rightofway.audit.instruction_log import markdown
from rightofway.audit.search import Query


def written(team, **query):
    return "\n".join(markdown(team.engine, Query(**query)))


def entries(team, **query):
    """Each entry's fields, by the id of the work that was held."""
    found = {}
    for entry in written(team, **query).split("\n## ")[1:]:
        title, _, *lines = entry.strip().splitlines()
        found[title.partition(",")[0]] = dict(line[4:].split(":** ") for line in lines)
    return found


def test_an_entry_tells_the_whole_story(team):
    team.instruct(text="Wait for direction.")
    team.act("a", after="4h", begin=True)
    team.send("correct", "dana", id="writer:a", wait="12h", reason="I sleep.", after="2d")
    assert entries(team)["writer:a"] == {
        "Instruction": 'dana:w, given at 2030-01-01T00:00:00Z: "Wait for direction."',
        "Work held": "post on page:a, from 2030-01-01T04:00:00Z.",
        "Urgency": "low.",
        "Reversibility": "high.",
        "Threshold": "8h (`default`: the default, for lack of history).",
        "Decision": "proceeded at 2030-01-01T08:00:00Z, 8h after the instruction. "
        "It was then granted (timeout).",
        "Rationale": "Nobody answered within the threshold, and it can be undone.",
        "Operator's response": "At 2030-01-03T04:00:00Z, dana said that the decision was wrong: "
        '"I sleep."',
        "Change to the threshold": "8h to 12h (`correction`).",
    }


def test_each_ending_has_its_reason(team):
    team.instruct("w", to=["writer"])
    team.instruct("x", to=["dba"])
    team.instruct("y", to=["back-1"], ttl="1h")
    for key in "abcd":
        team.act(key, "email", urgent=True)
    team.act("e", who="dba")
    team.act("f", who="back-1")
    team.send("approve", "lee", id="writer:a", reason="Go.")
    team.send("reject", "dana", id="writer:b")
    team.send("cancel", "writer", key="c")
    team.send("cancel", "lee", id="dana:x", reason="Back.")
    team.act("late", after="9h")
    found = entries(team)
    assert {id: entry["Rationale"] for id, entry in found.items()} == {
        "writer:a": "lee approved it.",
        "writer:b": "dana rejected it.",
        "writer:c": "writer cancelled it.",
        "dba:e": "lee lifted the instruction.",
        "back-1:f": "The instruction reached its ttl.",
        "writer:late": "Nobody answered within the threshold, and it can be undone.",
        "writer:d": "The threshold has passed, but money and work that cannot be undone never go "
        "on silence.",
    }
    assert found["dba:e"]["Operator's response"].endswith('lee lifted the instruction: "Back."')
    assert list(entries(team, outcome="rejected")) == ["writer:b"]
    assert written(team, agent="nobody").endswith("None meets these filters.")


def test_a_response_that_moves_the_percentile_is_shown(team):
    team.send("calibrate", "dana", instructor="dana", waits=[{"length": "1h"}] * 19)
    team.instruct()
    team.act("a")
    team.send("approve", "dana", id="writer:a", after="30m")
    assert entries(team)["writer:a"]["Change to the threshold"] == "8h to 1h (`p95`)."


def test_callers_text_stays_text(team):
    text = "**a** _b_ `c` [d](e) ![f](g) <i>h</i> &amp; ~~j~~ <http://k.example> \\* snake_case #"
    team.instruct(text=text + "\n# Heading\n- item")
    team.send("act", "writer", key="*k*", action="post", resource="page:<b>")
    team.send("reject", "dana", id="writer:*k*", reason=text)
    tokens = MarkdownIt("commonmark").enable("strikethrough").parse(written(team))
    inline = [child for token in tokens for child in token.children or ()]
    assert sum(token.type == "heading_open" for token in tokens) == 2
    assert {child.type for child in inline} == {
        "text",
        "strong_open",
        "strong_close",
        "code_inline",
    }
    assert sum(child.type == "strong_open" for child in inline) == 9
    assert sum(text in child.content for child in inline) == 2
