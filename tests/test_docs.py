"""The docs and the examples run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.run_page import blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = [page for page in PAGES if any(info in (["python"], ["sh"]) for info, _ in blocks(page))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


def run_python(*args, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONPATH": str(ROOT / "tests")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def name(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_page_runs(page, tmp_path):
    script = "import support.run_page as p; p.run(p.Path(p.sys.argv[1]))"
    ran = run_python("-c", script, page, folder=tmp_path)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_example_runs(example, tmp_path):
    ran = run_python(example, folder=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout
