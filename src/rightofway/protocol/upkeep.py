"""Requests by which people look after a store."""

from __future__ import annotations

from rightofway.protocol import memory
from rightofway.protocol.acts import spell_topic
from rightofway.protocol.base import Request, Speller
from rightofway.values import names
from rightofway.values.errors import InvalidValueError


class Erase(Request, kw_only=True):
    """Removes callers' values about one resource, or one subject of memory, for good."""

    needs = "admin"

    resource: str | None = None
    subject: str | None = None

    @property
    def about(self) -> str:
        """It is no target, since a kind that has left the policy's scope must stay erasable."""
        return self.resource or memory.SUBJECT + memory.spell(self.subject or "")

    def check(self) -> None:
        super().check()
        if (self.resource is None) == (self.subject is None):
            raise InvalidValueError("Name what to erase with one of `resource` and `subject`.")
        if self.subject is not None:
            names.check_label("subject", self.subject)
        else:
            names.check_resource("resource", self.about)

    def respell(self, spell: Speller) -> None:
        kind, _, name = self.about.partition(":")
        if kind == "topic":
            self.resource = f"topic:{spell_topic(name)}"
        elif self.resource is not None:
            self.resource = memory.spell(spell(self.resource))


class Reviewed(Request, kw_only=True):
    """Records that a person has reviewed the log, which restarts `review_every`."""

    needs = "person"
