"""Shares one engine among the hosts that are connected to it."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from google.protobuf.message import Message

from steerline.v1.engine_pb2 import (
    EngineCommand,
    EngineEvent,
    EngineGreeting,
    EngineReport,
    Failure,
)
from steerline_workers.hosts.wire import is_last

logger = logging.getLogger(__name__)

# Triton does not say when a stream ends, and asking it costs a call to its process.
_CHECK_SECONDS = 0.1
_STOPPING = Failure(code="UNAVAILABLE", message="Triton is stopping")
_TAKEN_OVER = Failure(code="UNAVAILABLE", message="another worker has taken over the request")


class Session(Protocol):
    def send(self, message: Message) -> None: ...

    def is_gone(self) -> bool: ...

    def close(self) -> None: ...


class Switchboard:
    """An engine's `Channel`. An event goes to its request's session, and all else to every one."""

    def __init__(self) -> None:
        self.greeting: Future[EngineGreeting] = Future()
        self._chores: SimpleQueue[Callable[[], None]] = SimpleQueue()
        # Only the engine's thread touches these.
        self._sessions: set[Session] = set()
        self._owners: dict[str, Session] = {}
        self._commands: deque[EngineCommand] = deque()
        self._next_check = 0.0
        self._draining = False

    def join(self, session: Session) -> None:
        session.send(self.greeting.result())
        self._chores.put(partial(self._sessions.add, session))

    def post(self, session: Session, command: EngineCommand) -> None:
        self._chores.put(partial(self._accept, session, command))

    def drain(self) -> None:
        """Refuses new requests, and ends the engine after the last of the others."""
        self._draining = True

    def greet(self, greeting: EngineGreeting) -> None:
        self.greeting.set_result(greeting)

    def receive(self, *, wait: bool) -> EngineCommand | None:
        while not self._commands:
            if time.monotonic() >= self._next_check:
                self._check_sessions()
            elif wait or not self._chores.empty():
                with contextlib.suppress(Empty):
                    self._chores.get(timeout=_CHECK_SECONDS)()
            else:
                return None
        return self._commands.popleft()

    def send(self, report: EngineReport) -> None:
        events: dict[Session | None, list[EngineEvent]] = {}
        for event in report.events:
            events.setdefault(self._owners.get(event.request_id), []).append(event)
            if is_last(event):
                self._release(event.request_id, event.failure.code or "OK")
        common = {field.name: value for field, value in report.ListFields()}
        common.pop("events", None)
        for session in self._sessions:
            share = EngineReport(**common, events=events.get(session))
            if share.ListFields():
                session.send(share)

    def _accept(self, session: Session, command: EngineCommand) -> None:
        if session not in self._sessions:
            return
        request_id = command.request_id
        owner = self._owners.get(request_id)
        if command.HasField("submit") or command.HasField("file"):
            if self._draining:
                return _refuse(session, request_id, _STOPPING)
            if owner:
                # A worker that was given up for dead, whose stream has not broken yet.
                self._cancel(request_id)
                _refuse(owner, request_id, _TAKEN_OVER)
            self._owners[request_id] = session
        elif command.cancel:
            return self._cancel(request_id) if owner is session else None
        self._commands.append(command)

    def _cancel(self, request_id: str) -> None:
        self._commands.append(EngineCommand(request_id=request_id, cancel=True))
        self._release(request_id, "CANCELLED")

    def _release(self, request_id: str, code: str) -> None:
        if self._owners.pop(request_id, None):
            logger.info("Request ended", extra={"request_id": request_id, "code": code})

    def _check_sessions(self) -> None:
        drained = self._draining and not self._owners
        for session in list(self._sessions):
            if drained or session.is_gone():
                self._sessions.remove(session)
                session.close()
                for request_id in [key for key, owner in self._owners.items() if owner is session]:
                    self._cancel(request_id)
        if drained:
            raise ConnectionError("the engine was asked to stop")
        self._next_check = time.monotonic() + _CHECK_SECONDS


def _refuse(session: Session, request_id: str, failure: Failure) -> None:
    session.send(EngineReport(events=[EngineEvent(request_id=request_id, failure=failure)]))
