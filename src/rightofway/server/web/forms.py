"""What a card's form means: the request that it sends, and whether that was sent before."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from rightofway.api import review_answers
from rightofway.audit import open_work
from rightofway.engine.core import Engine
from rightofway.server.replies import HttpError
from rightofway.server.web.cards import Card, mark_of, money
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError

_BUTTON = re.compile(r"(approve|lower|reject|reject_all|done|failed):([0-9]{1,4})")


class Form:
    """A posted form. It picks a side by position, so it can name no other request."""

    def __init__(self, fields: dict[str, str]) -> None:
        self.fields = fields
        pressed = _BUTTON.fullmatch(fields.get("answer", ""))
        self._button, self._side = (pressed[1], int(pressed[2])) if pressed else ("", 0)
        self._choice = "approve" if self._button == "lower" else self._button
        self._reason = fields.get("reason", "").replace("\r\n", "\n").strip() or None
        self._amount = review_answers.ungrouped(fields.get("amount"))

    def request_for(self, card: Card) -> dict[str, Any]:
        """Returns the request that gives this answer. Raises `HttpError` if it is in any doubt."""
        if self.fields.get("seen") != card.seen:
            message = "Your answer was not recorded: the review has changed. Read it again."
            raise refusal(409, message)
        if self.fields.get("answer") not in card.buttons:
            raise refusal(400, "Press one of the review's buttons.")
        self._check_boxes()
        try:
            sent = review_answers.request_for(
                card.review, self._side, self._choice, reason=self._reason, amount=self._amount
            )
            if self._amount is not None:
                self._read_back(card, parse_amount(self._amount))
        except InvalidValueError as error:
            raise refusal(400, str(error)) from None
        return sent

    def _check_boxes(self) -> None:
        """Refuses a press that contradicts what was typed, such as "only half" with Approve."""
        if self._choice == "approve" and self._reason is not None:
            doubt = "you wrote a reason to reject, and pressed Approve. To approve, clear it."
        elif self._button in ("approve", "reject", "reject_all") and self._amount is not None:
            doubt = "you typed a lower amount. Press the button under it, or clear it."
        elif self._button == "lower" and self._amount is None:
            doubt = "type the amount to approve."
        else:
            return
        raise refusal(400, f"Nothing was recorded: {doubt}")

    def _read_back(self, card: Card, amount: Decimal) -> None:
        """Asks for a second press if the amount is a new one, since 1.250 may mean 1,250."""
        party = card.sides[self._side].party
        if party.amount is None or amount == Decimal(party.amount):
            return
        held, confirmation = Decimal(party.amount), f"{self.fields['answer']} {self._amount}"
        if self._button == "lower" and not 0 < amount < held:
            asked = money(party.amount, party.currency)
            raise refusal(400, f"Approve an amount above zero and no more than the {asked} asked.")
        if self.fields.get("warned") == confirmation:
            return
        # The form is shown again with this field, so that a second press goes through.
        self.fields["warned"] = confirmation
        doubt = review_answers.read_back(amount, party.amount, party.currency)
        raise refusal(409, f"{doubt} If it is right, press again.")

    def was_recorded(self, engine: Engine, review_id: str, person: str) -> bool:
        """Says whether the person has given this very answer, and perhaps lost the reply."""
        marks = self.fields.get("sides", "").split()[self._side :][:1]
        return any(
            ("reject_all" if sent.get("all") else sent.get("outcome", sent["op"])) == self._choice
            and [mark_of(sent.get("id", ""))] == marks
            and _is_same_amount(sent.get("amount"), self._amount)
            for sent in open_work.answers_by(engine, review_id, person)
        )


def refusal(code: int, message: str) -> HttpError:
    return HttpError.because(code, "invalid_request", message, "")


def _is_same_amount(logged: object, typed: str | None) -> bool:
    if logged is None or typed is None:
        return logged is typed
    try:
        return parse_amount(logged) == parse_amount(typed)
    except InvalidValueError:
        return False
