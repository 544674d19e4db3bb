"""Scopes, teammates' clones, hook managers and `hooks status`."""

import json
import os
import subprocess

from rightofway.integrations.hooks import precommit
from rightofway.integrations.hooks.status import codex_hashes
from support.coding import Claude, git

RELEASED = 'PATH="$(git config rightofway.bin || echo /bin):$PATH" rightofway-hook'


def status(hooks, name):
    return next(x for x in json.loads(hooks("status", "--json"))["programs"] if x["name"] == name)


def fire(settings, folder, payload):
    """Runs an installed command where rightofway is not on the PATH."""
    (handler,) = json.loads(settings.read_text())["hooks"][payload["hook_event_name"]][-1]["hooks"]
    ran = subprocess.run(
        handler["command"],
        shell=True,
        cwd=folder,
        env={**os.environ, "PATH": os.defpath},
        input=json.dumps(payload),
        capture_output=True,
        text=True,
    )
    return ran.returncode, ran.stdout + ran.stderr


def commit(root):
    env = {**os.environ, "PATH": os.defpath}
    return git(root, "commit", "--allow-empty", "-m", "Change", check=False, env=env)


def is_checked(root):
    """A check that cannot start refuses the commit, which shows that git ran it."""
    folder = git(root, "config", "rightofway.bin").stdout.strip()
    git(root, "config", "rightofway.bin", "/moved")
    refused = "rightofway hooks install" in commit(root).stderr
    git(root, "config", "rightofway.bin", folder)
    return refused


def run_husky(root):
    """Leaves what husky's installer does."""
    (root / ".husky/_").mkdir(parents=True, exist_ok=True)
    (root / ".husky/_/.gitignore").write_text("*")
    (root / ".husky/_/pre-commit").write_text("#!/usr/bin/env sh\nsh -e .husky/pre-commit\n")
    (root / ".husky/_/pre-commit").chmod(0o755)
    (root / ".husky/pre-commit").touch()
    git(root, "config", "core.hooksPath", ".husky/_")


def test_a_teammates_clone_is_left_alone(repo, hooks):
    run_husky(repo)
    hooks("install")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Hooks")
    git(repo, "clone", ".", clone := repo.parent / "clone")
    run_husky(clone)
    teammate = Claude(clone, "one")
    for payload in (teammate.running("ls"), teammate.editing("src/a.py"), teammate.payload("Stop")):
        assert fire(clone / ".claude/settings.json", clone, payload) == (0, "")
    assert (commit(clone).returncode, commit(clone).stderr) == (0, "")
    assert is_checked(repo)


def test_local_scope_leaves_nothing_to_commit(repo, hooks):
    run_husky(repo)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Husky")
    excluded = (repo / ".git/info/exclude").read_text()
    hooks("install", "claude-code", "codex", "--scope", "local")
    assert not git(repo, "status", "--porcelain").stdout and is_checked(repo)
    assert [status(hooks, name)["scopes"] for name in ("claude-code", "codex")] == [["local"]] * 2
    hooks("uninstall")
    assert not (repo / ".claude").exists() and not (repo / ".codex").exists()
    assert (repo / ".git/info/exclude").read_text() == excluded
    hooks("install", "codex")
    git(repo, "add", ".")
    assert "--scope user" in hooks("install", "codex", "--scope", "local", status=2)


def test_user_scope_reaches_each_repository_and_never_blocks_another(repo, hooks, monkeypatch):
    monkeypatch.chdir(home := repo.parent / "home")
    before = (home / ".gitconfig").read_text()
    hooks("install", "claude-code", "--scope", "user")
    settings = home / ".claude/settings.json"
    assert fire(settings, repo, Claude(repo, "one").editing("src/a.py")) == (0, "")
    assert "deny" in fire(settings, repo, Claude(repo, "two").editing("src/a.py"))[1]
    git(home, "config", "--global", "rightofway.bin", "/moved")
    assert fire(settings, home, Claude(home, "one").running("ls")) == (0, "")
    hooks("uninstall", "--scope", "user")
    assert not settings.exists() and (home / ".gitconfig").read_text() == before


def test_the_check_is_put_back_after_a_manager_replaces_gits_hook(repo, hooks):
    hooks("install")
    run_husky(repo)
    assert not is_checked(repo) and "Commits are not checked" in hooks("status")
    precommit.repair(str(repo))
    assert is_checked(repo) and status(hooks, "git")["installed"]
    hooks("install")
    run_husky(repo)
    assert is_checked(repo)


def test_lefthooks_local_settings_keep_what_they_had(repo, hooks):
    (repo / "lefthook.yml").write_text("pre-push: {}\n")
    mine = "# Mine\npre-commit:\n  commands:\n    lint:\n      run: 'make lint'\n"
    (local := repo / "lefthook-local.yml").write_text(mine)
    hooks("install")
    assert local.read_text().startswith(mine) and "rightofway-hook pre-commit" in local.read_text()
    hooks("uninstall")
    assert local.read_text() == mine


def test_a_released_installation_is_named_and_upgraded_in_place(repo, hooks):
    handler = {"type": "command", "command": f"{RELEASED} claude-code"}
    (settings := repo / ".claude/settings.json").parent.mkdir()
    settings.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [handler]}]}}))
    (hook := repo / ".git/hooks/pre-commit").write_text(
        f"#!/bin/sh\n{RELEASED} pre-commit || exit 1\nmake lint\n"
    )
    hook.chmod(0o755)
    assert "out of date" in hooks("status") and "hooks install claude-code" in hooks("status")
    hooks("install")
    assert "out of date" not in hooks("status")
    assert len(json.loads(settings.read_text())["hooks"]["Stop"]) == 1
    assert hook.read_text() == f"#!/bin/sh\n{precommit.check_line()}make lint\n"


def test_status_reads_each_programs_trust_and_notes_a_call(repo, hooks, one):
    home, names = repo.parent / "home", ("claude-code", "codex", "gemini", "copilot")
    assert "No program has the hooks" in hooks("status")
    hooks("install", *names, "cursor")
    assert [status(hooks, name)["trusted"] for name in names] == [False] * 4
    trusted = [f"[projects.{json.dumps(str(repo))}]\ntrust_level = 'trusted'\n"]
    for key, digest in codex_hashes(repo / ".codex/hooks.json").items():
        trusted.append(f"[hooks.state.{json.dumps(key)}]\ntrusted_hash = '{digest}'\n")
    records = {
        ".claude.json": json.dumps({"projects": {str(repo): {"hasTrustDialogAccepted": True}}}),
        ".codex/config.toml": "".join(trusted),
        ".gemini/trustedFolders.json": json.dumps({str(repo / "src"): "TRUST_PARENT"}),
        ".copilot/config.json": "// Managed\n" + json.dumps({"trustedFolders": [str(repo)]}),
    }
    for name, text in records.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    assert [status(hooks, name)["trusted"] for name in names] == [True] * 4
    (home / ".codex/config.toml").write_text("".join(trusted[:-1]))
    assert "/hooks" in status(hooks, "codex")["steps"][0]
    (home / ".claude.json").write_text("[broken")
    assert [status(hooks, name)["trusted"] for name in ("claude-code", "cursor")] == [None] * 2
    assert status(hooks, "claude-code")["last_fired"] is None
    one.edit("src/a.py")
    assert status(hooks, "claude-code")["last_fired"] and not status(hooks, "codex")["last_fired"]
