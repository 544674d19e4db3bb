"""A simulation's clock, and the fixture that ships with the package."""

import asyncio
import os
import subprocess
import sys
from datetime import timedelta

import pytest

import rightofway
from support.serving import POLICY, payment


@pytest.fixture
def row(write_policy):
    with rightofway.simulate(write_policy(POLICY, with_store=False)) as simulation:
        yield simulation


def test_advancing_applies_deadlines_and_only_goes_forward(row):
    row.agent("billing").submit(payment("1"))
    row.advance("16m")
    assert [entry["outcome"] for entry in row.log(id="billing:1")] == ["granted", "expired"]
    with pytest.raises(rightofway.InvalidValueError):
        row.advance(-1)


def test_waiting_moves_the_clock_only_as_far_as_it_must(row):
    start, treasury = row.now, row.agent("treasury")
    row.agent("billing").claim("invoice:1", ttl="5h")
    assert treasury.claim("invoice:1", wait="1h").status != "granted"
    assert row.now - start == timedelta(hours=1)
    assert asyncio.run(treasury.aio.claim("invoice:1", wait="300d")).status == "granted"
    assert row.now - start == timedelta(hours=5)


ANOTHER_PROJECT = """
import sys

def test_the_plugin_alone_loads_no_library():
    assert "rightofway.api" not in sys.modules and "msgspec" not in sys.modules

def test_the_fixture(rightofway_simulation):
    billing = rightofway_simulation.agent("billing")
    assert billing.act("void", "invoice:1", key="k").status == "granted"
"""


def test_another_project_gets_the_fixture_and_pays_nothing_for_it(write_policy, tmp_path):
    write_policy(POLICY, with_store=False)
    (tmp_path / "test_it.py").write_text(ANOTHER_PROJECT)
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "rightofway.pytest_plugin"],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "2 passed" in ran.stdout, ran.stdout
