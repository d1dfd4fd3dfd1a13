"""Which columns make a catalogue's items and its click log."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from steerline.columns import read_rows
from steerline.errors import SteerlineError, invalid
from steerline.requests import build
from steerline.rows import Row
from steerline.tables import Table
from steerline.uploads import MAX_LOG_ROWS
from steerline.v1.queries_pb2 import CatalogueItem, QueryClicks
from steerline.wording import shown

Items = Table | Iterable[CatalogueItem | Mapping[str, object]]
Clicks = Table | Iterable[QueryClicks | Mapping[str, object]]

ITEM_COLUMNS = ("title", "id", "category", "image")
CLICK_COLUMNS = ("item_id", "query", "clicks", "conversions")
MAX_IMAGE_BYTES = 768 << 10

_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n|RIFF....WEBP", re.DOTALL)
_DATA_URI = re.compile(r"data:[\w/+.-]*;base64,", re.IGNORECASE)
_URL = re.compile(r"([a-z][a-z0-9+.-]*:)?//", re.IGNORECASE)


def read_items(
    given: Items, images: Path | None, on_bad_row: Callable[[int, str], None]
) -> Iterator[CatalogueItem]:
    """`images` is the folder of the files that rows name. With None, no image is read."""
    seen: dict[str, int] = {}

    def convert(row: Row) -> CatalogueItem:
        try:
            if not (item := item_in(row, images)).id:
                raise invalid("id is empty")
            content = hash((item.title, item.category, item.image))
            if seen.setdefault(item.id, content) != content:
                raise invalid(f"an earlier row has the id {shown(item.id)}, and differs")
            return item
        except SteerlineError as error:
            on_bad_row(row.line, error.message)
            return left_out

    left_out = CatalogueItem()
    found = read_rows(given, CatalogueItem, ITEM_COLUMNS, convert, needed=2, most=MAX_LOG_ROWS)
    return (item for item in found if item is not left_out)


def item_in(row: Row, images: Path | None) -> CatalogueItem:
    return build(
        CatalogueItem,
        title=row.text("title"),
        id=row.id("id"),
        category=row.key("category"),
        image=_image(row, images) if images else None,
        line=row.line,
    )


def read_image(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return _checked(opened.read(MAX_IMAGE_BYTES + 1))
    except OSError as error:
        raise invalid(f"image: {file}: {error.strerror}") from None


def read_clicks(given: Clicks) -> Iterator[QueryClicks]:
    return read_rows(given, QueryClicks, CLICK_COLUMNS, _clicks, needed=2, most=MAX_LOG_ROWS)


def _clicks(row: Row) -> QueryClicks:
    item_id = row.id("item_id") or row.absent("item_id")
    number = partial(_count, row)
    # With no such column, a row is one click.
    clicks = number("clicks") or 0 if "clicks" in row.cells else None
    fields = {"clicks": clicks, "conversions": number("conversions"), "line": row.line}
    return build(QueryClicks, item_id=item_id, query=row.text("query"), **fields)


def _count(row: Row, column: str) -> float | None:
    """A log may say only whether a row was clicked."""
    is_flag = str(row.cells.get(column)).lower() in ("true", "false")
    return float(row.flag(column)) if is_flag else row.number(column, counts=True)


def _image(row: Row, folder: Path) -> bytes | None:
    if isinstance(given := row.cells.get("image"), bytes):
        return _checked(given)
    if not (text := (row.optional_text("image") or "").strip()):
        return None
    if start := _DATA_URI.match(text):
        try:
            return _checked(base64.b64decode(text[start.end() :], validate=True))
        except ValueError:
            raise invalid("image: its base64 is damaged") from None
    if _URL.match(text):
        raise invalid("image: no URL is fetched; name a file in --images, or give --skip-images")
    # A table from elsewhere must not be able to upload any picture on this machine.
    if "\0" in text or Path(text).is_absolute() or ".." in Path(text).parts:
        raise invalid(f"image: must be a path inside {folder} (see --images); got {shown(text)}")
    return read_image(folder / text)


def _checked(image: bytes) -> bytes:
    if len(image) > MAX_IMAGE_BYTES:
        raise invalid(f"image: may have {MAX_IMAGE_BYTES >> 10} KiB; 256 pixels a side are enough")
    if not _IMAGE_START.match(image):
        raise invalid("image: must be JPEG, PNG or WebP")
    return image
