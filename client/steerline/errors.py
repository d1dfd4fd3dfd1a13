"""The one error type, which crosses every hop as a gRPC status."""

from grpc import StatusCode


class SteerlineError(Exception):
    """A failure with a gRPC status code and a message meant for the caller."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> SteerlineError:
    """An INVALID_ARGUMENT error. Its message names the field, the bound and the given value."""
    return SteerlineError(StatusCode.INVALID_ARGUMENT, message)
