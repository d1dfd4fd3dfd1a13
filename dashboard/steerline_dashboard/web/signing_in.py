"""Signing in puts an API key in a cookie that the page's scripts cannot read."""

from urllib.parse import urlencode, urlsplit

from grpc import StatusCode
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from steerline import SteerlineError
from steerline.v1.roles_pb2 import ROLE_RATER
from steerline_dashboard import gateway
from steerline_dashboard.ui.text import STYLE, sentence

_COOKIE_SECONDS = 30 * 24 * 3600
_MOST_FORM_BYTES = 64 * 1024

_FORM = Markup("""<form class="sl-sign-in" method="post" action="/sign-in">
<h1>Sign in to Steerline</h1>
<p class="sl-problem" role="alert">{problem}</p>
<label for="sl-key">API key</label>
<input id="sl-key" name="key" type="password" autocomplete="current-password" required autofocus>
<input name="to" type="hidden" value="{to}">
<button>Sign in</button>
<p class="sl-muted">An admin makes one with <code>steerline keys create NAME --role analyst</code>.
Raters open their personal link.</p>
</form>""")
# A link has its key after the `#`, which browsers send to no server, and so to no log.
_PAGE = Markup("""<!doctype html><html lang="en" class="sl-plain"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Steerline</title><style>{style}</style>{form}
<script>
const key = new URLSearchParams(location.hash.slice(1)).get("key");
if (key) {{
  history.replaceState(null, "", "/sign-in");
  document.forms[0].key.value = key;
  document.forms[0].submit();
}}
</script></html>""")


def form(to: str, problem: str = "") -> Markup:
    return _FORM.format(to=to, problem=problem)


def link(key: str, to: str = "/") -> str:
    """A path that signs in whoever opens it."""
    return f"/sign-in?{urlencode({'to': to})}#{urlencode({'key': key})}"


def cookie_name(host: str, *, rater: bool = False) -> str:
    """A rater's is apart, so that an analyst can try a personal link and stay signed in."""
    # Browsers share cookies among a host's ports, where other dashboards may listen.
    return f"steerline_{'rater' if rater else 'key'}_{urlsplit(f'//{host}').port or ''}"


async def _show(request: Request) -> Response:
    return _page(request.query_params.get("to", "/"))


async def _sign_in(request: Request) -> Response:
    sent = await request.form(max_files=0, max_fields=2, max_part_size=_MOST_FORM_BYTES)
    key, to = str(sent.get("key", "")).strip(), _own_path(str(sent.get("to", "")))
    try:
        identity = await run_in_threadpool(gateway.identify, key)
    except SteerlineError as error:
        status = 503 if error.code == StatusCode.UNAVAILABLE else 401
        return _page(to, sentence(error.message), status)
    if (is_rater := identity.role == ROLE_RATER) and urlsplit(to).path != "/rate":
        to = "/rate"
    response = RedirectResponse(to, 303)
    response.set_cookie(
        cookie_name(request.url.netloc, rater=is_rater),
        key,
        max_age=_COOKIE_SECONDS,
        httponly=True,
        samesite="strict",
        secure=gateway.site().is_public or request.url.scheme == "https",
    )
    return response


async def _sign_out(request: Request) -> Response:
    is_rater = "rater" in request.query_params
    response = RedirectResponse("/rate" if is_rater else "/", 303)
    response.delete_cookie(cookie_name(request.url.netloc, rater=is_rater))
    return response


def _own_path(path: str) -> str:
    """Browsers take `//host` and `/\\host` for another site."""
    return path if path.startswith("/") and path[1:2].isalpha() else "/"


def _page(to: str, problem: str = "", status: int = 200) -> Response:
    return HTMLResponse(_PAGE.format(style=STYLE, form=form(to, problem)), status)


ROUTES = [
    Route("/sign-in", _show),
    Route("/sign-in", _sign_in, methods=["POST"]),
    Route("/sign-out", _sign_out, methods=["POST"]),
]
