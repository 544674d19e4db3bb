"""Finds the policy, the store and the person, the same way for every door."""

from __future__ import annotations

import os
from pathlib import Path

from rightofway.values.errors import PolicyError, Problem

POLICY_FILE = "rightofway.yaml"
POLICY_VARIABLE = "RIGHTOFWAY_POLICY"
STORE_VARIABLE = "RIGHTOFWAY_STORE"
PERSON_VARIABLE = "RIGHTOFWAY_PERSON"


def find_policy(given: str | os.PathLike[str] | None = None) -> Path:
    """The given path, else the environment's, else the nearest `rightofway.yaml` upwards."""
    named = given or os.environ.get(POLICY_VARIABLE)
    if named:
        path = Path(named).expanduser()
        return path / POLICY_FILE if path.is_dir() else path
    found = nearest_policy(Path.cwd())
    if found is None:
        fault = (
            "There is none here or in any folder above. Run `rightofway init`, or name one with "
            f"--policy or {POLICY_VARIABLE}."
        )
        raise PolicyError([Problem(POLICY_FILE, None, fault)])
    return found


def nearest_policy(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        for candidate in (folder / POLICY_FILE, in_main_worktree(folder / POLICY_FILE)):
            if candidate.is_file():
                return candidate
    return None


def in_main_worktree(path: Path) -> Path:
    """The same path in the main worktree, if it is in a linked git worktree.

    Every worktree of a repository must share one store, or each would grant the same thing.
    """
    path = path.parent.resolve() / path.name
    for root in path.parents:
        marker = root / ".git"
        if marker.is_dir():
            break
        if marker.is_file():
            own = root / marker.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
            # A submodule has the same marker, but no `commondir`.
            if not (own / "commondir").is_file():
                break
            common = (own / (own / "commondir").read_text(encoding="utf-8").strip()).resolve()
            main = common.parent if common.name == ".git" else common
            return main / path.relative_to(root)
    return path


def deciding_policy(found: Path) -> Path:
    """The main worktree's copy of a policy, where there is one."""
    shared = in_main_worktree(found)
    return shared if shared.is_file() and shared != found.parent.resolve() / found.name else found


def from_root(root: Path, resource: str) -> str:
    """A file that is named by its absolute path, as named from the project's root."""
    if not resource.startswith("file:/"):
        return resource
    try:
        # By way of something inside it, since it may be a worktree's own folder.
        inside = in_main_worktree(Path(resource.removeprefix("file:"), "_"))
        name = inside.parent.relative_to(root)
    # It is elsewhere, or cannot be looked at.
    except (ValueError, OSError, RuntimeError):
        return resource
    return f"file:{name.as_posix()}" + "/" * resource.endswith("/")


def named_store(given: str | os.PathLike[str] | None = None) -> str | None:
    """The given store, else the environment's."""
    named = given or os.environ.get(STORE_VARIABLE)
    return os.fspath(named) if named else None


def find_store(policy: Path, given: str | os.PathLike[str] | None = None) -> str:
    """The given store, else the environment's, else `.rightofway/store.db` beside the policy."""
    return named_store(given) or str(usual_store(policy))


def usual_store(policy: Path) -> Path:
    real = policy.resolve()
    shared = in_main_worktree(real).parent
    return (shared if shared.is_dir() else real.parent) / ".rightofway" / "store.db"


def find_person(given: str | None = None) -> str:
    """The given name, else the environment's, else the login's."""
    import getpass

    return given or os.environ.get(PERSON_VARIABLE) or getpass.getuser()
