"""Seeded fuzzers. Each takes a `random.Random`, tries one input, and says what became of it."""

import copy
import json
import re
from collections import Counter
from decimal import Decimal
from functools import cache
from io import BytesIO
from random import Random
from types import SimpleNamespace

from proof import policies
from proof.bank import Bank
from proof.crowd import Crowd
from rightofway.cli.json_lines import decisions
from rightofway.engine.simulation import Simulation
from rightofway.policy import conditions, hazards, loader
from rightofway.policy.conditions import Facts
from rightofway.policy.spec import PolicySpec, RungSpec, ScopeSpec
from rightofway.protocol.decoder import OPS
from rightofway.store import log
from rightofway.values import names, paths
from rightofway.values.errors import InvalidValueError, PolicyError
from support import ROOT

_SAMPLES = sorted((ROOT / "src" / "rightofway" / "templates").glob("*/requests.jsonl"))
_TEMPLATES = [sample.with_name("rightofway.yaml") for sample in _SAMPLES]
_ODD_TEXT = [
    *("", " ", "*", "**", "?", ":", "a:", "a:b", "file:..", "file:/", "..", "/", "%s{0}", "'; --"),
    *("\0", "\ud800", "\x1b[2J", "\u202e", "é", "e\u0301", "İ", "٣", "²", "x" * 300, "x" * 5000),
    *("NaN", "sNaN", "Infinity", "1e999999999", "1e-400", "1_0", "-0", "0s", "1ms", "36500d"),
    *("0001-01-01T00:00:00+14:00", "9000-12-31T23:59:59Z", "1000-01-01T00:00:00Z", "Europe"),
    *("never", "calibrated", "day", "all", "proceed", "approvals", "dana", "env:", "topic:a"),
]
_ODD = [
    *_ODD_TEXT,
    *(None, True, False, 0, -1, 1, 19, 2**31, 2**63, -(2**63) - 1, 10**99, 0.1, 1e-9, 1e300),
    *([], {}, [[]], [None], ["*"], ["a", "a"], [1], {"": None}, {"a": {"b": [1.5]}}, {"order": []}),
]
_SYNTAX = [
    *"[]{}:,-#&*!|>'\"%@`\\\t\n\r ",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "? ",
    "\\u",
    "\x85",
    "\ufeff",
]


def _places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield value, key
        if isinstance(child, dict | list):
            yield from _places(child)


def _spoil_value(pick, value, keys=()):
    """A copy with one thing replaced, moved, renamed, added or removed."""
    value = copy.deepcopy(value)
    places = list(_places(value))
    (parent, key), (other, other_key) = pick.choice(places), pick.choice(places)
    new = copy.deepcopy(other[other_key] if pick.random() < 0.25 else pick.choice(_ODD))
    match pick.randrange(8):
        case 0:
            del parent[key]
        case 1 if isinstance(parent, dict):
            parent[pick.choice([*_ODD_TEXT, str(other_key)])] = parent.pop(key)
        case 2 | 3 if keys:
            value[pick.choice(keys)] = new
        case _:
            parent[key] = new
    return value


def _spoil_text(pick, text):
    at, span = pick.randrange(len(text) + 1), pick.choice([0, 0, 1, 5, 40, len(text)])
    new = pick.choice([pick.choice(_SYNTAX), pick.choice(_ODD_TEXT), text[at // 2 :][:30], ""])
    return text[:at] + new + text[at + span :]


@cache
def _template(path):
    """Its policy without comments, the same as values, and its requests."""
    text = re.sub(r"(?m)(^| +)#.*", "", path.read_text())
    values = json.loads(loader.compiled_copy(loader.parse(text, "p.yaml")))
    return text, values, path.with_name("requests.jsonl").read_bytes()


def policy(pick):
    """It is refused with a line, or it can be stored, read back and decided by."""
    text, values, requests = _template(pick.choice(_TEMPLATES))
    is_raw = pick.random() < 0.35
    text = _spoil_text(pick, text) if is_raw else json.dumps(_spoil_value(pick, values))
    try:
        loaded = loader.parse(text, "p.yaml")
    except PolicyError as error:
        assert all(each.line and each.message.isprintable() for each in error.problems), error
        return "refused"
    assert loader.restore(text, loader.compiled_copy(loaded)).spec == loaded.spec, text
    with Simulation(loaded) as engine:
        for decision in decisions(BytesIO(requests), engine.submit):
            assert decision.rule != "store_error", (text, decision)
    return "accepted"


_NUMBERS = ["action.amount", "action.params.n", "0", "-3", "2.5", "400"]
_TEXTS = ["agent.id", "agent.role", "resource.name", '"ann"', '"sales"', "''"]
_TOKENS = [
    *(*_NUMBERS, *_TEXTS, *"()[],.-+*<>:", "==", "!=", "in", "not", "and", "or", "is", "null"),
    *("true", "matches(", "lambda", "1e999", "1j", "0x" + "f" * 5000, "b''", "f'{a}'", "...", "#"),
    *("action.params.deep", "action.source", "__import__('os')", "'\\ud800'", "'\\d'", "\0", "é"),
    *("# note\n", "'#'", "\n"),
]


def _sentence(pick, depth=3):
    terms = pick.choice([_NUMBERS, _TEXTS])
    one, two, three = (pick.choice(terms) for _ in range(3))
    sign, other = (pick.choice(["==", "!=", "<", "<=", ">", ">="]) for _ in range(2))
    if not depth or pick.random() < 0.3:
        forms = [f"{sign} {two}", f"{sign} {two} {other} {three}", f"not in [{two}, {three}]"]
        return f"{one} {pick.choice([*forms, f'in [{two}]'])}"
    left, right = _sentence(pick, depth - 1), _sentence(pick, depth - 1)
    return pick.choice([f"{left} and {right}", f"({left} or {right})", f"not {left}"])


def condition(pick):
    """A well-typed one means what it does in Python. Any other is refused, or fails closed."""
    amount, params = Decimal(pick.choice(["0", "2.5", "400.00"])), {"n": -3, "deep": [{}]}
    facts = Facts("ann", "sales", "agent", "pay", None, False, params)
    facts.amount, facts.name = amount, pick.choice(["ann", ""])
    text, strict = _sentence(pick), pick.random() < 0.5
    if pick.random() < 0.3:
        scope = {
            "agent": SimpleNamespace(id="ann", role="sales"),
            "action": SimpleNamespace(amount=amount, params=SimpleNamespace(**params)),
            "resource": SimpleNamespace(name=facts.name),
        }
        for spelling in (text, conditions.condition_meaning(text)):
            assert conditions.compile_condition(spelling, strict=strict)(facts) is eval(text, scope)
        return "accepted"
    words = _sentence(pick, 1).split()
    at = pick.randrange(len(words))
    words[at : at + pick.randrange(3)] = pick.choices(_TOKENS, k=pick.choice([1, 1, 2]))
    try:
        holds = conditions.compile_condition(" ".join(words), strict=strict)
        conditions.condition_meaning(" ".join(words))
        rung = RungSpec(id="fuzzed", when=" ".join(words))
        hazards.find(
            PolicySpec(policy_version=1, ladder=[rung], scope=ScopeSpec(agents={"a": "b"}))
        )
        assert isinstance(holds(facts), bool), words
    except (InvalidValueError, conditions.RuleError):
        return "refused"
    return "accepted"


def _slowly_matches(text, glob):
    if not glob:
        return not text
    if glob[0] == "*":
        return any(_slowly_matches(text[at:], glob[1:]) for at in range(len(text) + 1))
    return bool(text) and glob[0] in ("?", text[0]) and _slowly_matches(text[1:], glob[1:])


def _example_of(pick, name):
    """A path that the name matches."""
    parts = [
        each
        for part in name.rstrip("/").split("/")
        for each in (["a"] * pick.randrange(3) if part == "**" else [part])
    ]
    filled = re.sub(r"\*", lambda _: pick.choice(["a", "ab"]), "/".join(parts) or "a")
    return filled.replace("?", "b")


def glob(pick):
    """Matching agrees with its definition, and two claims on one file always collide."""
    text, pattern = ("".join(pick.choices("ab**?[]!-\\\n^", k=pick.randrange(6))) for _ in range(2))
    assert names.matches(text, pattern) == _slowly_matches(text, pattern), (text, pattern)
    parts = ["a", "a", "ab", "*", "**", "a*", "?", "*b", "[a]", ".", "..", "", "a\\b"]
    spelt = ("/".join(pick.choices(parts, k=pick.randint(1, 4))) for _ in range(2))
    try:
        first, second = map(names.normalise_path, spelt)
    except InvalidValueError:
        return "refused"
    assert names.normalise_path(first) == first
    file = _example_of(pick, first)
    assert paths.collide(first, file), (first, file)
    assert paths.collide(first, second) == paths.collide(second, first), (first, second)
    if paths.covers(second, file) or paths.covers(second, first):
        assert paths.collide(first, second) and paths.collide(second, file), (first, second, file)
    return "accepted"


def requests(pick):
    """A crowd whose every other request is spoilt. An error logs nothing, and nothing raises."""
    text = json.dumps(policies.policy(1, pick.randrange(policies.VARIANTS)))
    outcomes = Counter()
    with Simulation(loader.restore(text, text)) as engine:

        def send(request):
            spoilt = _spoil_value(pick, request, OPS[request["op"]].__struct_encode_fields__)
            line = json.dumps(spoilt)
            if pick.random() < 0.1:
                line = _spoil_text(pick, line)
            for decision in _answers(engine, line.encode(errors="surrogatepass")):
                outcomes["refused" if decision.status == "error" else "accepted"] += 1
            crowd.hear(request, reply := engine.submit(request).to_dict())
            return reply

        crowd = Crowd(pick, send, Bank())
        for _ in range(60):
            crowd.move()
        engine.set_clock(engine.now + 10**15)
        assert engine.submit({"op": "inbox", "person": "dana"}).status == "ok"
    return outcomes


def _answers(engine, line):
    def last():
        with engine.store.reading() as reader:
            return log.last(reader)

    before = last()
    try:
        found = list(decisions(BytesIO(line), engine.submit))
    except Exception as error:
        raise AssertionError(line[:500]) from error
    for decision in found:
        assert decision.rule != "store_error" and json.loads(decision.to_json())["next"], line[:500]
    if all(decision.status == "error" for decision in found):
        assert last() == before or '"request"' not in last().body, line[:500]
    return found


# How many seeds each gets in CI.
FUZZERS = {policy: 80, condition: 1500, glob: 3000, requests: 12}


def fuzz(fuzzer, seeds):
    counts = Counter()
    for seed in seeds:
        try:
            outcome = fuzzer(Random(seed))
        except Exception as error:
            raise AssertionError(f"The {fuzzer.__name__} fuzzer fails on seed {seed}.") from error
        counts.update([outcome] if isinstance(outcome, str) else outcome)
    return counts
