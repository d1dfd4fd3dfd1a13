"""Gives each call an id, one line in the log and a count."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from steerline.errors import SteerlineError
from steerline_workers.telemetry import metrics

logger = logging.getLogger(__name__)


@dataclass
class Call:
    rpc: str
    log_prompts: bool = False
    seconds_left: Callable[[], float | None] = lambda: None
    """Until its deadline, if it has one."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    facts: dict[str, object] = field(default_factory=dict)
    """More for its line in the log. Never a secret, and a user's text only if allowed."""


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


def code_of(error: BaseException | None) -> str:
    """The status that it leads to. A handler cannot tell a passed deadline from a cancel."""
    if isinstance(error, SteerlineError):
        return error.code.name
    if isinstance(error, Exception):
        return "INTERNAL"
    return "CANCELLED" if error else "OK"


@contextmanager
def recorded(call: Call) -> Iterator[None]:
    start, failure = time.monotonic(), None
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        code = code_of(failure)
        metrics.CALLS.labels(call.rpc, code).inc()
        seconds = round(time.monotonic() - start, 4)
        fields = {"request_id": call.id, "rpc": call.rpc, "code": code, "seconds": seconds}
        if isinstance(failure, SteerlineError) and call.log_prompts:
            fields["error"] = failure.message
        unforeseen = isinstance(failure, Exception) and not isinstance(failure, SteerlineError)
        level = logging.ERROR if unforeseen else logging.INFO
        trace = failure if unforeseen else None
        logger.log(level, "Call ended", extra=fields | call.facts, exc_info=trace)
