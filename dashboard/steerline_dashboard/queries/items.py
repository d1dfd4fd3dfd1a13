"""A catalogue's items, with what each arm has stored for them."""

import base64
from typing import Any

import streamlit as st
from markupsafe import Markup

from steerline.v1.query_service_pb2 import ItemCatalogue, ListedItem, ListItemsResponse
from steerline_dashboard import session
from steerline_dashboard.queries import arms
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.tables import Pager, table

_MOST_CLICKS = 20


def show_list(catalogue: ItemCatalogue) -> None:
    pager, variants = Pager(size=10), arms.serving(catalogue)
    bound: dict[str, Any] = {"bind": "query-params", "on_change": pager.restart}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        search = st.text_input(
            "Search", placeholder="An id, or part of a title", key="search", **bound
        )
        segment = st.segmented_control("Segment", ["head", "tail"], key="segment", **bound)
    asked = {"catalogue": catalogue.name, "search": search or None, "segment": segment}
    listed = pager.fetch("ListItems", ListItemsResponse, **asked).items
    if not listed:
        return text.empty("No such item", "Search for an id, or for part of a title.")
    pages = [pager.fetch("ListItems", ListItemsResponse, variant=v.name, **asked) for v in variants]
    stored = [{each.item.id: each for each in page.items} for page in pages]
    rows = [
        [
            links.link(each.item.title, "queries", catalogue=catalogue.name, item=each.item.id),
            text.badge(each.segment, "info" if each.segment == "head" else "plain"),
            *(_best(own.get(each.item.id, ListedItem())) for own in stored),
        ]
        for each in listed
    ]
    table(["Item", "Segment", *map(arms.label, variants)], rows, name="Items")
    pager.buttons()


def show_one(catalogue: ItemCatalogue, item_id: str) -> None:
    item = session.client().queries.get_item(catalogue.name, item_id)
    is_head = any(row.clicks for row in item.clicks)
    with st.container(horizontal=True, vertical_alignment="center"):
        text.heading(
            item.title,
            item.id,
            item.category,
            "head" if is_head else "tail",
            above=links.link(f"← {catalogue.name}", "queries", catalogue=catalogue.name),
        )
        if item.image:
            # The browser tells JPEG, PNG and WebP apart by itself, and nothing is decoded here.
            picture = Markup(
                '<img alt="The main image" height="96" src="data:image/png;base64,{}">'
            )
            st.html(picture.format(base64.b64encode(item.image).decode()), width="content")
    if arms.serving(catalogue):
        arms.for_item(catalogue, item_id)
    else:
        text.empty("No arms yet", "Train the catalogue, and its four arms show here.")
    st.subheader("What shoppers typed", anchor=False)
    if not item.clicks:
        return text.footnotes("The log has no click on this item.")
    rows = [
        [text.literal(row.query), f"{row.clicks:,g}", f"{row.conversions:,g}"]
        for row in item.clicks[:_MOST_CLICKS]
    ]
    columns = ["Query", "Clicks", "Conversions"]
    with st.container(width=640):
        table(columns, rows, numeric=columns[1:], name="Clicks")
    if more := len(item.clicks) - len(rows):
        text.footnotes(f"And {more:,} more.")


def _best(listed: ListedItem) -> str:
    stored = listed.stored
    if stored.error:
        return text.joined(text.badge("failed", "error"), text.muted(stored.error))
    if stored.queries and not stored.fallback:
        return text.literal(stored.queries[0].text)
    return text.muted("none" if listed.HasField("stored") else "not made yet")
