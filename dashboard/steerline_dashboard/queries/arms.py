"""Each arm's queries for one product, side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from steerline import SteerlineError
from steerline.query_arms import FROM_THE_LOG, arm_name
from steerline.v1.queries_pb2 import SuggestedQuery
from steerline.v1.query_service_pb2 import ItemCatalogue, SuggestQueriesResponse
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard import session
from steerline_dashboard.ui import text
from steerline_dashboard.ui.marks import chip

Ask = Callable[[], SuggestQueriesResponse]

_MOST_QUERIES = 5
_ABOUT = {
    "item2query": "What shoppers typed before they clicked on it",
    "item2item2query": "What they typed for the most similar items",
    "extractive": "The title's entities, in the usual order",
    "generated": "Written from the title by a model",
}


def serving(catalogue: ItemCatalogue) -> list[Variant]:
    own = (each.variant for each in catalogue.variants if each.serving)
    return sorted(own, key=lambda variant: variant.queries.arm)


def label(variant: Variant) -> Markup:
    return chip(variant, arm_name(variant.queries.arm))


def for_item(catalogue: ItemCatalogue, item_id: str) -> None:
    ask = partial(session.client().queries.suggest, item_id=item_id, n=_MOST_QUERIES, wait=True)
    _show({_heading(each): partial(ask, variant=each.name) for each in serving(catalogue)})


def try_title(catalogue: ItemCatalogue | None) -> None:
    first, second = st.columns([2, 1])
    title = first.text_input(
        "Title",
        placeholder="Oakfield Brown Leather Messenger Bag",
        key="title",
        bind="query-params",
    )
    types = second.text_input(
        "Entity types", placeholder="colour, material, product", key="types", bind="query-params"
    )
    if not (title and title.strip()):
        return
    ask = partial(session.client().queries.suggest, title, n=_MOST_QUERIES)
    asks: dict[Markup, Ask] = {}
    for variant in serving(catalogue) if catalogue else ():
        own_types = None if variant.queries.arm in FROM_THE_LOG else types
        asks[_heading(variant)] = partial(ask, variant=variant.name, types=own_types)
    for arm in () if catalogue else ("extractive", "generated"):
        asks[_about(text.strong(arm), arm)] = partial(ask, arm=arm, types=types)
    _show(asks)


def _heading(variant: Variant) -> Markup:
    return _about(text.strong(label(variant)), arm_name(variant.queries.arm))


def _about(name: Markup, arm: str) -> Markup:
    return Markup("<header><div>{}<br>{}</div></header>").format(name, text.muted(_ABOUT[arm]))


def _show(asks: Mapping[Markup, Ask]) -> None:
    with st.spinner("Making queries"):
        cards = [Markup("<section>{}{}</section>").format(h, _answer(a)) for h, a in asks.items()]
    grid = Markup('<div class="sl-texts" style="--across:{}">{}</div>')
    st.html(grid.format(len(cards), Markup().join(cards)))


def _answer(ask: Ask) -> Markup:
    """One arm's failure leaves the others standing."""
    try:
        reply = ask()
    except SteerlineError as error:
        return text.notice_html(text.sentence(error.message), "error")
    if reply.fallback:
        note = text.joined(text.badge("fallback", "warning"), text.muted("It has none of its own."))
        return Markup("<p>{}</p>{}").format(note, _lines(reply.queries[:1]))
    return _lines(reply.queries)


def _lines(queries: Sequence[SuggestedQuery]) -> Markup:
    line = Markup("<p>{}<br><small>{}</small></p>")
    return Markup().join(line.format(text.literal(q.text), text.muted(_facts(q))) for q in queries)


def _facts(query: SuggestedQuery) -> str:
    found = f"finds {query.found_count:,}" * query.HasField("found_count")
    return " · ".join(filter(None, [", ".join(query.types), found]))
