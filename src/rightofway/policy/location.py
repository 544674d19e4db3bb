"""The setting `store`, by which a policy says where its store is."""

from __future__ import annotations

import re
from pathlib import Path

from rightofway.policy import loading
from rightofway.policy.document import Document, parse_yaml
from rightofway.values.errors import FileError, PolicyError


def variable_in(document: Document) -> str | None:
    """The variable that `store` names. Adds a fault to the document's problems."""
    written = document.root.get("store") if isinstance(document.root, dict) else None
    if written is None:
        return None
    if isinstance(written, str) and (found := re.fullmatch(r"env:([A-Za-z_]\w*)", written, re.A)):
        return found[1]
    # The value is not quoted, since it may be a URL with a password.
    document.complain(
        ("store",),
        "Write `store: env:NAME`, with no space after `env:`, and set the variable NAME to the "
        "store's path or URL.",
    )
    return None


def variable_of(policy: Path) -> str | None:
    """Reads only this setting, so that the store is found while the rest of the file is wrong."""
    source = loading.read_source(policy)
    try:
        document = parse_yaml(source, str(policy))
        variable = variable_in(document)
        document.raise_problems()
    except FileError as error:
        raise PolicyError(error.problems) from None
    return variable
