"""The entry point: finds commands, and turns errors into a message and an exit status."""

from __future__ import annotations

import os
import warnings
from itertools import takewhile
from typing import Any

import click

from rightofway import __version__
from rightofway.cli import options, output, registry
from rightofway.values.errors import FileError, RightOfWayError

# These commands' standard output is a protocol, which has no place for an error object.
_PROTOCOLS = ("submit", "simulate", "mcp")


class _Commands(click.Group):
    """The top-level group, which imports only the file of the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return registry.names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return registry.find(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, registry.names()))
        for title in registry.HelpSection:
            rows = [
                (name.ljust(width), command.get_short_help_str(100))
                for name in registry.listed_under(title)
                if (command := registry.find(name))
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if "CODEX_TOOL_CALL_ID" in os.environ and not ctx.resilient_parsing:
            from rightofway.cli import sandbox

            sandbox.forward(args)
        # --json is read here, since a usage error can come before the option is parsed.
        own = takewhile(lambda word: word != "--", args)
        ctx.meta[output.WANTS_JSON] = "--json" in own and args[0] not in _PROTOCOLS
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            from rightofway.protocol.decoder import OPS
            from rightofway.values.text import quote, suggest

            cure = suggest(args[0], known)
            if args[0] in OPS:
                cure = f'It is a request: pipe {{"op": "{args[0]}", ...}} to `rightofway submit`.'
            ctx.fail(f"There is no command {quote(args[0])}. {cure}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *where, **more: output.warn(str(message))
                return super().invoke(ctx)
        except click.ClickException as error:
            output.errors_as_json([error.format_message()])
            raise
        except FileError as error:
            output.fail(error.problems, 2)
        except RightOfWayError as error:
            output.fail([str(error)], 2)
        except BrokenPipeError:
            raise
        except OSError as error:
            output.fail([f"{error.filename or 'Output'}: {error.strerror or error}."], 2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rightofway", message="%(prog)s %(version)s")
@options.places
def main() -> None:
    """When agents collide, one versioned policy file decides who goes.

    Start with `rightofway demo`, then `rightofway init`.

    Exit status: 0 on success, 1 when a check fails or a request is refused, 2 for bad usage, a bad
    policy or a store that cannot be used.
    """
