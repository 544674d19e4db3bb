"""Commands that run the HTTP server and manage its tokens."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from rightofway.api import locate
from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.values.errors import PolicyError, StoreError, needing
from rightofway.values.names import is_loopback

if TYPE_CHECKING:
    from rightofway.access.tokens import Tokens
    from rightofway.protocol.admin import Token

_PEM = click.Path(exists=True, dir_okay=False)


@click.command("serve")
@run_by(Who.PERSON)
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
def serve(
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
    options.warn_if_observing(row)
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


@click.group("token")
@options.places
def token_command() -> None:
    """Make, list and end the tokens that `rightofway serve` knows its callers by."""


@token_command.command()
@run_by(Who.PERSON)
@click.option("--agent", metavar="NAME", help="The agent that it speaks for.")
@click.option("--person", metavar="NAME", help="The person that it speaks for.")
@click.option(
    "--channel",
    "channels",
    metavar="NAME",
    multiple=True,
    help="Its requests come over this channel. Repeat it to allow a choice, or give '*' for any.",
)
@click.option("--ttl", metavar="DURATION", help="How long it works, such as 90d. Default: no end.")
@click.option("--note", metavar="TEXT", help="What it is for.")
@options.places
@options.as_json
def create(
    agent: str | None,
    person: str | None,
    channels: tuple[str, ...],
    ttl: str | None,
    note: str | None,
    as_json: bool,
) -> None:
    """Print a new token. Only its hash is stored, so it cannot be shown again."""
    if (agent is None) == (person is None):
        raise click.UsageError("Give one of --agent NAME and --person NAME.")
    tokens = options.open_store().tokens
    secret = tokens.create(
        agent=agent, person=person, channels=channels, ttl=ttl, note=note, by=locate.find_person()
    )
    if as_json:
        made = tokens.find(secret)
        assert made is not None
        output.json_line({"token": secret, **made.to_dict()})
    else:
        output.say(secret)


@token_command.command("list")
@run_by(Who.PERSON)
@options.places
@options.as_json
def list_(as_json: bool) -> None:
    """List every token, without its secret."""
    tokens = _tokens(reads_only=True).list()
    if as_json:
        output.json_line({"tokens": tokens})
    elif not tokens:
        output.say("There are no tokens. Make one with `rightofway token create --agent NAME`.")
    else:
        rows = (
            (t.id, _holder(t), ", ".join(t.channels), t.state, t.created, t.expires, t.note)
            for t in tokens
        )
        output.table(("Id", "For", "Channels", "State", "Created", "Expires", "Note"), rows)


@token_command.command()
@run_by(Who.PERSON)
@click.argument("token_id", metavar="ID")
@options.places
@options.as_json
def revoke(token_id: str, as_json: bool) -> None:
    """End a token now, on every server. ID is from `token list`, or is the token itself."""
    _report(_tokens().revoke(token_id, by=locate.find_person()), as_json)


@token_command.command()
@run_by(Who.PERSON)
@click.argument("token_id", metavar="ID")
@click.option("--after", metavar="DURATION", default="0s", help="Such as 1h. Default: now.")
@options.places
@options.as_json
def expire(token_id: str, after: str, as_json: bool) -> None:
    """Bring a token's end forward, leaving time to hand out its replacement."""
    _report(_tokens().expire(token_id, after=after, by=locate.find_person()), as_json)


@token_command.command("revoke-links")
@run_by(Who.PERSON)
@options.places
@options.as_json
def revoke_links(as_json: bool) -> None:
    """End every link to a review, and sign every browser out of the web inbox."""
    _tokens().revoke_links(by=locate.find_person())
    if as_json:
        output.json_line({"links_revoked": True})
    else:
        output.say("Every link is revoked, and every browser is signed out.")


def _tokens(*, reads_only: bool = False) -> Tokens:
    """Opens the tokens even if the policy file is broken, since servers go on accepting them."""
    from rightofway.access.tokens import Tokens

    try:
        return options.open_store(reads_only=reads_only).tokens
    except PolicyError as broken:
        try:
            return Tokens(options.stored_engine())
        except StoreError:
            raise broken from None


def _holder(token: Token) -> str:
    return f"agent {token.agent}" if token.agent else f"person {token.person}"


def _report(token: Token, as_json: bool) -> None:
    if as_json:
        output.json_line(token)
    else:
        state = f"expires at {token.expires}" if token.state == "active" else f"is {token.state}"
        output.say(f"Token {token.id}, for {_holder(token)}, {state}.")
