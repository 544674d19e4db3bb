"""Whole sessions of the real programs, and the real husky and lefthook.

Pytest collects this file only when it is named. Install the programs outside the repository:

    npm install --prefix ~/agents --ignore-scripts @anthropic-ai/claude-code @openai/codex \\
        @google/gemini-cli @github/copilot husky lefthook
    AGENT_MODULES=~/agents/node_modules pytest tests/sessions/by_hand.py -s
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sessions import agents
from sessions.agents import ClaudeCode, Codex, Copilot, Gemini, Machine
from sessions.model import Model

BIN = Path(sys.executable).parent
CORE = "src/shop/core.py"
TEXT = "".join(f"STEP_{n} = {n}\n" for n in range(30))


class Project:
    """A repository with the hooks installed, and a person's shell in it."""

    def __init__(self, folder, sandbox="danger-full-access", install="claude-code codex gemini"):
        self.root, self.model = folder / "shop", Model()
        modules = os.path.expanduser(os.environ["AGENT_MODULES"])
        self.machine = Machine(modules, folder / "home", self.model, self.root, sandbox)
        (self.root / CORE).parent.mkdir(parents=True)
        (self.root / CORE).write_text(TEXT)
        self.sh(
            "git init -q -b main && rightofway init --template coding && "
            f"rightofway hooks install {install} && git add -A && git commit -qm Begin"
        )
        for home in (self.root, self.machine.home):
            self.machine.trust_codex(home / ".codex/hooks.json")

    def sh(self, command, check=True):
        path = f"{BIN}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        ran = subprocess.run(
            ["sh", "-c", f"exec 2>&1; {command}"],
            cwd=self.root,
            env=self.machine.environment | {"PATH": path},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert not (check and ran.returncode), ran.stdout
        return ran.stdout

    def start(self, program, name, folder=None):
        return program(self.machine, name, folder or self.root).start()

    def worktree(self):
        self.sh("git worktree add -q ../second")
        return self.root.parent / "second"

    def claims(self):
        return {x["resource"]: x for x in json.loads(self.sh("rightofway claims --json"))["claims"]}

    def status(self, name):
        programs = json.loads(self.sh("rightofway hooks status --json"))["programs"]
        return next(each for each in programs if each["name"] == name)

    def has_work(self):
        return "'WORK'" in (self.root / CORE).read_text()


@pytest.fixture
def make(tmp_path):
    made = []
    yield lambda **options: made.append(Project(tmp_path.resolve(), **options)) or made[-1]
    for project in made:
        project.machine.close()
        project.model.shutdown()


def told(text):
    print(f"\n>>> {text[:900]}")
    return text


@pytest.mark.parametrize(
    ("author", "rival"),
    [(ClaudeCode, Codex), (Codex, ClaudeCode), (Gemini, Copilot), (Copilot, Gemini)],
)
def test_work_is_defended_and_what_a_script_loses_comes_back(make, author, rival):
    project = make()
    a = project.start(author, "a")
    a.edit(CORE, "STEP_3 = 3", "STEP_3 = 'WORK'")
    b = project.start(rival, "b")
    assert "core.py" in b.briefing
    assert f"{author.program}-1" in told(b.edit(CORE, "STEP_9 = 9", "STEP_9 = 'RIVAL'"))
    for command in ("git stash", "git reset --hard", "git add -A && git commit -m Mine"):
        told(b.run(command))
        assert project.has_work() and "WORK" not in project.sh("git log -p")
    b.run("git reset -q")
    assert "work restore" in told(b.run(f"python3 -c \"open('{CORE}', 'w').close()\""))
    assert "work restore" in told(a.run("ls"))
    told(a.run(f"rightofway work restore {CORE}"))
    assert project.has_work()
    told(a.run(f"git commit -qm Work {CORE}"))
    assert "WORK" in project.sh("git log -p")
    b.read(CORE)
    b.edit(CORE, "STEP_9 = 9", "STEP_9 = 'RIVAL'")
    assert "RIVAL" in (project.root / CORE).read_text()
    a.end()
    b.end()
    assert not project.claims()
    assert all(project.status(each.program)["last_fired"] for each in (author, rival))
    told(project.sh("rightofway hooks status"))


@pytest.mark.parametrize("program", [ClaudeCode, Codex])
def test_a_stale_write_is_refused_until_the_file_is_read_again(make, program):
    project = make()
    a = project.start(program, "a")
    a.read(CORE)
    project.sh(f"echo \"NEW = 'WORK'\" >> {CORE}")
    for write in (lambda: a.write(CORE, "X = 1\n"), lambda: a.run(f"echo X = 1 | cat > {CORE}")):
        told(write())
        assert project.has_work()
    a.read(CORE)
    a.write(CORE, "X = 1\n")
    assert not project.has_work()
    a.end()


@pytest.mark.parametrize("program", [ClaudeCode, Codex])
def test_the_manuals_lines_work_in_a_sandboxed_worktree_and_a_subagent(make, program):
    project = make(sandbox="workspace-write")
    a = project.start(program, "a", second := project.worktree())
    a.edit(CORE, "STEP_3 = 3", "STEP_3 = 'WORK'")
    told(a.run("rightofway claim task:1"))
    helper = a.delegate("helper")
    told(helper.run("rightofway claim task:1234"))
    held = project.claims()
    assert held["task:1234"]["agent"] == program.program
    assert held["task:1234"]["instance"].startswith(held["task:1"]["instance"] + "/")
    told(helper.run("rightofway release task:1234"))
    assert "task:1234" not in project.claims()
    a.take_back(helper)
    line = "rightofway with port:3000 task:1 file:src --wait 2s -- touch"
    told(a.run(f"{line} ran ../escaped"))
    assert (second / "ran").exists()
    assert (second / "../escaped").exists() == (program is ClaudeCode)
    assert set(project.claims()) == {"task:1", f"file:{CORE}"}
    project.sh("rightofway claim port:3000")
    told(a.run(f"{line} refused"))
    assert not (second / "refused").exists()
    a.run(f"python3 -c \"open('{CORE}', 'w').close()\"")
    told(a.run(f"rightofway work restore {CORE}"))
    assert "WORK" in (second / CORE).read_text()
    a.end()


def test_a_script_in_the_main_worktrees_sandbox_claims_as_the_agent(make):
    project = make(sandbox="workspace-write")
    (project.root / "script.sh").write_text(f"{BIN}/rightofway claim task:1\n")
    a = project.start(Codex, "a")
    told(a.run("sh script.sh"))
    assert project.claims()["task:1"]["agent"] == "codex"
    a.end()


@pytest.mark.parametrize("program", [ClaudeCode, Codex])
def test_only_lines_that_another_worktree_has_changed_bring_a_warning(make, program):
    project = make()
    second = project.worktree()
    project.sh(f"sed -i 's/= 3$/= 4/' {CORE} && git commit -qam Four")
    a = project.start(program, "a", second)
    assert "merge" not in a.edit(CORE, "STEP_20 = 20", "STEP_20 = 0")
    assert "core.py:4 " in told(a.edit(CORE, "STEP_3 = 3", "STEP_3 = 0"))
    a.end()
    assert "core.py:4" in told(project.sh("rightofway work conflicts", check=False))


@pytest.mark.parametrize("program", [ClaudeCode, Codex, Gemini, Copilot])
def test_a_clone_fails_closed_only_where_it_was_installed(make, program, monkeypatch):
    project = make()
    monkeypatch.setattr(agents, "PATH", project.machine.environment["PATH"])
    project.sh("git config --unset rightofway.bin")
    a = project.start(program, "a")
    assert "rightofway" not in a.run("touch ran") and (project.root / "ran").exists()
    project.sh("git config rightofway.bin /moved")
    # Copilot does not pass on what a failed hook says.
    assert "hooks install" in told(a.run("rm ran")) or program is Copilot
    assert (project.root / "ran").exists()
    a.end()


@pytest.mark.parametrize("scope", ["local", "user"])
@pytest.mark.parametrize("program", [ClaudeCode, Codex, Gemini])
def test_each_scope_is_read(make, program, scope):
    project = make(install=f"{program.program} --scope {scope}")
    assert "hooks" not in project.sh("git grep -l rightofway-hook", check=False)
    project.sh(f"rightofway claim file:{CORE}")
    a = project.start(program, "a")
    told(a.edit(CORE, "STEP_3 = 3", "STEP_3 = 'WORK'"))
    assert not project.has_work()
    a.end()
    assert project.status(program.program)["trusted"] is (program is not ClaudeCode)


@pytest.mark.parametrize("program", [ClaudeCode, Codex])
def test_hooks_in_two_scopes_do_no_harm(make, program):
    install = f"{program.program} && rightofway hooks install {program.program} --scope user"
    project = make(sandbox="workspace-write", install=install)
    a = project.start(program, "a")
    a.edit(CORE, "STEP_3 = 3", "STEP_3 = 'WORK'")
    a.run(f"rightofway with port:1 -- python3 -c \"open('{CORE}', 'w').close()\"")
    assert not project.has_work()
    told(a.run(f"rightofway work restore {CORE}"))
    assert project.has_work()
    a.end()


@pytest.mark.parametrize("name", [f"@{CORE}", "core.py", "@shop/core.py"])
def test_gemini_and_the_hook_mean_the_same_file(make, name):
    project = make()
    project.sh(f"rightofway claim file:{CORE}")
    a = project.start(Gemini, "a")
    a.edit(name, "STEP_3 = 3", "STEP_3 = 'WORK'")
    assert not project.has_work()
    project.sh(f"rightofway release file:{CORE}")
    a.edit(name, "STEP_3 = 3", "STEP_3 = 'WORK'")
    assert project.has_work()
    a.end()


@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize("manager", ["husky", "lefthook"])
def test_the_commit_check_survives_a_hook_manager(make, manager, comes_first):
    project = make()
    if manager == "husky":
        install = f"node {project.machine.find('husky/bin.js')}"
        configure = "mkdir .husky && echo 'echo THEIRS' > .husky/pre-commit"
    else:
        install = f"{project.machine.find('lefthook-*/bin/lefthook')} install"
        configure = "echo 'pre-commit: {commands: {a: {run: echo THEIRS}}}' > lefthook.yml"
    project.sh(f"{configure} && {install}")
    if comes_first:
        project.sh(f"rightofway hooks install && {install}")
    else:
        assert not project.status("git")["installed"]
        project.start(ClaudeCode, "a").end()
    assert project.status("git")["installed"]
    project.sh(f"rightofway claim file:{CORE} --person lee && echo >> {CORE}")
    assert "lee" in told(project.sh(f"git commit -m Change {CORE}", check=False))
    assert "Change" not in project.sh("git log")
    assert "THEIRS" in project.sh(f"RIGHTOFWAY_PERSON=lee git commit -m Change {CORE}")
    project.sh("rightofway hooks uninstall")
    assert "THEIRS" in project.sh(f"echo >> {CORE} && git commit -m Again {CORE}")
