import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rightofway.values import textmerge
from rightofway.values.textmerge import merge_text


def git_merge(folder, base, ours, theirs):
    for name, text in {"base": base, "ours": ours, "theirs": theirs}.items():
        (folder / name).write_bytes(text.encode())
    command = ["git", "merge-file", "-p", "ours", "base", "theirs"]
    merged = subprocess.run(command, cwd=folder, capture_output=True)
    assert not merged.stderr
    return None if merged.returncode else merged.stdout.decode()


def edited(lines, chance, edits):
    lines = list(lines)
    for _ in range(edits):
        at = chance.randrange(len(lines) + 1)
        new = [f"new {chance.random()}\n" for _ in range(chance.randrange(3))]
        lines[at : at + chance.randrange(3)] = new
    return lines


@pytest.mark.parametrize(("length", "rounds"), [(12, 200), (8000, 6)])
def test_it_merges_as_git_does(tmp_path, length, rounds):
    chance, clean = random.Random(length), 0
    base = [f"line {number}\n" for number in range(length)]
    for _ in range(rounds):
        shared = edited(base, chance, chance.randrange(2))
        sides = [edited(shared, chance, chance.randint(1, 2 + length // 500)) for _ in "ab"]
        texts = ["".join(lines) for lines in (base, *sides)]
        merged = merge_text(*texts)
        assert merged == git_merge(tmp_path, *texts), texts
        clean += merged is not None
    assert clean > rounds // 5


@pytest.mark.parametrize(
    "texts",
    [
        ("100", "900", "105"),
        ("a\nb\nc", "A\nb\nc", "a\nb\nc\n"),
        ("a\nb\nc", "a\nb\nc\nd", "a\nb\nc\ne"),
        ("a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n"),
        ("a\fb\u2028c\fd\n", "A\fb\u2028c\fd\n", "a\fb\u2028c\fD\n"),
        ("", "a\n", "b\n"),
        ("a\nb\nx\nx\nx\nc\nd\n", "A\nb\nx\nx\nc\nd\n", "a\nb\nx\nx\nc\nD\n"),
    ],
)
def test_edges_merge_as_in_git(tmp_path, texts):
    assert merge_text(*texts) == git_merge(tmp_path, *texts)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n"]), max_size=12)


@given(LINES, LINES, LINES)
def test_repeated_lines_merge_the_same_from_either_side(base, ours, theirs):
    patched = list(base)
    for hunk in reversed(textmerge._diff(base, ours)):
        patched[hunk.start : hunk.end] = ours[hunk.new_start : hunk.new_end]
    assert patched == ours
    base, ours, theirs = map("".join, (base, ours, theirs))
    assert merge_text(base, ours, theirs) == merge_text(base, theirs, ours)


def test_a_huge_repetitive_text_still_merges_changes_that_are_apart():
    chance = random.Random(1)
    old, new = ("".join(chance.choices(["a\n", "b\n"], k=100_000)) for _ in "ab")
    merged = merge_text(f"{old}-\n-\nend\n", f"{new}-\n-\nend\n", f"{old}-\n-\nEND\n")
    assert merged == f"{new}-\n-\nEND\n"
