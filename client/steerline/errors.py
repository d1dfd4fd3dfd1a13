"""The one error type, which crosses every hop as a gRPC status."""

from collections.abc import Iterator
from contextlib import contextmanager

from grpc import StatusCode

# The names of a status's trailing metadata.
REQUEST_ID = "x-request-id"
RETRY_AFTER = "retry-after-ms"


class SteerlineError(Exception):
    """A failure with a gRPC status code and a message meant for the caller."""

    request_id: str | None = None
    """Under which the servers logged the call."""
    retry_seconds: float | None = None
    """If the call was past a limit of its key, how long to wait."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> SteerlineError:
    """An INVALID_ARGUMENT error. Its message names the field, the bound and the given value."""
    return SteerlineError(StatusCode.INVALID_ARGUMENT, message)


def unable(message: str) -> SteerlineError:
    """A FAILED_PRECONDITION error: the request is sound, and something else must change first."""
    return SteerlineError(StatusCode.FAILED_PRECONDITION, message)


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Puts where it happened before the message of an error."""
    try:
        yield
    except SteerlineError as error:
        raise SteerlineError(error.code, f"{place}: {error.message}") from None
