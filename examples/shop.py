"""A shop's backend, whose product pages suggest a query: `uvicorn examples.shop:app`.

Each user is in one arm of the experiment `search-box`; docs/queries.md sets it up.
"""

import logging
import os
import uuid
from html import escape
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from steerline import Client, Credentials, SteerlineError
from steerline.v1.events_pb2 import Click, Impression

EXPERIMENT = os.getenv("SHOP_EXPERIMENT", "search-box")
BUDGET_SECONDS = float(os.getenv("SHOP_BUDGET_SECONDS", "0.05"))
client = Client(os.getenv("STEERLINE_ADDRESS", "127.0.0.1:50051"), Credentials.from_environment())


def report(event: Impression | Click) -> BackgroundTask:
    """Once the page has gone out. A busy shop would send its events in batches."""
    return BackgroundTask(client.experiments.report, EXPERIMENT, [event], timeout=5)


def product(request: Request) -> Response:
    item, user = request.path_params["item"], request.cookies.get("user") or uuid.uuid4().hex
    try:
        got = client.queries.suggest(
            item_id=item, experiment=EXPERIMENT, user_id=user, n=1, timeout=BUDGET_SECONDS
        )
    except SteerlineError as error:  # A page never fails for want of a suggestion.
        logging.warning("No suggestion: %s", error)
        page = HTMLResponse(f"<h1>{escape(item)}</h1>")
    else:
        link = '<a href="/search?{}">{}</a>'.format
        asks = ((urlencode({"q": q.text, "shown": got.impression.id}), q.text) for q in got.queries)
        box = "".join(link(escape(query), escape(text)) for query, text in asks)
        page = HTMLResponse(f"<h1>{escape(item)}</h1>{box}", background=report(got.impression))
    page.set_cookie("user", user, max_age=365 * 86_400, httponly=True)
    return page


def search(request: Request) -> Response:
    # With the impression's id as its own, a click that is sent twice counts once.
    shown = request.query_params.get("shown")
    clicked = report(Click(id=shown, impression_id=shown)) if shown else None
    return PlainTextResponse(f"Results for {request.query_params.get('q')}", background=clicked)


app = Starlette(routes=[Route("/products/{item}", product), Route("/search", search)])
