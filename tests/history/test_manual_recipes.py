"""The manual's Node program, systemd unit and container file, against real servers."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import rightofway
from rightofway.server import openapi
from support import COMMAND, ROOT, run_cli
from support.run_page import blocks
from support.serving import Served


def from_manual(page, name):
    return next(body for info, body in blocks(ROOT / "docs" / page) if f"file={name}" in info)


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"It needs {programs}.")


def run(*command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=80, **options)
    return ran.returncode, ran.stdout + ran.stderr


@needs("node")
def test_the_node_program_pays_once(tmp_path):
    run_cli("init", "--template", "payments", cwd=tmp_path)
    (tmp_path / "pay.mjs").write_text(from_manual("node.md", "pay.mjs"))
    with rightofway.open(tmp_path / "rightofway.yaml") as row, Served(row) as served:
        token = row.tokens.create(agent="invoice-agent")
        env = {**os.environ, "RIGHTOFWAY_URL": served.url, "RIGHTOFWAY_TOKEN": token}
        first, second = (run("node", "pay.mjs", cwd=tmp_path, env=env) for _ in range(2))
        assert row.agent("invoice-agent").balance("operating").spent == "400.00"
    assert first[1].startswith("Paying")
    assert second == (0, "receipt-1\n")


def test_the_description_has_nothing_that_misleads_a_generator_of_types():
    text = json.dumps(openapi.document())
    assert '"default": ' not in text
    assert not re.search(r'"type": "object"\}', text)
    act = openapi.document()["components"]["schemas"]["Act"]["properties"]
    assert act["params"]["additionalProperties"] is True
    assert "15m" in act["ttl"]["description"].partition("default")[2]


@needs("openapi-typescript", "tsc")
def test_generated_types_take_the_node_program_and_refuse_a_mistake(tmp_path):
    (tmp_path / "node_modules").symlink_to(Path(shutil.which("tsc")).resolve().parents[2])
    (tmp_path / "openapi.json").write_text(json.dumps(openapi.document()))
    assert run("openapi-typescript", "openapi.json", "-o", "rightofway.d.ts", cwd=tmp_path)[0] == 0
    program = from_manual("node.md", "pay.mjs")
    (tmp_path / "pay.mjs").write_text(program)
    (tmp_path / "wrong.mjs").write_text(program.replace('outcome: "done"', 'outcome: "paid"'))
    options = ("--noEmit", "--strict", "--checkJs", "--module", "nodenext")
    said = run("tsc", *options, "pay.mjs", "wrong.mjs", cwd=tmp_path)[1]
    assert re.findall(r"^\S+(?=\(\d)", said, re.MULTILINE) == ["wrong.mjs"], said


@needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = from_manual("deploying.md", "rightofway.service")
    path = tmp_path / "rightofway.service"
    path.write_text(unit.replace("/opt/rightofway/bin", str(Path(sys.executable).parent)))
    code, said = run("systemd-analyze", "verify", path)
    assert (code, [line for line in said.splitlines() if "rightofway" in line]) == (0, [])


@pytest.mark.parametrize("name", ["rightofway.service", "Containerfile"])
def test_a_recipe_serves_only_a_store_that_was_made_and_stops_cleanly(tmp_path, name):
    recipe = from_manual("deploying.md", name)
    paths = {key: tmp_path / path for key, path in re.findall(r"(RIGHTOFWAY_\w+)=/(\S+)", recipe)}
    for path in paths.values():
        path.parent.mkdir(parents=True)
    policy = paths["RIGHTOFWAY_POLICY"]
    shutil.copy(ROOT / "src/rightofway/templates/payments/rightofway.yaml", policy)
    if name == "Containerfile":
        args = json.loads(re.search(r"^CMD (.*)", recipe, re.MULTILINE)[1])
    else:
        args = re.search(r"^ExecStart=\S+ (.*)", recipe, re.MULTILINE)[1].split()
    args = [arg.replace("0.0.0.0", "127.0.0.1") for arg in args]
    serve = [*COMMAND, *args, "--port", "0", "--json"]
    where = {"env": {**os.environ, **{key: str(path) for key, path in paths.items()}}, "cwd": "/"}

    assert run(*serve, **where)[0] != 0
    assert run(*COMMAND, "store", "create", **where)[0] == 0
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **where) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert httpx.get(f"{url}/health", trust_env=False).status_code == 200
        finally:
            server.terminate()
    assert server.returncode in (0, -signal.SIGTERM)
    # Both recipes keep the policy's folder read-only.
    assert list(policy.parent.iterdir()) == [policy]
