"""When agents collide, one versioned policy file decides who goes.

Names are imported on first use, so that a hook or a command pays only for what it needs.
"""

from __future__ import annotations

from rightofway._version import __version__ as __version__

TYPE_CHECKING = False  # Importing `typing` would slow every run of a hook.

if TYPE_CHECKING:
    from rightofway._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name == "__all__":
            from importlib import import_module

            exports = import_module("rightofway._exports")
            if name == "__all__" or name in exports.__all__:
                return getattr(exports, name)
        raise AttributeError(f"module 'rightofway' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
