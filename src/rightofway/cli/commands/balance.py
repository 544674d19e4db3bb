from __future__ import annotations

import click

from rightofway.cli import options, output


@click.command("balance")
@click.argument("account", required=False)
@options.caller
@options.as_json
def command(account: str | None, as_json: bool) -> None:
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
