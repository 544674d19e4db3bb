"""Loads a `Policy` from a file, or from what a store kept."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rightofway.policy import hazards
from rightofway.policy.accounts import Account, KeptDecimals
from rightofway.policy.model import Policy
from rightofway.policy.spec import PolicySpec
from rightofway.policy.yaml_document import Document, fit, parse_yaml, read_text
from rightofway.values.errors import FileError, PolicyError, Problem
from rightofway.values.json_values import decode, to_json


@contextmanager
def _as_policy_error() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise PolicyError(error.problems) from None


def read_source(path: Path) -> str:
    if not path.exists():
        fault = "There is no such policy file. Check the path, or run `rightofway init`."
        raise PolicyError([Problem(str(path), None, fault)])
    with _as_policy_error():
        return read_text(path)


def load(path: Path) -> Policy:
    """Reads and checks a policy file. Raises `PolicyError` with every fault that it finds."""
    return parse(read_source(path), str(path))


def parse(
    source: str, file: str, kept: KeptDecimals | None = None, *, tolerated: Collection[str] = ()
) -> Policy:
    """Checks and compiles a policy. Hazards whose codes are in `tolerated` do not stop it."""
    # A process that finds its policy in the store never needs the checks.
    from rightofway.policy.validation import validate

    with _as_policy_error():
        spec, document = _shaped(source, file)
        validate(spec, document, kept or {})
        document.raise_problems()
    policy = _compiled(spec, source, document, kept)
    refuse_hazards(policy, tolerated)
    return policy


def refuse_hazards(policy: Policy, tolerated: Collection[str] = ()) -> None:
    with _as_policy_error():
        for hazard in hazards.find(policy.spec):
            if hazard.code not in tolerated:
                policy.document.complain(hazard.place, hazard.message)
        policy.document.raise_problems()


def _shaped(source: str, file: str) -> tuple[PolicySpec, Document]:
    document = parse_yaml(source, file)
    if document.root is None:
        fault = "It is empty. A policy needs `policy_version` and `ladder`: see `rightofway init`."
        raise PolicyError([Problem(file, 1, fault)])
    spec = fit(document, PolicySpec, document.root)
    document.raise_problems()
    return spec, document


def _compiled(
    spec: PolicySpec, source: str, document: Document, kept: KeptDecimals | None
) -> Policy:
    policy = Policy(spec, source, document)
    if kept:
        policy.accounts = {
            name: Account(name, account, kept.get((name, account.currency)))
            for name, account in spec.money.accounts.items()
        }
    return policy


def decimals_in(policy: Policy) -> KeptDecimals:
    """The decimals of a policy's accounts, for loading an edited copy of that policy."""
    return {(name, each.currency): each.decimals for name, each in policy.accounts.items()}


def compiled_copy(policy: Policy) -> str:
    """The JSON that a store keeps beside the source, so that it opens without YAML or checks."""
    return to_json(policy.document.root)


def restore_spec(compiled: str) -> PolicySpec:
    return _restored(compiled)[0]


def restore(source: str, compiled: str, kept: KeptDecimals | None = None) -> Policy:
    spec, document = _restored(compiled)
    return _compiled(spec, source, document, kept)


def _restored(compiled: str) -> tuple[PolicySpec, Document]:
    document = Document("the stored policy", decode(compiled))
    spec = fit(document, PolicySpec, document.root)
    document.raise_problems(PolicyError)
    return spec, document


def variable_of(policy: Path) -> str | None:
    """The variable that `store` names, even while the rest of the file is wrong."""
    from rightofway.policy.validation import store_variable

    source = read_source(policy)
    with _as_policy_error():
        document = parse_yaml(source, str(policy))
        variable = store_variable(document)
        document.raise_problems()
    return variable
