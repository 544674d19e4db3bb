from __future__ import annotations

import click

from rightofway.cli import options, output


@click.command("deposit")
@click.argument("account")
@click.argument("amount")
@click.option("--key", required=True, help="Your name for it. A retry with it adds nothing twice.")
@click.option("--reason", help="Where the money came from. It is logged.")
@options.caller
@options.as_json
def command(account: str, amount: str, key: str, reason: str | None, as_json: bool) -> None:
    """Add money to an account's balance, as an admin."""
    answer = options.open_handle().deposit(account, amount, key=key, reason=reason)
    output.conclude(answer, as_json=as_json)
