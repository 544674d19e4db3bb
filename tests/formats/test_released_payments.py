"""What a released store has paid counts under the rules that came after it."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from rightofway.books import marks, payouts, tickets
from rightofway.engine import adoption
from rightofway.store.sqlite import SqliteStore


def test_the_migration_derives_what_a_new_store_would_have_kept(tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("format-1.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as db:
        old = [json.loads(body) for (body,) in db.execute("SELECT body FROM tickets")]
    paid = [each for each in old if each.get("money", {}).get("spent")]
    paid = [each for each in paid if not each["money"].get("metered")]
    assert paid

    with closing(SqliteStore(path)) as store:
        accounts = adoption.current(store).policy.accounts
        with store.transaction() as tx:
            migrated = tx.rows("SELECT id, twin_key FROM tickets ORDER BY seq")
            for ticket in tickets.where(tx, "seq > 0"):
                tickets.save(tx, ticket)
            assert migrated == tx.rows("SELECT id, twin_key FROM tickets ORDER BY seq")
            assert all(dict(migrated)[each["id"]] for each in paid)

            for each in paid:
                job = [each["request"][name] for name in ("resource", "action", "account")]
                alike = [
                    other["money"]["spent"]
                    for other in paid
                    if [other["request"][name] for name in ("resource", "action", "account")] == job
                ]
                resource, action, account = job
                known = payouts.paid(marks.load(tx, resource), [action], accounts[account])
                assert known == sum(alike)
