from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

import click

from rightofway.api import locate, stores
from rightofway.api.locate import POLICY_FILE, POLICY_VARIABLE
from rightofway.cli import options, output
from rightofway.policy import schema

_TEMPLATES = Path(__file__).parents[2] / "templates"
_NAMES = sorted(policy.parent.name for policy in _TEMPLATES.glob(f"*/{POLICY_FILE}"))


@click.command("init")
@click.option("--template", type=click.Choice(_NAMES), default="starter", show_default=True)
@options.places
@options.as_json
def command(template: str, as_json: bool) -> None:
    """Write a policy to start from, in this folder, and make its store. It overwrites nothing."""
    policy = Path(options.given("policy") or os.environ.get(POLICY_VARIABLE) or POLICY_FILE)
    policy = policy / POLICY_FILE if policy.is_dir() else policy
    sources = [path for path in (_TEMPLATES / template).iterdir() if path.is_file()]
    sources.sort(key=lambda path: (path.name != POLICY_FILE, path.name))
    targets = {policy if s.name == POLICY_FILE else policy.parent / s.name: s for s in sources}
    if taken := [str(target) for target in targets if target.exists()]:
        raise click.UsageError(f"{taken[0]} is there already. Edit it, or move it away first.")
    policy.parent.mkdir(parents=True, exist_ok=True)
    # First, so that `init` can be run again if the store cannot be reached.
    with closing(stores.make(locate.find_site(policy, options.given("store")))) as store:
        location = store.location
    for target, source in targets.items():
        target.write_bytes(source.read_bytes())
    written = list(targets)
    # Several policies in one folder share it.
    if not (for_editors := policy.parent / schema.FILE).exists():
        for_editors.write_text(schema.schema_text(), encoding="utf-8")
        written.append(for_editors)
    if as_json:
        output.json_line({"template": template, "files": written, "store": location})
        return
    output.say(f"Wrote {', '.join(map(str, written))} from the {template} template.")
    output.say(f"Its store is {location}.")
    if template == "coding":
        output.say("Next: run `rightofway hooks install`.")
    else:
        output.say("Next: put your own agents and people in it, and run `rightofway check`.")
    for target in targets:
        if target.suffix == ".jsonl":
            output.verbatim(f"To see it decide: rightofway simulate {policy} {target}")
