"""The wrapper's own client, and how the wrapped server's questions and news reach it."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import TaskGroup
from mcp.server import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import event_from_wire
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

Context = ServerRequestContext[Any, Any]

_ANSWERS: dict[str, Any] = {
    "roots/list": types.ListRootsResult,
    "elicitation/create": types.ElicitResult,
    # The wider of sampling's two results.
    "sampling/createMessage": types.CreateMessageResultWithTools,
}
# Progress goes with its own call, and these concern one connection only.
_NOT_PASSED = ("notifications/progress", "notifications/subscriptions/acknowledged")
_RESERVED = "io.modelcontextprotocol/"
NO_ANSWER = types.ErrorData(code=types.REQUEST_TIMEOUT, message="The client gave no answer.")


def is_stateless(ctx: Context) -> bool:
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS


@dataclass(eq=False)
class _Exchange:
    """One request. A stateless client sends it again with each answer, and `ctx` is the latest."""

    ctx: Context
    subject: object = None
    state: str = field(default_factory=lambda: os.urandom(16).hex())
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    outcome: Any = None


@dataclass(eq=False)
class _Question:
    request: types.InputRequest
    # None until a request takes it up, if the server did not say which one it belongs to.
    exchange: _Exchange | None
    answer: Any = None
    closed: anyio.Event = field(default_factory=anyio.Event)


_current: ContextVar[_Exchange | None] = ContextVar("rightofway.exchange", default=None)


class Downstream:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._tasks: TaskGroup
        self._questions: dict[str, _Question] = {}
        # The exchanges that have put a question to a stateless client, by their `state`.
        self._paused: dict[str, _Exchange] = {}
        self._changed = anyio.Event()
        self._is_gone = False
        # Set only for a client that shook hands. A stateless one cannot be sent a request.
        self.session: ServerSession | None = None
        self.subscribed: set[str] = set()
        self.changes = InMemorySubscriptionBus()

    async def hear(self, message: Any) -> None:
        if isinstance(message, Exception) or message.method in _NOT_PASSED:
            return
        if self.session is not None:
            is_update = isinstance(message, types.ResourceUpdatedNotification)
            if not is_update or message.params.uri.startswith(tuple(self.subscribed)):
                await self.session.send_notification(message)
            return
        params = message.model_dump(by_alias=True, mode="json").get("params")
        if (event := event_from_wire(message.method, params)) is not None:
            await self.changes.publish(event)

    async def ask(self, request: types.InputRequest, is_in_reply: bool) -> Any:
        """The client's answer to the server's request, or an `ErrorData`.

        `is_in_reply` if it came as the reply to the present request, and not by itself.
        """
        if self._is_gone:
            return NO_ANSWER
        if self.session is not None:
            try:
                answer = _ANSWERS[request.method]
                return await self.session.send_request(request, answer, self._seconds)
            except MCPError as error:
                return error.error
        name = os.urandom(8).hex()
        question = self._questions[name] = _Question(
            request, _current.get() if is_in_reply else None
        )
        self._wake()
        try:
            with anyio.move_on_after(self._seconds):
                await question.closed.wait()
        finally:
            del self._questions[name]
        return question.answer or NO_ANSWER

    async def serve(self, ctx: Context, params: Any, work: Callable[[], Awaitable[Any]]) -> Any:
        """What `work` returns, or the questions that a stateless client must answer first.

        The work goes on across those rounds, so that a guarded call is one attempt.
        """
        if not is_stateless(ctx):
            _current.set(_Exchange(ctx))
            return await work()
        exchange = self._resume(ctx, params)
        if exchange is None:
            exchange = _Exchange(ctx, _subject(ctx, params))
            self._tasks.start_soon(self._work, exchange, work)
        try:
            while exchange.outcome is None:
                if questions := self._take_questions(exchange):
                    self._paused[exchange.state] = exchange
                    return types.InputRequiredResult(
                        input_requests=questions, request_state=exchange.state
                    )
                await self._changed.wait()
        except anyio.get_cancelled_exc_class():
            exchange.scope.cancel()
            raise
        if isinstance(exchange.outcome, Exception):
            raise exchange.outcome
        return exchange.outcome

    def _resume(self, ctx: Context, params: Any) -> _Exchange | None:
        """Finds a paused exchange.

        A client that makes the same call anew gets its question again.
        """
        subject = _subject(ctx, params)
        alike = [each for each in self._paused.values() if each.subject == subject]
        if params.request_state is None:
            alike = [each for each in alike if each.outcome is None]
        elif not (alike := [each for each in alike if each.state == params.request_state]):
            message = "That request has ended. Send it again without its `requestState`."
            raise MCPError(types.INVALID_PARAMS, message)
        if not alike:
            return None
        exchange = self._paused.pop(alike[0].state)
        exchange.ctx = ctx
        for name, answer in (params.input_responses or {}).items():
            if (question := self._questions.get(name)) and question.exchange is exchange:
                question.answer = answer
                question.closed.set()
        return exchange

    def _take_questions(self, exchange: _Exchange) -> dict[str, types.InputRequest]:
        taken = {}
        for name, question in self._questions.items():
            if question.exchange in (None, exchange) and not question.closed.is_set():
                question.exchange, taken[name] = exchange, question.request
        return taken

    async def _work(self, exchange: _Exchange, work: Callable[[], Awaitable[Any]]) -> None:
        _current.set(exchange)
        with exchange.scope:
            try:
                exchange.outcome = await work()
            except Exception as error:
                exchange.outcome = error
        self._wake()
        if exchange.state in self._paused:
            await anyio.sleep(self._seconds)
            self._paused.pop(exchange.state, None)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Runs the calls' tasks.

        After a hang-up, it waits only for calls that were already sent.
        """
        async with anyio.create_task_group() as self._tasks:
            yield
            self._is_gone = True
            for question in self._questions.values():
                question.closed.set()
            self._tasks.cancel_scope.cancel()


def _subject(ctx: Context, params: Any) -> object:
    return ctx.method, params.model_dump(include={"name", "arguments", "uri"})


def call_options() -> dict[str, Any]:
    """The options that pass on the present request: its `_meta`, and where progress goes."""
    exchange = _current.get()
    assert exchange is not None

    async def report(progress: float, total: float | None, message: str | None) -> None:
        await exchange.ctx.session.report_progress(progress, total, message)

    meta = dict((exchange.ctx.params or {}).get("_meta") or {})
    wants_progress = meta.pop("progressToken", None) is not None
    own = {name: each for name, each in meta.items() if not name.startswith(_RESERVED)}
    return {"meta": own or None, "progress_callback": report if wants_progress else None}
