"""Which requests on one resource or topic are rivals, and what each needs to have gone before."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from rightofway.policy.admission import Denial
from rightofway.policy.model import Policy
from rightofway.protocol.acts import ActRequest, DeferRequest, ProposeRequest
from rightofway.protocol.base import Request

# A resource's `once` money actions count as one action, under this name. No action has a colon.
PAYMENT = ":payment"


def moves_money(request: Request) -> bool:
    return isinstance(request, ActRequest) and request.amount is not None


def once_as(policy: Policy, request: Request) -> str | None:
    """The name under which the request may succeed only once, if it has one."""
    if not isinstance(request, ActRequest):
        return None
    once = policy.action_of(request).once
    if moves_money(request):
        return None if once is False else PAYMENT
    return request.action if once else None


def collide(policy: Policy, first: Request, second: Request) -> bool:
    """Whether two requests exclude each other, so that only one may go."""
    if isinstance(first, ProposeRequest) or isinstance(second, ProposeRequest):
        return first.op == second.op
    if isinstance(first, DeferRequest) or isinstance(second, DeferRequest):
        act = second if isinstance(first, DeferRequest) else first
        return isinstance(act, ActRequest) and (
            moves_money(act) or not policy.action_of(act).shared
        )
    if policy.action_of(first).shared or policy.action_of(second).shared:
        once = once_as(policy, first)
        return once is not None and once == once_as(policy, second)
    return True


def collision_class(policy: Policy, request: Request) -> Hashable:
    """All that `collide` reads of a request. Requests of one class collide with the same others."""
    if not isinstance(request, ActRequest):
        return request.op
    is_shared = policy.action_of(request).shared
    return is_shared, moves_money(request), once_as(policy, request)


def check_prerequisites(
    policy: Policy, request: Request, age_of: Callable[[str], int | None]
) -> Denial | None:
    """Applies `only_after`. `age_of` says how long ago an action last succeeded on the resource."""
    action = policy.action_of(request)
    for earlier in action.only_after:
        age = age_of(earlier)
        if age is None or (action.within is not None and age > action.within):
            lately = "" if age is None else f" in the last {action.within}"
            return Denial(
                "only_after",
                f"`{request.name}` comes only after `{earlier}`, which has not succeeded on "
                f"{request.filed_under}{lately}.",
                f"Check the resource. If it is right, send this again once `{earlier}` is done.",
            )
    return None
