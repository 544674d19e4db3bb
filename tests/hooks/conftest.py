import os
import time

import pytest

from support.coding import Claude, make_repository


@pytest.fixture(autouse=True)
def _scratch_home(tmp_path, monkeypatch):
    """Nothing here may read or write the settings of whoever runs the tests."""
    for name in list(os.environ):
        if name.startswith(("GIT_", "CLAUDE", "CODEX", "XDG_")):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Dana\nemail = dana@example.com\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(home)


@pytest.fixture
def repo(tmp_path, _scratch_home):
    return make_repository(tmp_path.resolve() / "my repo")


@pytest.fixture
def one(repo):
    return Claude(repo, "one")


@pytest.fixture
def two(repo):
    return Claude(repo, "two")


@pytest.fixture
def later(monkeypatch):
    now, now_ns = time.time, time.time_ns

    def move(minutes):
        monkeypatch.setattr(time, "time", lambda: now() + minutes * 60)
        monkeypatch.setattr(time, "time_ns", lambda: now_ns() + minutes * 60 * 10**9)

    return move


@pytest.fixture
def hooks(cli, repo, monkeypatch):
    monkeypatch.chdir(repo)

    def run(*args, status=0):
        result = cli("hooks", *args)
        assert result.exit_code == status, result.output
        return result.output

    return run
