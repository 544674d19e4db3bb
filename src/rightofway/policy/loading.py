"""From a file, or from what a store kept, to a `Policy`."""

from __future__ import annotations

from pathlib import Path

from rightofway.policy.document import Document, parse_yaml, read_text
from rightofway.policy.model import Policy
from rightofway.policy.shapes import fit
from rightofway.policy.spec import PolicySpec
from rightofway.values.errors import FileError, PolicyError, Problem
from rightofway.values.plain import decode, to_json


def read_source(path: Path) -> str:
    if not path.exists():
        fault = "There is no such policy file. Check the path, or run `rightofway init`."
        raise PolicyError([Problem(str(path), None, fault)])
    try:
        return read_text(path)
    except FileError as error:
        raise PolicyError(error.problems) from None


def load(path: Path) -> Policy:
    """Raises `PolicyError` with every fault that it finds."""
    return parse(read_source(path), str(path))


def parse(source: str, file: str) -> Policy:
    try:
        return _parse(source, file)
    except FileError as error:
        raise PolicyError(error.problems) from None


def _parse(source: str, file: str) -> Policy:
    from rightofway.policy.validation import validate

    document = parse_yaml(source, file)
    if document.root is None:
        fault = "It is empty. A policy needs `policy_version` and `ladder`: see `rightofway init`."
        raise PolicyError([Problem(file, 1, fault)])
    spec = fit(document, PolicySpec, document.root)
    document.raise_problems()
    validate(spec, document)
    document.raise_problems()
    return Policy(spec, source, document)


def compiled_copy(policy: Policy) -> str:
    """What a store keeps beside the source, so that opening it needs no YAML and no checks."""
    return to_json(policy.document.root)


def restore(source: str, compiled: str) -> Policy:
    document = Document("the stored policy", decode(compiled))
    spec = fit(document, PolicySpec, document.root)
    document.raise_problems(PolicyError)
    return Policy(spec, source, document)
