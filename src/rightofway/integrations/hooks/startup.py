"""Loads the engine as cheaply as a process that answers once can."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rightofway.integrations.hooks.holding import Desk
    from rightofway.integrations.hooks.places import Tree

# msgspec, hashlib and uuid use these if they can, and do the same work without them. Loading them
# takes longer than the interpreter's whole start.
_OPTIONAL = ("typing_extensions", "_hashlib", "_uuid")


def open_desk(tree: Tree, caller: dict[str, str] | None = None) -> Desk:
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from rightofway.integrations.hooks.holding import Desk
    finally:
        # The PostgreSQL driver, which opening may load, cannot do without them.
        for name in hidden:
            del sys.modules[name]
    return Desk(tree, caller)
