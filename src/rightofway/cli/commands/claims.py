from __future__ import annotations

from typing import Any

import click

from rightofway.cli import claiming, options, output

_HEADERS = ("Resource", "Holder", "Instance", "Mode", "Token", "Expires", "Worktree", "Reason")


@click.command("claims")
@click.argument("resources", metavar="[RESOURCE]...", nargs=-1)
@claiming.worktree
@options.caller
@options.as_json
def command(resources: tuple[str, ...], worktree: str | None, as_json: bool) -> None:
    """List the live claims and who waits: all, or those that collide with a name or pattern."""
    handle = options.open_handle(reads_only=True)
    pages = list(
        claiming.pages(
            lambda cursor: handle.claims(*resources, worktree=worktree, cursor=cursor),
            as_json=as_json,
        )
    )
    if as_json:
        return
    if held := [_row(claim) for page in pages for claim in page.claims or ()]:
        output.table(_HEADERS, held)
    else:
        output.say("Nothing is claimed.")
    if waiting := pages[-1].waiting:
        output.say()
        output.table(
            ("Waiting for", "Waiter", "Instance", "Reason"),
            [(" ".join(w["resources"]), *_holder(w), w.get("reason")) for w in waiting],
        )


def _holder(claim: dict[str, Any]) -> tuple[object, object]:
    return claim.get("agent") or claim.get("person"), claim.get("instance")


def _row(claim: dict[str, Any]) -> tuple[object, ...]:
    mode = "shared" if claim["shared"] else "exclusive"
    rest = map(claim.get, ("token", "expires", "worktree", "reason"))
    return claim["resource"], *_holder(claim), mode, *rest
