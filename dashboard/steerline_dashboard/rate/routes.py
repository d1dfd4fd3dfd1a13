"""RatingService as JSON over HTTP, with the key in the rater's cookie.

Streamlit's own channel will not do: it merges and replays events, and acknowledges none.
"""

from pathlib import Path
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from steerline.errors import SteerlineError, invalid
from steerline.v1 import access_pb2, rating_pb2
from steerline.wording import unknown
from steerline_dashboard import gateway
from steerline_dashboard.web.signing_in import cookie_name

_RPCS = {
    rpc.name: rpc
    for rpc in (
        *rating_pb2.DESCRIPTOR.services_by_name["RatingService"].methods,
        access_pb2.DESCRIPTOR.services_by_name["AccessService"].methods_by_name["GetIdentity"],
    )
}
_MOST_BYTES = 128 * 1024
_PATIENCE_SECONDS = 10


async def _forward(request: Request) -> Response:
    """A failure is a `code` and a `message`."""
    try:
        if not (rpc := _RPCS.get(name := request.path_params["rpc"])):
            raise invalid(unknown("call", name, _RPCS))
        sent = await _read(request, GetMessageClass(rpc.input_type)())
        key = request.cookies.get(cookie_name(request.url.netloc, rater=True), "")
        call, reply_type = gateway.client_for(key).call, GetMessageClass(rpc.output_type)
        reply = await run_in_threadpool(call, name, sent, reply_type, _PATIENCE_SECONDS)
    except SteerlineError as error:
        status = 503 if error.code == StatusCode.UNAVAILABLE else 400
        return JSONResponse({"code": error.code.name, "message": error.message}, status)
    return JSONResponse(json_format.MessageToDict(reply))


async def _read(request: Request, message: Message) -> Message:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_BYTES:
            raise invalid(f"a request may have {_MOST_BYTES} bytes")
    try:
        return json_format.Parse(body, message)
    except json_format.ParseError:
        raise invalid(f"the body must be a {message.DESCRIPTOR.name}, as JSON") from None


class _Scripts(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """Checked on each load, so that an upgrade never leaves a mix of old and new modules."""
        response = super().file_response(*args, **kwargs)
        response.headers["cache-control"] = "no-cache"
        return response


ROUTES = [
    Route("/rater/{rpc}", _forward, methods=["POST"]),
    Mount("/rater/static", _Scripts(directory=Path(__file__).with_name("static"))),
]
