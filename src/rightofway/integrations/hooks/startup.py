"""Loads the engine as cheaply as a process that answers once can."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rightofway.integrations.hooks.holding import HookClient
    from rightofway.integrations.hooks.places import Tree

# msgspec, hashlib and uuid use these if they can, and do the same work without them. Loading them
# takes longer than the interpreter's whole start.
_OPTIONAL = ("typing_extensions", "_hashlib", "_uuid")
# msgspec imports these for JSON Schema and other formats, which a hook has no use for.
_UNUSED = ("textwrap", "msgspec.inspect", "msgspec.msgpack", "msgspec.toml", "msgspec.yaml")


class _Deferred(ModuleType):
    """Stands in for a module, which is imported if it is used after all."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def open_desk(tree: Tree, caller: dict[str, str] | None = None) -> HookClient:
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    for name in _UNUSED:
        sys.modules.setdefault(name, _Deferred(name))
    try:
        from rightofway.integrations.hooks.holding import HookClient
    finally:
        # The PostgreSQL driver, which opening may load, cannot do without them.
        for name in hidden:
            del sys.modules[name]
    return HookClient(tree, caller)
