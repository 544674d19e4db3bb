"""Tries each limit in docs/limits.md at its value, one past it and far past it.

Each try has a process of its own, with a cap on its memory and its CPU time.
"""

import json
import os
import resource
import tempfile
import traceback
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from rightofway.cli.json_lines import decisions
from rightofway.engine.simulation import Simulation
from rightofway.policy import loader
from rightofway.values.errors import FileError
from rightofway.workbench.cases import load_cases

MEMORY_BYTES = 1024**3
CPU_SECONDS = 60

_POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge: {records: {note: {"*": ladder}}, memory: {slots: {"*": one}}}
money: {accounts: {main: {currency: JPY, writer: "*", approval_above: never, opening_balance: 0}}}
"""
_ACT = {"op": "act", "agent": "a", "key": "k", "action": "do", "resource": "r:1"}
_CLAIM = {"op": "claim", "agent": "a", "instance": "1"}
_UPDATE = {"op": "update", "agent": "a", "resource": "note:1", "base": 0}
_REMEMBER = {"op": "remember", "agent": "a", "subject": "s", "slot": "s", "value": 1}
_DEPOSIT = {"op": "deposit", "person": "p", "key": "k", "account": "main"}


class Limit(NamedTuple):
    name: str
    most: int
    far: int
    # Takes a size, and returns the refusal, or None if that size works.
    attempt: Callable[[int], str | None]
    # Too slow for CI at its full size.
    is_slow: bool = False


def _send(*requests):
    """The first error, or else the last request's refusal. Bytes are sent as a line of JSON."""
    with Simulation(loader.parse(_POLICY, "p.yaml")) as engine:
        for each in requests:
            is_line = isinstance(each, bytes)
            reply = (
                next(decisions(BytesIO(each), engine.submit)) if is_line else engine.submit(each)
            )
            if reply.status == "error":
                break
        assert engine.submit({"op": "inbox", "person": "p"}).status == "ok"
    return reply.message if reply.refused else None


def _act(**fields):
    return _send({**_ACT, **fields})


def _line(params):
    return json.dumps({**_ACT, "params": {"p": "?"}}).replace('"?"', params).encode()


def _load(text, read=loader.load):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.yaml").write_text(_POLICY)
        Path(folder, "file.yaml").write_text(text)
        try:
            read(Path(folder, "file.yaml"))
        except FileError as error:
            return str(error)
    return None


def _rule(condition):
    return _load(f"{_POLICY}scope: {{rules: [{{id: r, then: deny, when: '{condition}'}}]}}")


def _values(count):
    """A policy of this many values: a list of areas, and aliases of it."""
    lists, rest = divmod(count - 24, 100)
    first = f"first: &a [{'t,' * 99}], last: [{'t,' * rest}]"
    aliases = "".join(f", r{number}: *a" for number in range(lists - 1))
    return _load(f"{_POLICY}scope: {{areas: {{{first}{aliases}}}}}")


def _orders(count):
    steps = f"[{{any_order: [{'{op: claims, agent: a},' * count}]}}]"
    return _load(f"policy: policy.yaml\ncases: [{{name: n, steps: {steps}}}]", load_cases)


def _patterns(count, parts):
    """Two holders' patterns, which differ only where comparing them ends."""
    claims = [
        [f"file:{'*a*a*a*a/' * (parts - 1)}{who}{number}*{who}" for number in range(count)]
        for who in "xy"
    ]
    return _send(*({**_CLAIM, "instance": each[0][-1], "resources": each} for each in claims))


def _waiters(count):
    claim = {**_CLAIM, "resources": ["task:1"], "queue": True}
    return _send(*({**claim, "instance": f"i{number}"} for number in range(count + 1)))


def _record(mebibytes):
    value = "x" * (2**19 - 100)
    return _send(*({**_UPDATE, "set": {f"f{n}": value}} for n in range(2 * mebibytes)))


def _deposits(count):
    return _send(*({**_DEPOSIT, "key": f"k{n}", "amount": 10**18 - 1} for n in range(count)))


def _numbered(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def _wide_names(size):
    return _act(resource="r:" + "\U0001f600" * (size // 4 - 1) + "x" * (size % 4))


def _wide_claim(size):
    return _send({**_CLAIM, "resources": ["r:" + "é" * 600], "worktree": "w" * (size - 2406)})


def _text_line(size):
    return _send(_line('"' + "x" * (size - len(_line('""'))) + '"'))


def _number_line(size):
    """Sent twice, since comparing a retry spells each number out."""
    numbers = "[" + "1e400," * (size // 6 - 30) + "1]"
    line = _line(numbers.ljust(size - len(_line(""))))
    return _send(line, line)


def _topic(parts):
    position = {"topic": "t/" * parts, "choice": "c", "concern": "c"}
    return _send({"op": "propose", "agent": "a", "key": "k", **position})


def _tied_acts(count):
    return _send(*({**_ACT, "key": key, "action": key} for key in _numbered("k", count)))


def _tied_updates(count):
    agents = _numbered("a", count + 1)
    return _send(*({**_UPDATE, "agent": name, "set": {"f": name}} for name in agents))


def _claim_files(count):
    return _send({**_CLAIM, "resources": _numbered("file:", count)})


def _instruct(count):
    return _send({"op": "instruct", "person": "p", "key": "k", "to": _numbered("*", count)})


def _spells(count):
    return _send({"op": "calibrate", "person": "p", "queue": "approvals", "spells": [60] * count})


def _fields(count):
    return _send({**_UPDATE, "set": dict.fromkeys(_numbered("f", count), 1)})


def _decimals(count):
    return _load(_POLICY.replace("JPY", f"JPY, decimals: {count}"))


def _long_condition(size):
    return _rule(f"action.amount in [{'1.5,' * (size // 4 - 6)}".ljust(size - 1) + "]")


LIMITS = [
    Limit("a name", 128, 10**7, lambda n: _act(agent="a" * n)),
    Limit("a key", 255, 10**7, lambda n: _act(key="k" * n)),
    Limit("a resource's name", 1024, 10**7, lambda n: _act(resource="r:" + "x" * n)),
    Limit("a reason", 4000, 10**7, lambda n: _act(reason="x" * n)),
    Limit("names together", 2000, 4000, _wide_names),
    Limit("a claim's names together", 2600, 3400, _wide_claim),
    Limit("a request", 2**20, 10**8, _text_line),
    Limit("a request of numbers", 2**20, 10**8, _number_line, is_slow=True),
    Limit("a request from Python", 10, 1000, lambda n: _act(params={"p": [10**99] * n * 1000})),
    Limit(
        "a request's nesting", 32, 400_000, lambda n: _send(_line("[" * (n - 1) + "]" * (n - 1)))
    ),
    Limit("a number's digits", 100, 10**6, lambda n: _send(_line("9" * n))),
    Limit("a number's exponent", 400, 10**30, lambda n: _send(_line(f"1e{n}"))),
    Limit("an amount", 10**18 - 1, 10**99, lambda n: _send({**_DEPOSIT, "amount": n})),
    Limit("an account's deposits", 8, 100, _deposits),
    Limit("a duration", 36_500, 10**14, lambda n: _act(ttl=f"{n}d")),
    Limit("a year", 9000, 10**9, lambda n: _send({**_REMEMBER, "as_of": f"{n}-01-01T00:00Z"})),
    Limit("a page", 1000, 10**30, lambda n: _send({"op": "inbox", "agent": "a", "limit": n})),
    Limit("a topic's parts", 32, 500, _topic),
    Limit("open rivals", 200, 400, _tied_acts, is_slow=True),
    Limit("waiting updates", 200, 400, _tied_updates, is_slow=True),
    Limit("waiters", 200, 400, _waiters, is_slow=True),
    Limit("a claim's resources", 1000, 100_000, _claim_files),
    Limit("a claim's patterns", 64, 1000, lambda n: _patterns(n, 64), is_slow=True),
    Limit("a pattern's parts", 64, 110, lambda n: _patterns(2, n)),
    Limit("an instruction's names", 1000, 100_000, _instruct),
    Limit("imported waits", 5000, 100_000, _spells),
    Limit("a record's fields", 1000, 100_000, _fields),
    Limit("a record's size", 4, 100, _record),
    Limit("a belief", 2**16, 10**6, lambda n: _send({**_REMEMBER, "value": "x" * (n - 2)})),
    Limit("a YAML file", 2**20, 10**8, lambda n: _load(_POLICY.ljust(n, "#")), is_slow=True),
    Limit("YAML values", 100_000, 5 * 10**6, _values, is_slow=True),
    Limit("an account's decimals", 18, 10**9, _decimals),
    Limit("a condition", 20_000, 200_000, _long_condition),
    Limit("a condition's nesting", 29, 4000, lambda n: _rule("not " * n + "action.urgent")),
    Limit("requests in any order", 7, 500, _orders),
]


def _brackets():
    return "[" * 10**6


def _aliases_of_aliases():
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def _names_that_are_not_defined():
    scope = {"people": dict.fromkeys(_numbered("person", 1000), "admin"), "agents": {}}
    queues = {"conflicts": {"answered_by": _numbered("persona", 10_000)}}
    return f"{_POLICY}scope: {json.dumps(scope)}\nescalation: {json.dumps({'queues': queues})}"


def _chain_of_queues():
    queues = {f"q{number}": {"on_timeout": f"q{number + 1}"} for number in range(3000)}
    return (
        f"{_POLICY}escalation: {json.dumps({'queues': {'conflicts': {}, 'q3000': {}, **queues}})}"
    )


# Files of an allowed size that could take long to read. Each must load, or be refused, in time.
AWKWARD = [_brackets, _aliases_of_aliases, _names_that_are_not_defined, _chain_of_queues]


def _capped(work):
    """What `work` returns, as text, and the CPU seconds and the peak mebibytes that it took."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            os.write(writing, f"said {work() or ''}".encode()[:2000])
        except BaseException:
            traceback.print_exc(limit=-3)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, errors="replace") as pipe:
        said = pipe.read()
    used = os.wait4(pid, 0)[2]
    answer = said.removeprefix("said ") if said else None
    return answer, used.ru_utime + used.ru_stime, used.ru_maxrss // 1024


def try_all(words="", *, quick=False):
    """Yields each try's name, what is wrong with its outcome if anything, and its cost."""
    # So that the forked processes have nothing left to import.
    _send(_ACT, _UPDATE, _REMEMBER, {**_CLAIM, "resources": ["file:a"]})
    for limit in LIMITS:
        sizes = () if quick and limit.is_slow else (limit.most, limit.most + 1, limit.far)
        for size in sizes if words in limit.name else ():
            said, *cost = _capped(lambda limit=limit, size=size: limit.attempt(size))
            fault = None
            if said is None or bool(said) != (size > limit.most):
                fault = (
                    "it crashed or ran past a cap" if said is None else said or "it was accepted"
                )
            yield f"{limit.name}, {size:.7g}", fault, *cost
    for text in () if quick else AWKWARD:
        if words in (name := text.__name__.replace("_", " ").strip()):
            said, *cost = _capped(lambda text=text: _load(text()))
            yield name, "it crashed or ran past a cap" if said is None else None, *cost
