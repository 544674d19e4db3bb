from __future__ import annotations

import logging
from contextlib import suppress

import click

from rightofway.cli import options, output
from rightofway.values.errors import needing
from rightofway.values.names import is_loopback

_PEM = click.Path(exists=True, dir_okay=False)


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    metavar="PORT",
    help="Default: 8470. 0 picks a free one.",
)
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    metavar="N",
    help="Requests a second, for each token. Default: 1000.",
)
@click.option("--tls-cert", type=_PEM, help="Serve HTTPS with this PEM certificate.")
@click.option("--tls-key", type=_PEM, help="Its private key, if that is in another file.")
@click.option(
    "--public-url",
    metavar="URL",
    envvar="RIGHTOFWAY_PUBLIC_URL",
    help="Where people reach it, for links in notices. Default: $RIGHTOFWAY_PUBLIC_URL.",
)
@options.places
@options.as_json
def command(
    host: str,
    port: int,
    rate: int | None,
    tls_cert: str | None,
    tls_key: str | None,
    public_url: str | None,
    as_json: bool,
) -> None:
    """Answer requests over HTTP, for callers with a token from `rightofway token create`."""
    with needing("server", "The server"):
        from rightofway.engine import monitor
        from rightofway.server import limits
        from rightofway.server.app import create_app
        from rightofway.server.running import Server
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    if not host:
        raise click.UsageError("--host is empty. Give an address, such as 127.0.0.1.")

    row = options.open_store()
    version = monitor.vitals(row.engine).policy_version
    app = create_app(row, rate=rate or limits.REQUESTS_PER_SECOND, public_url=public_url)
    server = Server(app, host, port, certificate=tls_cert, key=tls_key)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if not (tls_cert or is_loopback(host)):
        output.warn("Tokens cross the network unencrypted. Give --tls-cert, or use a TLS proxy.")
    if as_json:
        output.json_line({"url": server.url, "policy_version": version})
    else:
        output.say(f"Serving policy version {version} at {server.url} (Ctrl-C stops it)")
    with suppress(KeyboardInterrupt):
        server.run_until_stopped()
