"""PostgreSQL stores for simulations. Emptying a schema is far cheaper than making one."""

from rightofway.store import transfer
from rightofway.store.postgres import PostgresStore


class Recycler:
    def __init__(self, cluster):
        self.cluster = cluster
        self.free = []

    def take(self):
        if not self.free:
            return _Recycled(self)
        store = self.free.pop()
        with store.transaction() as tx:
            for table in transfer.tables():
                tx.run(f"DELETE FROM {table.name}")
                if table.serial:
                    tx.resume_serial(table.name, table.serial)
        return store

    def close(self):
        for store in self.free:
            store.disconnect()


class _Recycled(PostgresStore):
    def __init__(self, recycler):
        super().__init__(recycler.cluster.new_store())
        self.free = recycler.free

    def close(self):
        if self not in self.free:
            self.free.append(self)
