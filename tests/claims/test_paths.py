"""Collisions, checked against trying every path."""

import random
import re
from itertools import combinations_with_replacement, product

import pytest

from rightofway.values import paths


def words(alphabet, longest):
    return ["".join(w) for n in range(1, longest + 1) for w in product(alphabet, repeat=n)]


def regex(name, *, is_file=False):
    def part(text):
        wild = re.escape(text).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
        return "(?:[^/]+/)*" if text == "**" else wild + "/"

    return re.compile("".join(map(part, name.rstrip("/").split("/"))) + ("" if is_file else ".*"))


def matched(name, universe, **how):
    pattern = regex(name, **how)
    return sum(1 << at for at, path in enumerate(universe) if pattern.fullmatch(path))


def test_every_pair_of_short_names_agrees_with_brute_force():
    universe = [word + "/" for word in words("ab", 8)]
    covered = {name: matched(name, universe) for name in words("ab*?", 4) if name != "**"}
    for first, second in combinations_with_replacement(covered, 2):
        wanted = bool(covered[first] & covered[second])
        assert paths.collide(first, second) == wanted, (first, second)


def test_names_of_several_parts_agree_with_brute_force():
    parts = ["a", "b", "a.x", "b.x", "a.y"]
    universe = ["/".join(p) + "/" for n in range(1, 7) for p in product(parts, repeat=n)]
    pieces = ["a", "b", "a.x", "*", "?", "a*", "*.x", "*.y", "**", "**"]
    draw = random.Random(3)
    names = {"/".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(90)}
    names |= {f"{name}/" for name in sorted(names)[::6]}
    as_folder = {name: matched(name, universe) for name in names}
    as_file = {name: matched(name, universe, is_file=True) for name in names}

    def covered(name, other):
        is_file = name.endswith((".x", ".y")) and "**" in other and not other.startswith(name + "/")
        return (as_file if is_file else as_folder)[name]

    for first, second in product(sorted(names), repeat=2):
        one, other = covered(first, second), covered(second, first)
        assert paths.collide(first, second) == bool(one & other), (first, second)
        if paths.covers(first, second) and "." not in first + second:
            assert other & ~one == 0, (first, second)


@pytest.mark.parametrize(
    ("first", "second", "collides"),
    [
        ("**/*.md", "src/a.py", False),
        ("**/*.md", "src/a.py/", True),
        ("**/*.md", "**/*.py", False),
        ("**/*.md", ".github", True),
        ("**/*.md", "Makefile", True),
        ("v1.2/**/*.md", "v1.2", True),
        ("v1.2/notes.md", "v1.2", True),
        ("app/[id]/*", "app/i/page.tsx", False),
        ("app/[i?]/*", "app/[id]/page.tsx", True),
    ],
)
def test_files_folders_and_brackets(first, second, collides):
    assert paths.collide(first, second) == paths.collide(second, first) == collides


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("*a" * 500 + "b", "a" * 1000),
        ("*" + "a" * 500 + "b*", "?" + "a" * 1000),
        ("**/a/" * 31 + "b.x", "a/" * 500 + "a.x"),
        ("*a" * 500 + "b", "a*" * 500 + "c"),
    ],
    ids=range(4),
)
def test_patterns_that_would_make_backtracking_run_for_ever(first, second):
    assert not paths.collide(first, second)
