"""Finds the policy, the store and the person, in the same way for every door."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rightofway.values.errors import PolicyError, Problem, StoreError

# Git keeps no way back from a `--separate-git-dir` folder to its main worktree. This file does.
_MAIN_NOTE = "rightofway-main"


class Checkout:
    """One worktree, and the git folder that it shares with the others."""

    def __init__(self, root: Path) -> None:
        self.root = root
        marker = root / ".git"
        own = marker if marker.is_dir() else _named_in(marker, root) or marker
        shared = _named_in(own / "commondir", own)
        self.is_linked = shared is not None
        self.git_folder = shared or own

    @property
    def main(self) -> Path:
        """The main worktree. Where none is known, as in a bare repository, `holder` stands in."""
        if not self.is_linked:
            return self.root
        return self._configured_main() or self._noted_main() or self.holder

    @property
    def holder(self) -> Path:
        """The folder that has `.git` in it, or else the git folder itself."""
        return self.git_folder.parent if self.git_folder.name == ".git" else self.git_folder

    @property
    def is_bare(self) -> bool:
        return self._setting("bare") == "true"

    def linked_roots(self) -> list[Path]:
        notes = sorted(self.git_folder.glob("worktrees/*/gitdir"))
        return [marker.parent for note in notes if (marker := _named_in(note, note.parent))]

    def note_main(self) -> None:
        """Lets the linked worktrees find this one, if it is the main one and git cannot tell."""
        if self.is_linked or self.holder == self.root:
            return
        if self._configured_main() or self._noted_main() or self.is_bare:
            return
        # Without the note, a linked worktree finds no store and says so.
        with suppress(OSError):
            (self.git_folder / _MAIN_NOTE).write_bytes(os.fsencode(self.root) + b"\n")

    def _configured_main(self) -> Path | None:
        """The worktree that the git folder's configuration names, as a submodule's does."""
        named = self._setting("worktree")
        return self._if_main((self.git_folder / named).resolve() if named else None)

    def _noted_main(self) -> Path | None:
        return self._if_main(_named_in(self.git_folder / _MAIN_NOTE, self.git_folder))

    def _if_main(self, root: Path | None) -> Path | None:
        """Checks a recorded worktree, which may have been moved or deleted since."""
        return root if root and _named_in(root / ".git", root) == self.git_folder else None

    def _setting(self, name: str) -> str | None:
        """A setting of `core`, spelt as git writes it."""
        for file in ("config.worktree", "config"):
            text = _read(self.git_folder / file)
            if found := re.search(rf'(?m)^\s*{name} = "?(.*?)"?\r?$', text):
                return re.sub(r"\\(.)", r"\1", found[1])
        return None


def checkout_of(path: Path) -> Checkout | None:
    """The worktree that holds a path, which has no links in it."""
    return next((Checkout(root) for root in path.parents if (root / ".git").exists()), None)


def _named_in(file: Path, base: Path) -> Path | None:
    named = _read(file).removeprefix("gitdir:").strip()
    return (base / named).resolve() if named else None


def _read(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""


POLICY_FILE = "rightofway.yaml"
POLICY_VARIABLE = "RIGHTOFWAY_POLICY"
STORE_VARIABLE = "RIGHTOFWAY_STORE"
PERSON_VARIABLE = "RIGHTOFWAY_PERSON"
BY_ARGUMENT = "--store or `store=`"
_FOLDER, _FILE = ".rightofway", "store.db"


class Site(NamedTuple):
    """Where a store is, or would be."""

    location: str
    # The option or variable that gave the location. None for the default.
    named_by: str | None
    # None where a store is used with no policy file at hand.
    policy: Path | None

    @property
    def shown(self) -> str:
        from rightofway.store import shown

        return shown(self.location)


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
    checkout = checkout_of(path)
    return path if checkout is None else checkout.main / path.relative_to(checkout.root)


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
    # The file is elsewhere, or cannot be looked at.
    except (ValueError, OSError, RuntimeError):
        return resource
    return f"file:{name.as_posix()}" + "/" * resource.endswith("/")


def find_site(policy: Path | None, given: str | os.PathLike[str] | None = None) -> Site:
    """The store that is given, or that the policy or the environment names, else the default."""
    sites = [named_site(policy, given)] if given else []
    variable = None if policy is None else _variable_of(policy)
    if variable is not None and (named := os.environ.get(variable)):
        sites.append(named_site(policy, named, variable))
    elif variable is not None and not given:
        raise StoreError(
            f"{policy} says `store: env:{variable}`, and {variable} is not set here, so nothing is "
            "granted. Set it to the store's path or URL, or mend its name in the policy."
        )
    if not given and (named := os.environ.get(STORE_VARIABLE)):
        sites.insert(0, named_site(policy, named, STORE_VARIABLE))
    if len({site.location for site in sites}) > 1:
        raise StoreError(
            f"{policy} names its store by {variable}, and {sites[0].named_by} names another. Two "
            f"stores would each pay, so nothing is granted. Set {variable} alone."
        )
    return sites[-1] if sites else Site(str(usual_store(policy or find_policy())), None, policy)


def named_site(
    policy: Path | None, named: str | os.PathLike[str], named_by: str = BY_ARGUMENT
) -> Site:
    """A path is made absolute, since the process may change its folder before it first writes."""
    from rightofway.store import is_url

    text = os.fspath(named)
    location = text if is_url(text) else os.path.realpath(os.path.expanduser(text))
    if not is_url(text) and (text.endswith(("/", os.sep)) or os.path.isdir(location)):
        raise StoreError(
            f"{text} is a folder, and a store is one file, so nothing is granted. Name the file, "
            f"as in {os.path.join(text, _FILE)}."
        )
    return Site(location, named_by, policy)


def find_store(policy: Path, given: str | os.PathLike[str] | None = None) -> str:
    return find_site(policy, given).location


def _variable_of(policy: Path) -> str | None:
    # Most policies lack the setting, and a hook has no time to parse YAML to learn that.
    if not policy.is_file() or not re.search(rb"""\bstore["']?\s*:""", policy.read_bytes()):
        return None
    from rightofway.policy import loader

    return loader.variable_of(policy)


def usual_store(policy: Path) -> Path:
    """`.rightofway/store.db` beside the policy, in a place that all of its worktrees share."""
    real = policy.resolve()
    checkout = checkout_of(real)
    if checkout is None:
        return real.parent / _FOLDER / _FILE
    checkout.note_main()
    inner = real.parent.relative_to(checkout.root)
    main, holder = checkout.main / inner, checkout.holder / inner
    # For a folder that the main worktree lacks, or a repository that has no main worktree.
    in_git = checkout.git_folder / _FOLDER / inner / _FILE
    is_in_main = checkout.main != checkout.git_folder and (main.is_dir() or not checkout.is_linked)
    best = main / _FOLDER / _FILE if is_in_main else in_git
    # A store stays where it was made, though the main worktree was unknown or lacked the folder.
    others = [holder] if holder.is_dir() else [root / inner for root in checkout.linked_roots()]
    places = [best, in_git, *(folder / _FOLDER / _FILE for folder in others)]
    made = [place for place in dict.fromkeys(places) if place.exists()]
    return _only_one_in_use(made) if made[1:] else next(iter(made), best)


def _only_one_in_use(made: list[Path]) -> Path:
    from contextlib import closing

    from rightofway.store import open_store, transfer

    in_use = []
    for place in made:
        with closing(open_store(place, create=False)) as store:
            in_use += [place] * transfer.is_deciding(store)
    if in_use[1:]:
        raise StoreError(
            f"This repository's worktrees have used two stores, {in_use[0]} and {in_use[1]}, and "
            "neither knows what the other has paid. Read each with `rightofway log --store PATH`. "
            "Move the folder of one aside, and record its payments in the other."
        )
    return (in_use or made)[0]


def find_person(given: str | None = None) -> str:
    """The given name, else the environment's, else the login's."""
    import getpass

    return given or os.environ.get(PERSON_VARIABLE) or getpass.getuser()
