"""Tables that come from the visitor's computer, and go to it."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager

import streamlit as st

from steerline import SteerlineError, Table
from steerline.exports import CSV_ENCODING, write_csv
from steerline.records import Record
from steerline.tables import SUFFIXES

_ENCODINGS = "Excel's plain CSV is often `cp1252`, or `gbk` in Chinese."


def upload(label: str, advice: str) -> Table | None:
    """Takes whatever a command takes. Read it inside `reading`."""
    if not (file := st.file_uploader(label, SUFFIXES, help=advice)):
        return None
    key = f"_encoding_{label}"
    encoding = st.text_input("Encoding", placeholder="utf-8", help=_ENCODINGS, key=key)
    return Table(file.name, encoding.strip() or None, content=file.getvalue())


@contextmanager
def reading(other_names: str = "rename the file's column") -> Iterator[None]:
    """Errors inside speak of the page's fields, and not of a command's options."""
    try:
        yield
    except SteerlineError as error:
        message = (
            error.message.replace("with --encoding", "in the field Encoding")
            .replace("--encoding", "an encoding")
            .replace("--column maps other names", other_names)
        )
        raise SteerlineError(error.code, message) from None


def download(label: str, name: str, records: Callable[[], Iterable[Record]]) -> None:
    """A button for `name`.csv. `records` is called on a click, in a thread that has no session."""

    async def each() -> AsyncIterator[Record]:
        for record in records():
            yield record

    def content() -> bytes:
        file = io.StringIO()
        asyncio.run(write_csv(each(), file))
        return file.getvalue().encode(CSV_ENCODING)

    st.download_button(
        label, content, f"{name}.csv", "text/csv", on_click="ignore", icon=":material/download:"
    )
