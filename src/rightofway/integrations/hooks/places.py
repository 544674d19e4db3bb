"""From a path on disk to the policy that governs it, its worktree and its name."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from rightofway.api import locate
from rightofway.integrations.hooks import git
from rightofway.values.names import is_glob

EVERYTHING = "**"


class Tree:
    """One checkout of a project that has a policy."""

    def __init__(self, policy: Path, root: Path, worktree: Path) -> None:
        self.policy = policy
        # Claims name files from here.
        self.root = root
        self.worktree = str(worktree)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @cached_property
    def site(self) -> locate.Site:
        return locate.find_site(self.policy)

    @property
    def store(self) -> str:
        return self.site.location

    @cached_property
    def own_files(self) -> list[Path]:
        """The policy, as it is here and where it really is, and the store."""
        return [self.root / self.policy.name, self.policy.resolve(), Path(self.store).absolute()]


def real(path: str, *, follow: bool = True) -> Path:
    """Spells a path one way. Without `follow`, a link stands for itself, as it does to `rm`."""
    folder, name = os.path.split(path)
    if follow or name in ("", ".", ".."):
        folder, name = path, ""
    anchor, *parts = Path(os.path.realpath(folder), name).parts
    for part in parts:
        anchor = os.path.join(anchor, _as_on_disk(anchor, part))
    return Path(anchor)


def _as_on_disk(folder: str, name: str) -> str:
    """Where the file system ignores case, `README.md` and `readme.md` must be one claim."""
    spellings = {os.path.join(folder, each) for each in (name, name.swapcase())}
    if len(spellings) == 1 or not all(map(os.path.lexists, spellings)):
        return name
    there = os.listdir(folder)
    alike = (each for each in there if each.casefold() == name.casefold())
    return name if name in there else next(alike, name)


def tree_of(folder: Path) -> Tree | None:
    """Finds the checkout of a folder that `real` has spelt, or None if no policy governs it."""
    worktree = Path(top) if (top := git.worktree_of(str(folder))) else None
    if os.environ.get(locate.POLICY_VARIABLE):
        found = locate.find_policy().absolute()
        root = _root(folder, real(str(found), follow=False)) or worktree
    elif (nearest := locate.nearest_policy(folder)) is not None:
        found, root = nearest, _root(folder, nearest)
    else:
        return None
    return None if root is None else Tree(locate.deciding_policy(found), root, worktree or root)


def _root(folder: Path, policy: Path) -> Path | None:
    """Finds the folder, at or above this one, that has the policy or mirrors the one that has."""
    for each in (folder, *folder.parents):
        if policy in (each / policy.name, locate.in_main_worktree(each / policy.name)):
            return each
    return None


def file_resource(here: Tree, resource: str) -> str:
    """Names a `file:` resource that was typed in the current folder, as the hook would name it.

    A name is taken from the root if it starts with `**`, or with something that only the root has.
    """
    written = resource.removeprefix("file:")
    parts = os.path.expanduser(written).split("/")
    if written in (resource, "") or parts[0] == EVERYTHING:
        return resource
    is_from_root = not os.path.lexists(parts[0]) and os.path.lexists(here.root / parts[0])
    plain = next((n for n, part in enumerate(parts) if is_glob(part)), len(parts))
    path = real(os.path.join(here.root if is_from_root else os.getcwd(), "/".join(parts[:plain])))
    tree = tree_of(path if path.is_dir() else path.parent)
    if tree is None or tree.policy != here.policy:
        return resource
    name = tree.name(path.joinpath(*parts[plain:]))
    return f"file:{EVERYTHING if name == '.' else name + '/' * written.endswith('/')}"
