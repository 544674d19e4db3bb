import json
import sqlite3
from contextlib import closing

import pytest

from support.workload import policy_text


class Desk:
    """A real SQLite store beside its policy, in the folder where `cli` runs."""

    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.path = folder / ".rightofway" / "store.db"

    def send(self, *requests):
        printed = self.cli("submit", input="\n".join(map(json.dumps, requests))).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def lines(self, *args):
        return [json.loads(line) for line in self.cli(*args, "--json").stdout.splitlines()]

    def sql(self, statement, *args):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement, args).fetchall()


@pytest.fixture
def desk(cli, write_policy, tmp_path):
    """It has five entries: the policy, a payment, a freeze, the displacement and a denial."""
    write_policy(policy_text())
    made = Desk(cli, tmp_path)
    pay = {"op": "act", "agent": "payer", "action": "pay", "account": "operating", "amount": 50}
    made.send(
        {**pay, "key": "p", "resource": "invoice:1", "reason": "It is due."},
        {"op": "act", "agent": "audit", "key": "f", "action": "freeze", "resource": "invoice:1"},
        {**pay, "key": "q", "resource": "invoice:2", "payee": "v-13"},
    )
    return made
