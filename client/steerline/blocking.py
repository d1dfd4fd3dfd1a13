"""Lets code that is written once, as coroutines, serve the sync client too.

Under the sync client nothing ever suspends, so a coroutine runs to its end with no event loop.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import closing
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from steerline.calls import Sent
from steerline.requests import M, Options
from steerline.v1.generation_pb2 import GenerateRequest

if TYPE_CHECKING:
    from steerline.client import Client

P = ParamSpec("P")
T = TypeVar("T")


class NeverSuspending:
    """A sync client, with the async client's signatures."""

    def __init__(self, client: "Client") -> None:
        self._client = client

    async def call(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> M:
        return self._client.call(rpc, sent, reply_type, timeout)

    async def replies(self, rpc: str, sent: Sent, reply_type: type[M]) -> AsyncGenerator[M, None]:
        with closing(self._client.replies(rpc, sent, reply_type)) as replies:
            for reply in replies:
                yield reply

    async def build_request(self, prompt: str | None, options: Options) -> GenerateRequest:
        return self._client.build_request(prompt, options)


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self.coroutines, *args, **kwargs))

    return call


def iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self.coroutines, *args, **kwargs)
        try:
            while True:
                yield _finish(items.asend(None))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return call


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("a call of the sync client tried to suspend")
