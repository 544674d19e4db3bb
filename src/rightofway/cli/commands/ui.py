from __future__ import annotations

import threading
import webbrowser
from contextlib import suppress

import click

from rightofway.cli import options, output
from rightofway.values.errors import needing


@click.command("ui")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Default: a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address, as --json does.")
@options.caller
@options.as_json
def command(port: int, no_browser: bool, as_json: bool) -> None:
    """Open the web inbox in your browser, signed in. Only this machine can reach it."""
    with needing("server", "The web inbox"):
        from rightofway.server.app import create_app
        from rightofway.server.running import Server
        from rightofway.server.web.local import Local
    if options.given("agent") is not None:
        raise click.UsageError("The web inbox is for people. Use --person, or `rightofway inbox`.")

    handle = options.open_handle()
    if (inbox := handle.inbox()).refused:
        output.conclude(inbox, as_json=as_json)
    local = Local(handle.caller["person"])
    server = Server(create_app(options.open_store(), local=local), port=port)
    url = server.url + local.entrance
    if as_json:
        output.json_line({"url": url, "person": local.person})
    else:
        output.say(f"The inbox of {local.person} is at this address, which signs in one browser:")
        output.say(f"  {url}")
        output.say("Ctrl-C stops it.")
    if not (no_browser or as_json):
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run_until_stopped()
