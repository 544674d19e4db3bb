"""Writes docs/api.md from the docstrings of what `rightofway` exports."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import rightofway

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
HEAD = """# API reference

This page lists every name that `rightofway` exports. [The Python API](python.md) shows how they fit
together. `python dev.py docs` makes the page from the docstrings, so edit those.
"""
# Heading -> the modules whose names go under it. The first match counts, and errors come last.
SECTIONS = {
    "Stores and servers": ("api.embedded", "api.remote", "access", "protocol.admin"),
    "Without a store": ("api.rules", "api.merges"),
    "Handles": ("api",),
    "Decisions": ("protocol",),
    "Explanations and reports": ("audit",),
    "Errors": ("values",),
}
# Base classes whose members a user never calls.
PLUMBING = ("Transport", "Unsent")


def definition(item):
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def prose(item):
    """A docstring as Markdown, with its Args, Returns and Raises sections as lists."""
    blocks = []
    for block in (ast.get_docstring(definition(item)) or "").split("\n\n"):
        heading, _, body = block.partition(":\n")
        entries = re.sub(r"\n +", " ", textwrap.dedent(body))
        if heading == "Args":
            block = re.sub(r"(?m)^(\w+):", r"- `\1`:", entries)
        elif heading == "Raises":
            block = re.sub(r"(?m)^(\w+):", r"- Raises `\1`:", entries)
        elif heading == "Returns":
            block = f"**Returns:** {entries}"
        blocks.append(block)
    return blocks


def signature(function):
    """The call as its user sees it: a handle runs the plan that its method returns."""
    node = definition(function)
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    returns = re.sub(r"^Plan\[(.*)\]$", r"\1", ast.unparse(node.returns).strip("'"))
    arguments = re.sub(r"(?<!=)=(?!=)", " = ", ast.unparse(node.args))
    start = "async " * isinstance(node, ast.AsyncFunctionDef)
    line = f"{start}{node.name}({arguments}) -> {returns}"
    # Lines break only between arguments.
    pieces = (each.replace(" ", "\0") for each in re.split(r"(?<=,) (?=[*\w]+[:,])", line))
    lines = textwrap.fill(" ".join(pieces), 96, subsequent_indent="    ", break_long_words=False)
    return "```text\n" + lines.replace("\0", " ") + "\n```"


def describe_class(cls, exported):
    parents = [each for each in cls.__mro__[1:] if each in exported]
    # An exported parent's members are listed under that parent.
    inherited = {each for parent in parents for each in parent.__mro__}
    owners = [
        c for c in cls.__mro__ if c.__module__.startswith("rightofway") and c not in inherited
    ]
    if cls is rightofway.AsyncAgent:
        owners = []
    blocks = prose(cls) + [f"It extends `{parent.__name__}`." for parent in parents[:1]]
    fields, methods = {}, {}
    for owner in reversed(owners):
        if owner.__name__ in PLUMBING or (
            owner.__name__ == "Part" and cls is not rightofway.Decision
        ):
            continue
        for node in definition(owner).body:
            if isinstance(node, ast.AnnAssign):
                fields[node.target.id] = (ast.unparse(node.annotation), "")
        for name, member in vars(owner).items():
            if isinstance(member, property):
                meaning = " ".join((member.__doc__ or "").split())
                fields[name] = (ast.unparse(definition(member.fget).returns), meaning)
            elif inspect.isfunction(member := getattr(member, "__func__", member)):
                methods[name] = member
    listed = (
        f"- `{name}: {kind}`{meaning and ' - '}{meaning}"
        for name, (kind, meaning) in fields.items()
        if not name.startswith("_")
    )
    blocks.append("\n".join(listed))
    for name, method in sorted(methods.items()):
        is_plan = inspect.isgeneratorfunction(method)
        if not (name.startswith("_") or is_plan):
            blocks += [f"#### `{cls.__name__}.{name}`", signature(method), *prose(method)]
    return blocks


def section_of(item):
    if inspect.isclass(item) and issubclass(item, BaseException):
        return "Errors"
    module = item.__module__.removeprefix("rightofway.")
    return next(title for title, modules in SECTIONS.items() if module.startswith(modules))


def render():
    named = {name: getattr(rightofway, name) for name in rightofway.__all__}
    statuses = ", ".join(f"`{status}`" for status in named.pop("Status").__args__)
    blocks = [HEAD.strip()]
    for title in SECTIONS:
        blocks.append(f"## {title}")
        if title == "Decisions":
            blocks.append(f"A `Status` is one of {statuses}.")
            blocks.append("Each part of a decision has `to_dict` and `to_json`, like `Decision`.")
        items = [item for item in named.values() if section_of(item) == title]
        for item in sorted(items, key=lambda item: (inspect.isclass(item), item.__name__)):
            blocks.append(f"### `{item.__name__}`")
            if inspect.isclass(item):
                blocks += describe_class(item, list(named.values()))
            else:
                blocks += [signature(item), *prose(item)]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
