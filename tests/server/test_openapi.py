"""Schemathesis sends what the description allows and forbids, and checks each reply against it."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.serving import POLICY, one_backend, serve_process

# A schema cannot say, for one, that an amount is no finer than its account's currency.
LAX = "positive_data_acceptance"
PARTS = {
    "single": ("--exclude-path", "/v1/batch", "--exclude-checks", LAX),
    # A batch answers 200, with an error in the place of each malformed request.
    "batch": ("--include-path", "/v1/batch", "--exclude-checks", f"{LAX},negative_data_rejection"),
}


@one_backend
@pytest.mark.parametrize("part", PARTS)
def test_the_server_keeps_to_its_description(part, open_row, write_policy, store, tmp_path):
    token = open_row(POLICY).tokens.create(person="dana", channels=["*"])
    with serve_process(write_policy(POLICY), store) as (_, url):
        arguments = [
            *("run", f"{url}/openapi.json", "--header", f"Authorization: Bearer {token}"),
            *("--phases", "examples,fuzzing", "--max-examples", "25", "--seed", "1"),
            *("--checks", "all", *PARTS[part]),
            *("--suppress-health-check", "all", "--generation-database", "none"),
        ]
        program = Path(sys.executable).with_name("schemathesis")
        ran = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
