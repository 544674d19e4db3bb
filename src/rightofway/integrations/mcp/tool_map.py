"""The mapping file: which of another server's tools only read, and what act each of the rest is."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from rightofway.api.templates import Template
from rightofway.integrations.schemas import names_in, shape_of
from rightofway.integrations.tools import Action
from rightofway.policy.model import Policy
from rightofway.policy.yaml_document import Document, fit, parse_yaml, read_text
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote, suggest
from rightofway.values.times import MINUTE, Duration

FILE_NAME = "rightofway-mcp.yaml"
# Begins the key of every wrapped call.
KEY_PREFIX = "mcp/"
_TEMPLATES = ("resource", "account", "amount", "currency", "payee", "total", "key", "reason")
# With no file, what a tool acts on until the server has listed it.
ANY_TOOL = "tool:other"
_NO_FILE = f'tools: {{"*": {{action: call, resource: "{ANY_TOOL}", fails_on: ["*"]}}}}'


class ToolSpec(msgspec.Struct, kw_only=True):
    action: str | None = None
    resource: str | None = None
    account: str | None = None
    amount: Decimal | str | None = None
    currency: str | None = None
    payee: str | None = None
    total: Decimal | str | None = None
    key: str | None = None
    reason: str | None = None
    # Words in an error from the tool which mean that it definitely did nothing.
    fails_on: list[str] = []
    # Arguments that are kept out of the store, and so from rules and reviewers.
    hide: list[str] = []
    repeatable: bool = False
    wait: Duration | None = None

    def templates(self) -> dict[str, str]:
        given = {name: getattr(self, name) for name in _TEMPLATES}
        return {name: str(value) for name, value in given.items() if value is not None}

    def as_action(self) -> Action:
        templates: dict[str, Any] = self.templates()
        wait = None if self.wait is None else str(self.wait)
        return Action(self.action, **templates, hide=self.hide, wait=wait)

    def arguments(self) -> list[tuple[str, str]]:
        """Each argument that a template uses, with that template's field."""
        templates = self.templates().items()
        return [(field, name) for field, text in templates for name in Template(field, text).roots]

    def naming_arguments(self) -> set[str]:
        return {name for field, name in self.arguments() if field != "reason"}


class MappingSpec(msgspec.Struct, kw_only=True):
    reads: list[str] = []
    tools: dict[str, ToolSpec] = {}
    timeout: Duration = Duration(5 * MINUTE)


class ToolMapping:
    """A loaded mapping file. Raises `FileError` with the line of each fault.

    With no file, which only an observed scope allows, `cover` maps the server's tools.
    """

    def __init__(self, path: Path | None, policy: Policy) -> None:
        self.has_file = path is not None
        source = _NO_FILE if path is None else read_text(path)
        self._document = document = parse_yaml(source, str(path or FILE_NAME))
        if not document.root:
            document.complain((), "It is empty. List the server's tools under `reads` and `tools`.")
        document.raise_problems()
        _explain_bare_templates(document)
        self.spec: MappingSpec = fit(document, MappingSpec, document.root)
        document.raise_problems()
        if self.spec.timeout == 0:
            document.complain(("timeout",), "It must be longer than zero, such as 5m.")
        for index, name in enumerate(self.spec.reads):
            if name in self.spec.tools:
                document.complain(
                    ("reads", index), f"{quote(name)} is under `tools` too. Keep one."
                )
        for name, tool in self.spec.tools.items():
            if self.has_file:
                self._check(name, tool, policy)
        document.raise_problems()
        # The order matters: of two globs that match, the one that guards counts.
        self.actions = {
            name: tool.as_action() for name, tool in self.spec.tools.items()
        } | dict.fromkeys(self.spec.reads)

    def cover(self, only_reads: Mapping[str, bool]) -> None:
        """With no file, makes each tool an action on `tool:NAME`, unless it says that it reads."""
        for name, is_read in () if self.has_file else only_reads.items():
            if is_read:
                self.actions[name] = None
            elif re.fullmatch(r"[\w.-]+", name):
                self.spec.tools[name] = ToolSpec(resource=f"tool:{name}", fails_on=["*"])
                self.actions[name] = self.spec.tools[name].as_action()

    def entry_for(self, tool: str) -> str | None:
        return tool if tool in self.actions else names.first_match(tool, self.actions)

    def _check(self, name: str, tool: ToolSpec, policy: Policy) -> None:
        def complain(field: str, message: str) -> None:
            self._document.complain(("tools", name, field), message)

        try:
            tool.as_action()
        except InvalidValueError as error:
            self._document.complain(("tools", name), str(error))
        else:
            for shown in sorted(tool.naming_arguments().intersection(tool.hide)):
                fault = f"A template uses {quote(shown)}, so the log would show it."
                complain("hide", f"{fault} Use another argument there, or do not hide this one.")
        # An observed scope lets through what it does not list, and `report` then shows it.
        is_strict = not policy.observes_kind(None)
        if (
            is_strict
            and tool.account
            and "{" not in tool.account
            and tool.account not in policy.accounts
        ):
            hint = suggest(tool.account, policy.accounts)
            complain("account", f"The policy has no account {quote(tool.account)}. {hint}")
        if not all(words.strip() for words in tool.fails_on):
            complain("fails_on", 'An entry is empty. Give words from the error, or "*" for any.')
        if tool.key is not None and "{" not in tool.key:
            complain("key", "Every call would be the same job. Put an {argument} in it.")
        kind, colon, _ = (tool.resource or "{").partition(":")
        kinds = policy.spec.scope.resources
        if "{" in kind:
            return
        if not colon:
            complain("resource", "Write it as kind:name, such as 'order:{order_id}'.")
        elif not is_strict:
            return
        elif policy.kind(kind) is None:
            complain("resource", f"The policy has no kind {quote(kind)}. {suggest(kind, kinds)}")
        elif kinds != "*" and kind in kinds and (actions := kinds[kind].actions) is not None:
            if (action := tool.action or name) not in actions and not names.is_glob(action):
                hint = suggest(action, actions)
                complain("action", f"The policy has no action {quote(action)} on {kind}. {hint}")

    def compare(self, schemas: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """Checks the mapping against the server's tools and their schemas. Returns warnings."""
        document, warnings = self._document, []
        for name in self.spec.tools:
            if self.has_file and not any(names.matches(tool, name) for tool in schemas):
                message = f"The server has no such tool. {suggest(name, schemas)}"
                # A read's glob might match the tool that was meant, and leave it unguarded.
                if any(map(names.is_glob, self.spec.reads)):
                    document.complain(("tools", name), message)
                else:
                    warnings.append(str(document.problem(("tools", name), message)))
        for tool, schema in schemas.items():
            entry = self.entry_for(tool)
            if entry is None:
                message = (
                    f"The tool {quote(tool)} is under neither `reads` nor `tools`, so it is off."
                )
                warnings.append(f"{document.file}: {message}")
            elif entry in self.spec.tools and (known := shape_of(schema).names):
                spec = self.spec.tools[entry]
                nested = names_in(schema)
                for field, argument in [("hide", name) for name in spec.hide] + spec.arguments():
                    choices = nested.listed if field == "hide" else known
                    if argument in choices:
                        continue
                    fault = f"{quote(tool)} has no argument {quote(argument)}."
                    problem = ("tools", entry, field), f"{fault} {suggest(argument, choices)}"
                    if field == "hide" and nested.may_be_more:
                        warnings.append(str(document.problem(*problem)))
                    else:
                        document.complain(*problem)
        document.raise_problems()
        return warnings


def _explain_bare_templates(document: Document) -> None:
    """Reports unquoted templates, since YAML reads `amount: {total}` as a mapping."""
    tools = document.root.get("tools") if isinstance(document.root, dict) else None
    for name, tool in tools.items() if isinstance(tools, dict) else ():
        for field in _TEMPLATES if isinstance(tool, dict) else ():
            if isinstance(tool.get(field), dict):
                cure = 'A template that begins with a brace needs quotes, as in "{total}".'
                document.complain(("tools", name, field), cure)
    document.raise_problems()
