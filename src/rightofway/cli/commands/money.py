"""Commands for accounts."""

from __future__ import annotations

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by

HELP = HelpSection.STATE, 10


@click.command("balance")
@run_by(Who.ANYONE)
@click.argument("account", required=False)
@options.caller
@options.as_json
def balance_command(account: str | None, as_json: bool) -> None:
    """Show an account's balance, holds and limits, or every account's."""
    handle = options.open_handle(reads_only=True)
    names = [account] if account else list(options.open_store().engine.policy.accounts)
    balances = [handle.balance(name) for name in names]
    for balance in balances:
        if balance.refused:
            output.conclude(balance, as_json=as_json)
        if as_json:
            output.json_line(balance)
    if as_json:
        return
    if not balances:
        output.say("The policy has no accounts.")
        return
    output.table(
        ("Account", "Currency", "Balance", "Held", "Available", "Spent"),
        [
            (b.account, b.currency, b.balance or "-", b.held, b.available or "-", b.spent)
            for b in balances
        ],
    )
    limits = [
        (b.account, f"{use.amount} per {use.per}{' per agent' * bool(use.by)}", use.used, use.left)
        for b in balances
        for use in b.limits or ()
    ]
    if limits:
        output.say()
        output.table(("Account", "Limit", "Used", "Left"), limits)


@click.command("deposit")
@run_by(Who.PERSON)
@click.argument("account")
@click.argument("amount")
@click.option("--key", required=True, help="Your name for it. A retry with it adds nothing twice.")
@click.option("--reason", help="Where the money came from. It is logged.")
@options.caller
@options.as_json
def deposit(account: str, amount: str, key: str, reason: str | None, as_json: bool) -> None:
    """Add money to an account's balance, as an admin."""
    answer = options.open_handle().deposit(account, amount, key=key, reason=reason)
    output.conclude(answer, as_json=as_json)
