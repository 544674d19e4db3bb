"""Seeded sessions of coding agents and a person, in one checkout or across worktrees.

Every version that anyone wrote must end up in the tree, in a commit, or among those that
`rightofway work restore` brings back. The check restores them, and trusts no record of the hook's.
"""

import random
from collections import Counter
from pathlib import Path

from rightofway.integrations.hooks import work
from support.coding import Claude, git, install_commit_check, is_refusal, make_repository

NAMES = ("src/a.py", "src/b.py", "docs/guide.md", "src/new.py", "notes é.txt")
# `{file}` and `{other}` are file names, and `{text}` is new.
COMMANDS = (
    "git add -A && git commit -qm {text}",
    "git add {file} && git commit -qm {text} {file}",
    "git commit -qanm {text}",
    "git commit -q --amend -m {text} {file}",
    "git reset -q --hard",
    "git reset -q HEAD~1",
    "git checkout -q -- {file}",
    "git checkout -q -- $(git diff --name-only)",
    "git switch -qc {text}",
    "git merge -q --no-edit main || git merge --abort",
    "git clean -fdq",
    "git stash -qu",
    "git stash push -q -- {file}",
    "git stash pop -q",
    "git stash drop -q",
    "git diff | git apply -R",
    "git ls-files -zo --exclude-standard | xargs -0 rm -f",
    "git archive HEAD src | tar -xf -",
    "rm -f {file}",
    "mv {file} {other}",
    "cp {file} {other}",
    "echo {text} > {file}",
    "echo {text} >> {file}",
    "cat {file}",
    "find src -type f -exec sed -i 1s/^/{text}/ {{}} +",
    "echo 'rm -r src; mkdir src' | sh",
    'for f in {file} {other}; do echo {text} > "$f"; done',
)


class Run:
    def __init__(self, seed, folder):
        self.pick, self.counts, self.steps = random.Random(seed), Counter(), []
        self.roots = [make_repository(Path(folder).resolve() / "repo")]
        install_commit_check(self.roots[0])
        # A second commit, so that `git reset HEAD~1` always leaves the policy committed.
        git(self.roots[0], "commit", "--allow-empty", "-nm", "Second")
        if seed % 2:
            git(self.roots[0], "worktree", "add", "../second")
            self.roots.append(self.roots[0].with_name("second"))
        first, last = self.roots[0], self.roots[-1]
        self.agents = [Claude(first, "a"), Claude(first, "b"), Claude(last, "c")]
        self.agents += [Claude(first, "a", "helper"), Claude(last, "d")]
        self.written = set()
        # Commands that have passed the hook and are yet to run, by their agent.
        self.begun = {}

    def step(self, number):
        pick, agent = self.pick, self.pick.choice(self.agents)
        name, other = pick.sample(NAMES, 2)
        text, path = f"v{number}", agent.path(name)
        move = pick.choice(["edit"] * 4 + ["command"] * 5 + ["write", "begin", "stop", "person"])
        self.steps.append((agent.fields["session_id"], agent.fields.get("agent_id"), move, name))
        told = None
        if agent in self.begun:
            self._finish(agent)
        elif move == "stop":
            ending = pick.choice(["Stop", "Stop", "SessionEnd"])
            agent.stop("SubagentStop" if "agent_id" in agent.fields else ending)
        elif move in ("command", "begin"):
            command = pick.choice(COMMANDS).format(file=repr(name), other=repr(other), text=text)
            self.steps.append(command)
            if not is_refusal(told := agent.run(command)):
                self.begun[agent] = command
                if move == "command":
                    self._finish(agent)
        elif path.parent.is_dir():
            if move == "person":
                self._edit_by_hand(path, text)
            elif move == "edit" and path.exists():
                told = agent.append(name, f"{text}\n")
            else:
                if pick.random() < 0.7:
                    agent.read(name)
                told = agent.write(name, f"{text}\n")
        self.counts[f"{move} refused" if is_refusal(told) else move] += 1
        assert "could not check" not in (told or ""), (told, self.steps)
        self.written.update(self._contents())

    def _edit_by_hand(self, path, text):
        # No hook can see what is typed after a command was let through, or what is typed over.
        if not self.begun and not (path.exists() and path.read_text().startswith("typed")):
            path.write_text(f"typed {text}\n")

    def _finish(self, agent):
        command = self.begun.pop(agent)
        agent.execute(command)
        assert "could not check" not in agent.ran.stderr, (agent.ran.stderr, self.steps)
        told = agent.send(agent.running(command) | {"hook_event_name": "PostToolUse"})
        self.counts["changes told"] += "work restore" in (told or "")

    def _contents(self):
        paths = [root / name for root in self.roots for name in NAMES]
        return {path.read_text() for path in paths if path.is_file()}

    def check(self):
        root, found = self.roots[0], self._contents()
        self.counts["versions in the tree"] += len(self.written & found)
        # Stashes are left out, since one can be dropped.
        objects = git(root, "rev-list", "--objects", "--branches", "--filter=object:type=blob")
        for line in objects.stdout.splitlines():
            if " " in line and not line.endswith("rightofway.yaml"):
                found.add(git(root, "cat-file", "blob", line.split()[0]).stdout)
        missing = self.written - found
        self.counts["versions in a commit or the tree"] += len(self.written & found)
        with work.opened(root) as opened:
            for path in (each / name for each in self.roots for name in NAMES):
                for version in opened.versions(str(path)):
                    if version["existed"]:
                        opened.restore(opened.find_version(str(path), version["version"]))
                        found.add(path.read_text())
        self.counts["versions restored"] += len(missing & found)
        # What was committed and then reset away by its own author is still in the reflog.
        for line in git(root, "rev-list", "--objects", "--reflog").stdout.splitlines():
            if self.written - found and line.partition(" ")[2] in NAMES:
                found.add(git(root, "cat-file", "blob", line.split()[0]).stdout)
        assert not self.written - found, (self.written - found, self.steps)


def run(seed, folder, moves=60):
    """Plays one session, and returns what it counted. Raises `AssertionError` if work is lost."""
    session = Run(seed, folder)
    for number in range(moves):
        session.step(number)
    session.check()
    return session.counts
