"""Tables that come from the visitor's computer, and go to it."""

import asyncio
import io
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from steerline import SteerlineError, Table
from steerline.exports import write_csv
from steerline.records import Record

TABLE_TYPES = ["csv", "tsv", "jsonl", "ndjson", "json", "xlsx", "gz"]


@contextmanager
def as_table(upload: UploadedFile, encoding: str | None = None) -> Iterator[Table]:
    """Errors inside name the file as its owner knows it."""
    with tempfile.TemporaryDirectory(prefix="steerline-") as folder:
        # Only the suffixes, which say how to read it, are taken from the visitor's name.
        suffixes = [s for s in Path(upload.name).suffixes[-2:] if s[1:].lower() in TABLE_TYPES]
        path = Path(folder, "".join(["upload", *suffixes]))
        path.write_bytes(upload.getbuffer())
        try:
            yield Table(path, encoding)
        except SteerlineError as error:
            message = error.message.replace(str(path), upload.name)
            raise SteerlineError(error.code, message) from None


def download(label: str, name: str, records: Callable[[], Iterable[Record]]) -> None:
    """A button for `name`.csv. `records` is called on a click, in a thread that has no session."""

    async def each() -> AsyncIterator[Record]:
        for record in records():
            yield record

    def content() -> bytes:
        file = io.StringIO()
        asyncio.run(write_csv(each(), file))
        # Without a byte-order mark, Excel reads CSV in the local code page.
        return file.getvalue().encode("utf-8-sig")

    st.download_button(
        label, content, f"{name}.csv", "text/csv", on_click="ignore", icon=":material/download:"
    )
