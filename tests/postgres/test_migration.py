"""A PostgreSQL store of format 1 migrates to the same rows as a SQLite one."""

import gzip
import sqlite3
from contextlib import closing

from rightofway.audit import chain
from rightofway.store import open_store, schema, transfer
from support import ROOT


def contents(store):
    # The key for digests is made at random.
    names = [table.name for table in transfer.tables() if table.name != "digest_keys"]
    with store.reading() as reader:
        return {name: set(reader.rows(f"SELECT * FROM {name}")) for name in names}


def test_a_released_store_migrates_as_on_sqlite(cluster, tmp_path, monkeypatch):
    from rightofway.store import postgres

    store, path = cluster.new_store(), tmp_path / "old.db"
    path.write_bytes(gzip.decompress((ROOT / "tests/formats/format-1.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as old, monkeypatch.context() as patch:
        patch.setattr(postgres.PostgresStore, "_prepare", lambda *args: "")
        patch.setattr(schema, "FORMAT", 1)
        with closing(open_store(store)) as empty, empty.transaction() as tx:
            tx.run(f"CREATE SCHEMA {empty.schema}")
            schema.migrate(tx, 0, postgres._DIALECT)
            tx.run("DELETE FROM store")
            for (name,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                for row in old.execute(f"SELECT * FROM {name}"):
                    tx.run(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)
    with closing(open_store(store)) as migrated, closing(open_store(path)) as expected:
        assert contents(migrated) == contents(expected)
        report = chain.verify(migrated)
    assert report.ok and report.entries > 300
