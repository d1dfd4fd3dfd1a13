"""Tables, as HTML: their text is literal, wraps, can be searched and is read aloud."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

import streamlit as st
from markupsafe import Markup

from steerline.calls import request_type
from steerline.requests import M, build
from steerline_dashboard import session

PAGE_SIZE = 20
MOST_CHOICES = 500
"""How many of the newest names a list to choose from has. An older one can be typed."""


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numeric: Collection[str] = (),
    name: str = "",
    css_class: str = "",
) -> None:
    """`numeric` columns are set to the right. `name` is for screen readers."""
    sides = ["sl-number" if column in numeric else "" for column in columns]

    def line(tag: str, cells: Sequence[object]) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        filled = (cell.format(tag, *each) for each in zip(sides, cells, strict=True))
        return Markup("<tr>{}</tr>").format(Markup().join(filled))

    body = Markup().join(line("td", row) for row in rows)
    html = Markup(
        '<div class="sl-table {}"><table aria-label="{}"><thead>{}</thead><tbody>{}</tbody></table>'
        "</div>"
    )
    st.html(html.format(css_class, name, line("th", columns), body))


def bar(done: int, total: int) -> Markup:
    html = Markup('<progress class="sl-bar" value="{}" max="{}"></progress>')
    return html.format(done, total or 1)


class Pager:
    """One page of a list RPC. The URL has the tokens of the pages up to this one, under `key`."""

    def __init__(self, key: str = "page", size: int = PAGE_SIZE) -> None:
        self._key = key
        self._size = size
        self._next = ""

    @property
    def number(self) -> int:
        """From 0."""
        return len(self._tokens)

    def fetch(self, rpc: str, reply_type: type[M], **fields: Any) -> M:
        token = self._tokens[-1] if self._tokens else None
        request = build(request_type(rpc), page_size=self._size, page_token=token, **fields)
        reply: Any = session.client().call(rpc, request, reply_type)
        self._next = reply.next_page_token
        return cast(M, reply)

    def buttons(self) -> None:
        """Goes under the table."""
        tokens = self._tokens
        if not (tokens or self._next):
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            self._button("Previous", tokens[:-1], disabled=not tokens)
            st.caption(f"Page {self.number + 1}", width="content")
            self._button("Next", [*tokens, self._next], disabled=not self._next)

    def restart(self) -> None:
        """For a filter's `on_change`."""
        self._turn([])

    @property
    def _tokens(self) -> list[str]:
        return st.query_params.get_all(self._key)

    def _button(self, label: str, tokens: list[str], *, disabled: bool) -> None:
        key = f"_{self._key}_{label}"
        st.button(label, key=key, on_click=self._turn, args=(tokens,), disabled=disabled)

    def _turn(self, tokens: list[str]) -> None:
        if tokens:
            st.query_params[self._key] = tokens
        else:
            st.query_params.pop(self._key, None)
