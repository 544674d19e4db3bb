"""Gates and standing instructions: the reviews that hold an admitted request, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

import msgspec

from rightofway.policy.admission import Admitted, self_approval
from rightofway.policy.gates import REFUSED_BEFORE, Gate, answering_queue, last_gate
from rightofway.policy.model import Caller, Policy
from rightofway.policy.queues import INSTRUCTIONS
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Instruction
from rightofway.protocol.reviews import ALL_INSTRUCTIONS, InstructRequest
from rightofway.state import instalments, proposals, reviews, tickets
from rightofway.state.context import INSTRUCTION_CANCELLED, INSTRUCTION_EXPIRED, Answered, Context
from rightofway.state.effects import Effects
from rightofway.state.tickets import ListedGate, Review, Ticket
from rightofway.store.base import Reader
from rightofway.values.times import format_time

# A gate, and the instruction behind it if it has one.
Stop = tuple[Gate, Ticket | None]


def load_instructions(reader: Reader, now: int) -> list[Ticket]:
    """The instructions in force."""
    standing = tickets.open_on(reader, ALL_INSTRUCTIONS)
    return [each for each in standing if each.expires is None or each.expires > now]


def instruction_terms(instruction: Ticket) -> InstructRequest:
    return cast(InstructRequest, instruction.request)


def instructions_holding(
    standing: Sequence[Ticket], request: Request, executor: str | None
) -> list[Ticket]:
    """The instructions that cover the request's author or executor. A person is exempt."""
    if not standing or request.agent is None:
        return []
    agents = {request.agent, executor or request.agent}
    return [
        each
        for each in standing
        if instruction_terms(each).holds(request)
        and any(map(instruction_terms(each).addresses, agents))
    ]


def instruction_words(instruction: Ticket) -> str:
    text = instruction_terms(instruction).text
    return f' ("{text}")' if text else ""


def describe_instruction(instruction: Ticket) -> Instruction:
    own = instruction_terms(instruction)
    return Instruction(
        id=instruction.id,
        instructor=instruction.author,
        text=own.text,
        to=own.to,
        actions=own.actions,
        exceptions=own.exceptions,
        since=format_time(instruction.arrived),
        expires=instruction.decision.expires,
    )


def clear(
    effects: Effects,
    ticket: Ticket,
    admitted: Admitted,
    refused: str | None = None,
    unapproved: int = 0,
    last: Sequence[Gate] = (),
    foresee: Callable[[], list[Stop]] = list,
) -> bool:
    """True if no gate holds the ticket. Otherwise it is now pending, expired or denied.

    `refused` is the id of a request like this one that a person has refused. `unapproved` is the
    money that counts towards the approval threshold besides the ticket's own. `last` are the
    handler's own gates, which come after the policy's. `foresee` gives the reviews that the handler
    will hold afterwards, which are only listed here.
    """
    if ticket.review is not None:
        _notice_lifting(effects, ticket, ticket.review)
    gates = ahead(effects, ticket, admitted, refused, unapproved)
    gates += [(gate, None) for gate in last]
    if not gates:
        return True
    listed = gates + foresee()
    return all(
        hold(effects, ticket, *each, later=listed[index + 1 :]) for index, each in enumerate(gates)
    )


def ahead(
    effects: Effects, ticket: Ticket, admitted: Admitted, refused: str | None, unapproved: int = 0
) -> list[Stop]:
    """The gates that `clear` would put in front of the ticket, for an earlier review to list."""
    if refused is not None:
        effects.repeats[ticket.id] = refused
    return _gates(effects.context, ticket, admitted, refused, unapproved)


def list_later(ticket: Ticket, later: Sequence[Stop]) -> None:
    """Lists in a ticket's new review the gates that are still to come, and says so."""
    assert ticket.review is not None
    ticket.review.listed = [
        ListedGate(
            token=gate.token or gate.rule,
            rule=gate.rule,
            reason=gate.reason.rstrip("."),
            queue=gate.queue,
            evidence=list(gate.evidence),
            instructor=instruction.author if instruction else None,
        )
        for gate, instruction in later
        if (gate.token or gate.rule) not in ticket.passed
    ]
    if ticket.status == "pending":
        for each in ticket.review.listed:
            ticket.decision.message += f" It also needs a review, since {each.reason}."


def vouch(ticket: Ticket, review: Review, last_signer: str) -> None:
    """Keeps an approved review's signatures for the later gates that it listed.

    A signature that came from an earlier review is left out, since its giver never read this list.
    """
    earlier = [each for each in ticket.vouched if each.token == review.gate]
    carried = {name for each in earlier for name in (*each.people, *each.agents)} - {last_signer}
    readers = [name for name in review.signed if name not in carried]
    agents = [name for name in readers if name in review.signed_as_agent]
    people = [name for name in readers if name not in agents]
    ticket.vouched += [
        msgspec.structs.replace(each, review=review.id, people=people, agents=agents)
        for each in review.listed
    ]


def cover(effects: Effects, ticket: Ticket, gate: Gate, review: Review) -> bool:
    """Signs a gate's drafted review for those who vouched for it. True if that passes the gate."""
    policy = effects.context.policy
    signers = _earlier_signers(policy, ticket, gate, review)
    for name, (_, answered) in signers.items():
        effects.record(ticket, "covered", {"gate": review.gate, "by": name, "review": answered})
    review.signed = list(signers)
    review.signed_as_agent = [name for name, (who, _) in signers.items() if not who.is_person]
    if len(signers) < reviews.signatures(policy, review):
        return False
    reviews.pass_gate(effects, ticket, review, "approved")
    return True


def _earlier_signers(
    policy: Policy, ticket: Ticket, gate: Gate, review: Review
) -> dict[str, tuple[Caller, str | None]]:
    """Those who approved a review that listed this gate, and may pass it, with that review."""
    return {
        caller.name: (caller, listed.review)
        for listed in ticket.vouched
        if listed.token == review.gate and set(gate.evidence) <= set(listed.evidence)
        for caller in (
            *(policy.identify(None, name) for name in listed.people),
            *(policy.identify(name, None) for name in listed.agents),
        )
        if caller is not None and reviews.may_sign(policy, caller, ticket, review)
    }


def _notice_lifting(effects: Effects, ticket: Ticket, review: Review) -> None:
    """Ends a review whose instruction is over, so that the log says why the wait ended."""
    if review.instructor is None or review.gate in map(_token, effects.context.instructions):
        return
    ran_out = review.basis == "ttl" and effects.context.now >= (review.deadline or 0)
    effects.end_review(ticket, INSTRUCTION_EXPIRED if ran_out else INSTRUCTION_CANCELLED)


def _token(instruction: Ticket) -> str:
    return f"instruction:{instruction.id}@{instruction.arrived}"


def would_hold(context: Context, ticket: Ticket, admitted: Admitted, refused: str | None) -> bool:
    """Whether `clear` would find a gate that the ticket has not passed. Changes nothing."""
    every = _gates(context, ticket, admitted, refused)
    return any((gate.token or gate.rule) not in ticket.passed for gate, _ in every)


def _gates(
    context: Context, ticket: Ticket, admitted: Admitted, refused: str | None, unapproved: int = 0
) -> list[Stop]:
    """The ticket's gates in order, each with the instruction behind it, if it has one."""
    request = ticket.request
    if context.observes(request):
        return [(gate, None) for gate in admitted.hard_gates]
    found: list[Stop] = []
    for each in instructions_holding(context.instructions, request, ticket.executor):
        reason = f"{each.author} said to hold this{instruction_words(each)}"
        found.append((Gate("instruction", reason, INSTRUCTIONS, _token(each)), each))
    gates = list(admitted.hard_gates)
    if refused is not None and not admitted.caller.is_person:
        reason = f"a person refused a request like it ({refused})"
        gates.append(Gate(REFUSED_BEFORE, reason, evidence=(refused,), may_proceed=False))
    total = instalments.total_of(context.policy, context.marks, request)
    gates += last_gate(
        context.policy,
        request,
        admitted.facts,
        confirms=admitted.confirms,
        precedent=context.precedent,
        unapproved=unapproved,
        total=total.amount if total else None,
    )
    return found + [(gate, None) for gate in gates]


def hold(
    effects: Effects,
    ticket: Ticket,
    gate: Gate,
    instruction: Ticket | None = None,
    *,
    later: Sequence[Stop] = (),
) -> bool:
    """True if the ticket is past this gate. Otherwise it is now pending, expired or denied.

    `later` are the gates after this one, which its review lists.
    """
    context = effects.context
    token = gate.token or gate.rule
    if token in ticket.passed:
        return True
    if ticket.review is not None and ticket.review.gate == token:
        return False

    if (queue := answering_queue(context.policy, ticket.request, gate)) is None:
        effects.deny(ticket, self_approval(gate))
        return False
    review = _draft(effects, ticket, gate._replace(queue=queue), instruction)
    if cover(effects, ticket, gate, review):
        return True
    effects.move(ticket, "pending", gate.rule, "", reviews.WAIT)
    reviews.attach(effects, ticket, review)
    assert ticket.review is not None
    ticket.review.signed = review.signed
    if instruction is not None:
        _log_hold(effects, ticket, review, instruction)
    who = reviews.answerers(context.policy, ticket)
    ticket.decision.message = f"It waits for {who}, since {gate.reason.rstrip('.')}."
    list_later(ticket, later)
    # An instruction's timeout counts from the instruction, so it may have passed already.
    if review.deadline is not None and review.deadline <= context.now:
        verdict = reviews.time_out(effects, [ticket], context.now)
        if verdict is not None:
            effects.end_review(ticket, verdict)
            return reviews.conclude(effects, Answered(ticket, verdict, review), ())
        return False
    # Work that can be undone and can wait does not interrupt the one who asked for quiet.
    can_wait = (
        proposals.may_proceed(context.policy, ticket.request) and ticket.request.urgency == "low"
    )
    if instruction is None or not can_wait:
        reviews.notify(effects, ticket, review, "opened")
    return False


def _draft(effects: Effects, ticket: Ticket, gate: Gate, instruction: Ticket | None) -> Review:
    context = effects.context
    review = reviews.draft(
        context,
        ticket,
        "gate",
        gate.rule,
        gate.queue,
        f"It needs a review, since {gate.reason.rstrip('.')}.",
        gate=gate.token or gate.rule,
        may_proceed=gate.may_proceed,
    )
    if instruction is not None:
        review.instructor, review.since = instruction.author, instruction.arrived
        if instruction.expires is None:
            reviews.schedule(context, review)
        else:
            # The instruction's own end lets the ticket go on, whatever `on_timeout` says.
            review.timeout, review.basis = instruction.expires - instruction.arrived, "ttl"
            review.deadline = instruction.expires
    return review


def _log_hold(effects: Effects, ticket: Ticket, review: Review, instruction: Ticket) -> None:
    hold = {
        "review": review.id,
        "instruction": instruction.id,
        "text": instruction_terms(instruction).text,
        "since": format_time(instruction.arrived),
        "urgent": ticket.request.urgency,
        "reversible": proposals.reversibility(effects.context.policy, ticket.request),
    }
    effects.record(ticket, "held_by", hold)
