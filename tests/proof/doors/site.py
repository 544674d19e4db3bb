"""A shop's installation, and every place in it where a secret could come to rest."""

import json
import logging
import os
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from unittest.mock import patch

import rightofway
from proof.checker.history import require
from proof.doors import bank
from rightofway.notices.sender import Sender
from support.office import Visit
from support.receiving import Receiver
from support.serving import Served

AGENTS = ["support", "backup"]
THRESHOLD = 100
_ARGUMENTS = (bank.API_KEY, bank.PIN)
_EVERY_SECRET = (*_ARGUMENTS, bank.RECEIPT_CODE)


def _policy(is_once):
    shop = {"currency": "USD", "writer": "*", "approval_above": THRESHOLD}
    queue = {"timeout": "1d", "notify": ["env:PROOF_CHAT"], "notify_params": True}
    return {
        "policy_version": 1,
        "scope": {
            "people": {"dana": "admin"},
            "agents": dict.fromkeys([*AGENTS, "onlooker"], "support"),
            "resources": {"order": {"actions": {"refund": {"money": True, "once": is_once}}}},
        },
        "ladder": [{"id": "escalate", "queue": "approvals"}],
        "money": {"accounts": {"shop": shop}},
        "escalation": {"queues": {"approvals": queue}},
    }


class Site(ExitStack):
    def __init__(self, folder, *, is_once):
        super().__init__()
        self.folder, self.bank, self.searched = folder, bank.Bank(folder), Counter()
        self.store, self.log_file = folder / bank.STORE / "store.db", folder / "program.log"
        self.policy = folder / "rightofway.yaml"
        self.policy.write_text(json.dumps(_policy(is_once)))
        self.receiver = self.enter_context(Receiver())
        variables = {"PROOF_CHAT": self.receiver.webhook, "RIGHTOFWAY_COURIER": "off"}
        self.enter_context(patch.dict(os.environ, variables))
        self._keep_log()
        rightofway.open(self.policy, store=self.store, create=True).close()

    def _keep_log(self):
        logger, handler = logging.getLogger("rightofway"), logging.FileHandler(self.log_file)
        self.callback(logger.setLevel, logger.level)
        self.callback(handler.close)
        self.callback(logger.removeHandler, handler)
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)

    def open(self):
        return rightofway.open(self.policy, store=self.store)

    def lose_store(self):
        self.store.parent.rename(self.folder / bank.LOST_STORE)

    def find_store(self):
        """Puts a lost store back. Returns whether it was lost."""
        lost = self.folder / bank.LOST_STORE
        if not lost.exists():
            return False
        require(not self.store.exists(), "a lost store was made anew")
        lost.rename(self.store.parent)
        return True

    def _search(self, sort, place, text, secrets=_EVERY_SECRET):
        self.searched[f"searched: {sort}"] += 1
        for secret in secrets:
            if (at := text.find(secret)) >= 0:
                require(False, f"a secret is in {sort}", place, text[max(at - 300, 0) : at + 60])

    def send_notices(self, row):
        with closing(Sender(row.engine)) as sender:
            sender.flush()

    def search_for_secrets(self):
        with self.open() as row:
            entries = list(row.log())
            self._search("the log", "", json.dumps(entries, default=str))
            names = list(dict.fromkeys(each["id"] for each in entries if "id" in each))
            for handle in (row.agent("onlooker"), row.person("dana")):
                for name in names:
                    self._search("others' replies", name, handle.status(id=name).to_json())
            self._search_pages(row, names)
        self._search_store()
        self._search("the programs' logs", "", self.log_file.read_text())
        for notice in self.receiver.received:
            self._search("notices", notice.path, notice.body.decode())

    def _search_pages(self, row, names):
        with Served(row) as served:
            visit, reviews = Visit(served, "dana"), row.person("dana").inbox().reviews
            pages = [(each, {}) for each in ("/", "/holds", "/log", "/report", "/policy")]
            pages += [("/request", {"id": name}) for name in names]
            pages += [("/review", {"id": each.id}) for each in reviews]
            for address, query in pages:
                reply = visit.http.get(address, params=query)
                require(reply.status_code == 200, "a page is missing", address, query)
                self._search("web pages", (address, query), reply.text)

    def _search_store(self):
        """Only the request itself may keep its result."""
        with closing(sqlite3.connect(self.store)) as database:
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                rows = repr(database.execute(f'SELECT * FROM "{table}"').fetchall())
                self._search(
                    "tables", table, rows, _ARGUMENTS if table == "tickets" else _EVERY_SECRET
                )

    def search_files(self):
        """Call it with the store closed: closing a file drops this process's locks on it."""
        for path in self.store.parent.iterdir():
            self._search("store files", path.name, path.read_bytes().decode("latin-1"), _ARGUMENTS)
