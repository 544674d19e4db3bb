"""What only a person may do: change the policy, the store or the copies, and speak as a person."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from rightofway.api.locate import POLICY_FILE
from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import HookCall
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.shell import UNKNOWN
from rightofway.integrations.hooks.work_db import WorkDb

_STORE_FOLDER = ".rightofway"


def check_path(tree: Tree, path: Path, *, with_contents: bool, command: str = "") -> None:
    """Refuses a change to the policy or the store. `with_contents` takes in all that is below."""
    is_hit = any(
        own.is_relative_to(path) if with_contents else path == own for own in tree.own_files
    )
    # A second policy further down would take over its folder.
    is_own = path.name.casefold() == POLICY_FILE or _STORE_FOLDER in Path(tree.name(path)).parts
    # A linked worktree has only a copy of the policy, and may be removed with it.
    is_copy = with_contents and str(path) == tree.worktree and not tree.policy.is_relative_to(path)
    if (not is_hit and not is_own) or (is_copy and not Path(tree.store).is_relative_to(path)):
        return
    if path.name == _STORE_FOLDER and command.startswith("git "):
        raise Blocked(
            "protected",
            "This would take ignored files, and so the store that holds everyone's claims. Name "
            f"the folders that you mean, or use `git clean -x -e {_STORE_FOLDER}`.",
        )
    raise Blocked(
        "protected",
        f"Only a person may change the policy ({tree.policy}) or its store. Leave them out, "
        "or tell the user what you would change, and why.",
    )


def check_work_db(db: WorkDb, path: str) -> None:
    folder = os.path.dirname(db.file)
    if db.shared and (git.is_within(folder, path) or git.is_within(path, folder)):
        raise Blocked(
            "protected",
            f"Only a person may change or delete {folder}, which keeps uncommitted work.",
        )


def check_command(words: list[str], call: HookCall) -> None:
    """Refuses a `rightofway` command that the agent may not run. Each command declares who may."""
    import subprocess

    asked = subprocess.run(
        [sys.executable, "-P", "-m", "rightofway.cli.permissions"],
        input=json.dumps(words),
        capture_output=True,
        text=True,
        check=True,
        timeout=30,
    )
    needs = json.loads(asked.stdout)
    name = f"rightofway {needs['command'].replace(UNKNOWN, '...')}".strip()
    if needs["who"] == "person":
        raise Blocked(
            "not_allowed",
            f"Only a person may run `{name}`. Tell the user what you need, and work on something "
            "else meanwhile.",
        )
    is_holder = needs["who"] == "holder"
    own = {"agent": call.agent, **({"instance": call.instance} if is_holder else {})}
    # A command that acts as a holder finds out by itself which one runs it.
    wrong = [name for name in own if needs[name] != own[name] and (needs[name] or not is_holder)]
    names_person = any(word.partition("=")[0] == "--person" for word in words)
    if needs["who"] != "anyone" and (wrong or names_person):
        options = " ".join(f"--{field} {value}" for field, value in own.items())
        raise Blocked("not_allowed", f"Run `{name}` as yourself, with `{options}`.")
