"""What only a person may do: change the policy or the store, and speak as a person."""

from __future__ import annotations

from pathlib import Path

from rightofway.api.locate import POLICY_FILE
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import HookCall
from rightofway.integrations.hooks.wording import Blocked
from rightofway.values.names import matches

_STORE_FOLDER = ".rightofway"
# fmt: off
_OPEN_TO_ALL = {
    "balance", "bookings", "check", "claims", "concerns", "demo", "diff", "drill", "explain",
    "get", "history", "inbox", "log", "replay", "report", "schema", "simulate", "test", "with",
}
# fmt: on
# These speak as a person unless they are given an agent's name. Any other command is a person's.
_AS_HOLDER = {"claim", "release"}
_AS_AGENT = {"book", "cancel", "instruct", "memory", "propose", "update"}


def check_path(tree: Tree, path: Path, *, with_contents: bool) -> None:
    """`with_contents` is for a path or pattern that goes with all that is below it."""
    is_hit = any(_reaches(path, own) if with_contents else path == own for own in tree.own_files)
    # A second policy further down would take over its folder.
    is_own = path.name.casefold() == POLICY_FILE or _STORE_FOLDER in Path(tree.name(path)).parts
    if is_hit or is_own:
        raise Blocked(
            "protected",
            f"Only a person may change the policy ({tree.policy}) or its store. Tell the user what "
            "you would change, and why.",
        )


def check_purge(tree: Tree, path: Path, command: str) -> None:
    if _reaches(path, Path(tree.store).absolute()):
        raise Blocked(
            "protected",
            f"`{command}` would take ignored files, and so the store that holds everyone's claims. "
            f"Name the folders that you mean, or use `git clean -x -e {_STORE_FOLDER}`.",
        )


def _reaches(pattern: Path, path: Path) -> bool:
    return len(pattern.parts) <= len(path.parts) and all(map(matches, path.parts, pattern.parts))


def check_command(words: list[str], call: HookCall) -> None:
    """`words` are the arguments of a `rightofway` command in the agent's shell."""
    from rightofway.integrations.hooks.shell import UNKNOWN, Arguments

    given = Arguments(words, "--policy --store --agent --instance --person --reason")
    name = next(iter(given.operands), None)
    if name is None or name in _OPEN_TO_ALL or given.has("-h --help"):
        return
    if name not in _AS_HOLDER | _AS_AGENT:
        raise Blocked(
            "not_allowed",
            f"Only a person may run `rightofway {name.replace(UNKNOWN, '...')}`. Tell the user "
            "what you need, and work on something else meanwhile.",
        )
    own = {"--agent": call.agent, **({"--instance": call.instance} if name in _AS_HOLDER else {})}
    if any(given.values(option) != [value] for option, value in own.items()):
        options = " ".join(f"{option} {value}" for option, value in own.items())
        raise Blocked("not_allowed", f"Run `rightofway {name}` as yourself, with `{options}`.")
