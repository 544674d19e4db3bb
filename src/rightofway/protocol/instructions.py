"""Requests that tell agents to wait, and that set how long they do."""

from __future__ import annotations

import msgspec

from rightofway.protocol.base import FollowUpRequest, KeyedRequest, Request, check_ttl
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import Duration

# No resource can be spelt like this, since it has no colon.
ALL_INSTRUCTIONS = "instructions"
# How many waits a calibrated timeout is learnt from, and so the most worth importing.
LATEST_SAMPLES = 5000


class InstructRequest(KeyedRequest, kw_only=True):
    """Tells the agents in `to` (globs) to hold these actions or ops: by default, all."""

    handler = "instructions"
    stays_open = True

    to: list[str]
    actions: list[str] | None = None
    exceptions: list[str] = msgspec.field(default_factory=list, name="except")
    text: str | None = None
    ttl: Duration | None = None

    @property
    def filed_under(self) -> str:
        return ALL_INSTRUCTIONS

    def check(self) -> None:
        super().check()
        if not self.to or self.actions == []:
            raise InvalidValueError(
                'It would hold nothing. Name agents in `to` ("*" for all), and leave `actions` '
                "out to hold every action."
            )
        lists = {"to": self.to, "actions": self.actions or [], "except": self.exceptions}
        for field, values in lists.items():
            if len(values) > limits.PAGE:
                raise InvalidValueError(f"`{field}` lists more than {limits.PAGE} names.")
            for value in values:
                names.check_name(field, value)
        names.check_text("text", self.text)
        check_ttl(self.ttl)

    def addresses(self, agent: str) -> bool:
        return names.first_match(agent, self.to) is not None

    def holds(self, request: Request) -> bool:
        """Whether the request's action is one of those that must wait."""

        def listed(globs: list[str]) -> bool:
            return any(names.first_match(word, globs) for word in (request.name, request.op))

        return (self.actions is None or listed(self.actions)) and not listed(self.exceptions)


class CorrectRequest(FollowUpRequest, kw_only=True):
    """Records that a decision was wrong. `wait` becomes its instructor's or queue's timeout."""

    handler = "calibration"

    wait: Duration | None = None

    def check(self) -> None:
        super().check()
        check_ttl(self.wait, "wait")


class PastWait(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """How long an answer took or, if none came, how long there was none."""

    length: Duration
    answered: bool = True


class CalibrateRequest(Request, kw_only=True):
    """Sets the imported history of an instructor or a queue. Each list replaces the last one."""

    handler = "calibration"
    min_role = "admin"

    instructor: str | None = None
    queue: str | None = None
    # Oldest first.
    waits: list[PastWait] | None = None
    spells: list[Duration] | None = None

    @property
    def subject(self) -> str:
        return f"instructor:{self.instructor}" if self.queue is None else f"queue:{self.queue}"

    def check(self) -> None:
        super().check()
        if (self.instructor is None) == (self.queue is None):
            raise InvalidValueError("Say whose history it is with one of `instructor` and `queue`.")
        field, _, name = self.subject.partition(":")
        names.check_name(field, name)
        if self.waits is None and self.spells is None:
            raise InvalidValueError("`calibrate` needs `waits`, `spells` or both.")
        if max(len(self.waits or ()), len(self.spells or ())) > LATEST_SAMPLES:
            raise InvalidValueError(f"Send only the latest {LATEST_SAMPLES} waits or spells.")
