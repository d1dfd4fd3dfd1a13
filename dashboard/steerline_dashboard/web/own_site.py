"""Keeps other web sites, which are open in the same browser, away from the dashboard."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from steerline.addresses import is_local
from steerline_dashboard import gateway

# No site may frame a page, and no text on a page can make the browser fetch an image elsewhere.
_POLICY = "frame-ancestors 'none'; img-src 'self' data: blob:; form-action 'self'"


class OwnSiteOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("content-security-policy", _POLICY)
            await send(message)

        if scope["type"] == "lifespan" or not (reason := _objection(Headers(scope=scope))):
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "http":
            await PlainTextResponse(reason, 403)(scope, receive, send)
        else:
            await WebSocketClose()(scope, receive, send)


def _objection(headers: Headers) -> str | None:
    host, origin = headers.get("host", ""), headers.get("origin")
    if origin and origin.partition("://")[2] != host:
        return "This request came from another site. A proxy must pass on the Host header."
    # Any site can point its own name at 127.0.0.1.
    if not (gateway.site().is_public or _is_loopback(host)):
        return "This dashboard answers only to a loopback name. See --behind-tls-proxy."
    return None


def _is_loopback(host: str) -> bool:
    try:
        return is_local(f"{urlsplit(f'//{host}').hostname}:0")
    except ValueError:
        return False
