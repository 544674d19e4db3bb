from __future__ import annotations

import os
import signal
import sys
from typing import Any

import click

from rightofway.api.refusals import Refused
from rightofway.cli import claiming, options, output

_COMMAND = "with.command"


class _With(click.Command):
    """Keeps all that follows `--` away from the parser."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


@click.command("with", cls=_With)
@click.argument("resources", metavar="RESOURCE... -- COMMAND...", nargs=-1, required=True)
@claiming.terms(default_ttl="30s")
@options.caller
@options.as_json
def command(resources: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Hold a claim while a command runs, and stop the command if the claim is lost.

    The command gets $RIGHTOFWAY_FENCING_TOKEN. The exit status is the command's, or 1 if the claim
    is refused or lost.
    """
    words: list[str] = click.get_current_context().meta[_COMMAND]
    if not words:
        raise click.UsageError("Put the command after `--`: rightofway with port:3000 -- npm test")
    if sys.platform == "win32":
        raise click.UsageError("`with` needs POSIX signals. Use `claim` and `release`, or WSL.")
    from rightofway.cli import supervising

    # Until the command runs, these end the wait tidily, so that no place or claim is left behind.
    with supervising.handling(
        [signal.SIGTERM, signal.SIGHUP], lambda number: sys.exit(128 + number)
    ):
        try:
            with options.open_handle().claim(resources, **terms) as lease:
                claiming.warn_of_worktrees(lease)
                environment = {**os.environ, "RIGHTOFWAY_FENCING_TOKEN": str(lease.token)}
                status = supervising.run(words, environment, must_stop=lambda: lease.lost)
        except Refused as refused:
            if as_json:
                output.json_line(refused.decision)
            else:
                output.complain(str(refused.decision))
            status = 1
    sys.exit(status)
