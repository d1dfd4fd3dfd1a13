"""Text on a page. A `str` always shows as typed; only `Markup` is HTML.

Streamlit reads Markdown in `st.write`, alerts, captions, labels and tooltips, so they take only
our own words, or a name that went through `label`.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.resources import files
from typing import Literal

import streamlit as st
from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup

Tone = Literal["plain", "info", "good", "warning", "error"]

STYLE = Markup(files(__package__).joinpath("style.css").read_text("utf-8"))

_UNITS = {"day": 86400, "hour": 3600, "minute": 60}


def literal(text: str) -> Markup:
    """A prompt or an output, with its spaces and line breaks."""
    return Markup('<span class="sl-literal" dir="auto">{}</span>').format(text)


def muted(text: str) -> Markup:
    return Markup('<span class="sl-muted">{}</span>').format(text)


def specs(found: Iterable[str]) -> Markup:
    """Methods or metrics, as they are typed on the command line."""
    return joined(*(Markup('<span class="sl-spec">{}</span>').format(spec) for spec in found))


def badge(text: str, tone: Tone = "plain") -> Markup:
    return Markup('<span class="sl-badge sl-{}">{}</span>').format(tone, text)


def joined(*parts: str, by: str = " ") -> Markup:
    return Markup(by).join(filter(None, parts))


def write(*parts: str) -> None:
    st.html(Markup("<div>{}</div>").format(joined(*parts)))


def heading(title: str, *details: str, above: str = "") -> None:
    """A view's title. `above` is for a link back to its list."""
    html = Markup('<header class="sl-heading">{}<h1>{}</h1><div class="sl-muted">{}</div></header>')
    st.html(html.format(above, title, joined(*details, by=" · ")))


def notice(text: str, tone: Tone = "info") -> None:
    st.html(notice_html(text, tone))


def notice_html(text: str, tone: Tone) -> Markup:
    role = "alert" if tone == "error" else "status"
    return Markup('<div class="sl-notice sl-{}" role="{}">{}</div>').format(tone, role, text)


def footnotes(*notes: str) -> None:
    if lines := Markup().join(Markup("<div>{}</div>").format(note) for note in notes if note):
        st.html(Markup('<div class="sl-footnotes sl-muted">{}</div>').format(lines))


def empty(title: str, next_step: str, action: str = "") -> None:
    """Stands where there is nothing yet, and says what to do."""
    html = Markup('<div class="sl-empty"><h2>{}</h2><p class="sl-muted">{}</p>{}</div>')
    st.html(html.format(title, next_step, action))


def label(name: str) -> str:
    """Escapes Markdown, for a name in a widget's label."""
    # Inside a word these mean nothing, and a screen reader would say their backslashes.
    return re.sub(r"(?!(?<=[^\W_])[_.-][^\W_])([!-/:-@\[-`{-~])", r"\\\1", name)


def sentence(message: str) -> str:
    """An error's message. One that starts with a field's name keeps that name as it is."""
    start = message[:1] if re.match(r"\S+:", message) else message[:1].upper()
    return start + message[1:] + "." * (not message.endswith((".", "?")))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ago(time: Timestamp) -> Markup:
    then = time.ToDatetime(UTC)
    seconds = (datetime.now(UTC) - then).total_seconds()
    spans = (counted(int(seconds // size), u) for u, size in _UNITS.items() if seconds >= size)
    words = next((f"{span} ago" for span in spans), "just now")
    return Markup('<time title="{}">{}</time>').format(f"{then:%Y-%m-%d %H:%M} UTC", words)
