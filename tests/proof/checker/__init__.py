"""Judges a run from outside: by the policies, the replies, the bank's record and the log.

Nothing in this package imports rightofway, so a fault there cannot excuse itself here.
"""

from collections import defaultdict
from typing import NamedTuple

from proof.checker import acts, answers, bodies, chain, kinds, money, past, replies
from proof.checker.history import History, require


class Call(NamedTuple):
    request: dict
    # None if the process crashed.
    reply: dict | None
    # The same on each retry, where the caller named the call.
    name: str | None
    # The process crashed before it committed.
    is_undone: bool


class Checker(History):
    def __init__(self, store_id):
        super().__init__()
        self.store_id = store_id
        self.hashes, self.uploads = [], defaultdict(dict)
        self.books, self.shelves = money.Books(self), kinds.Shelves(self)
        self.replies, self.past = replies.Replies(self), past.Past(self)
        self.answers = answers.Answers(self)

    def see(self, calls, entries):
        """Some calls that were sent together, and the entries that appeared meanwhile."""
        self.begin_window()
        for call in calls:
            if call.request["op"] == "import":
                self._note_import(call.request)
        group = []
        for entry in entries:
            self.hashes.append(entry.hash)
            if entry.cause is None and group:
                self._judge(group)
                group = []
            group.append((entry, bodies.read(entry.body)))
        if group:
            self._judge(group)
        for call in calls:
            self.replies.check(call, is_alone=len(calls) == 1)
            if len(calls) == 1 and call.reply and call.reply["status"] == "ok":
                self.books.check_read(call.request, call.reply)
                self.shelves.check_read(call.request, call.reply)
                self.answers.note_read(call.request, call.reply)

    def _note_import(self, request):
        """The last part of an import stands for all of them."""
        parts = self.uploads[request.get("upload", request["reason"])]
        parts[request.get("part", 1)] = request.get("events", [])
        self.calendars[request["reason"]] = [event for part in parts.values() for event in part]
        self.seen["imports in parts"] += len(parts) > 1

    def _judge(self, group):
        """The entries of one cause. Invariants hold after all of them, not after each."""
        if leap := group[0][1].get("leap"):
            self.books.set_back(leap["began"], leap["length"])
            self.set_back(leap["began"], leap["length"])
        cause = group[0][1].get("request", {})
        moves = [move for entry, body in group if (move := self.apply(entry, body, cause))]
        for move in moves:
            self.books.post(move)
            self.past.note(move)
        for move in moves:
            acts.check(self, move)
            self.answers.check(move)
            self.past.check(move)
            self.books.check(move)
            self.shelves.check(move)

    def finish(self, bank_record, whole_log):
        chain.verify(self.store_id, whole_log)
        require([entry.hash for entry in whole_log] == self.hashes, "the log was rewritten")
        money.check_bank(self, bank_record)
        for state in self.states.values():
            is_booked = state.op == "book" and state.status == "granted"
            require(is_booked or not state.is_open, "nobody could clear it", state)
        require(not any(self.books.held.values()), "money is held for ever", self.books.held)
