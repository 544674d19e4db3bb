"""The command that runs an MCP server."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import click

from rightofway.api import locate
from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.values.errors import RightOfWayError, StoreError, needing


@click.command("mcp")
@run_by(Who.PERSON)
@click.option("--agent", required=True, metavar="NAME", help="The agent that the model speaks as.")
@click.option("--channel", metavar="NAME", help="The channel that its requests come over.")
@click.option("--instance", metavar="NAME", help="Who holds its claims. Default: this connection.")
@click.option("--wrap", is_flag=True, help="Guard the tools of the MCP server that COMMAND starts.")
@click.option(
    "--map",
    "map_path",
    metavar="FILE",
    help="What each wrapped tool does. Default: rightofway-mcp.yaml beside the policy.",
)
@click.argument("server", nargs=-1, metavar="[-- COMMAND...]")
@options.places
@options.as_json
def mcp(
    agent: str,
    channel: str | None,
    instance: str | None,
    wrap: bool,
    map_path: str | None,
    server: tuple[str, ...],
    as_json: bool,
) -> None:
    """Be an MCP server over stdio: with requests as tools, or in front of another server."""
    if wrap != bool(server) or (map_path and not wrap):
        raise click.UsageError("To guard a server, write: --wrap [--map FILE] -- COMMAND...")
    row = options.open_store()
    options.warn_if_observing(row)
    try:
        admitted = row.agent(agent, instance=instance, channel=channel).submit({"op": "inbox"})
    except StoreError as error:
        if not row.engine.policy.observes_anything:
            raise
        output.warn(f"Observed calls go on, and are not recorded. {error}")
    else:
        if admitted.refused:
            raise RightOfWayError(f"{admitted.message} Check --agent, --channel and --instance.")
    mapping = store_variable = None
    if wrap:
        from rightofway.integrations.mcp.tool_map import ANY_TOOL, FILE_NAME, ToolMapping
        from rightofway.policy.loader import variable_of

        policy = locate.deciding_policy(options.policy_path())
        usual, store_variable = policy.with_name(FILE_NAME), variable_of(policy)
        has_file = map_path is not None or usual.exists()
        if not (has_file or row.engine.policy.observes_kind(ANY_TOOL)):
            raise RightOfWayError(
                f"There is no {usual}. List the server's tools there, under `reads` and `tools`, "
                "or name another file with --map."
            )
        mapping = ToolMapping(Path(map_path or usual) if has_file else None, row.engine.policy)
    with needing("mcp", "MCP"):
        import anyio

        from rightofway.integrations.mcp import stdio
    with suppress(KeyboardInterrupt):
        if mapping is None:
            anyio.run(stdio.serve_requests, row, agent, instance, channel)
        else:
            caller = (row, agent, instance, channel)
            anyio.run(stdio.serve_wrapped, *caller, mapping, server, store_variable, output.warn)
