"""Names, pages and digests, in the same way for every call."""

import hashlib
import re
from collections.abc import Iterable
from typing import Protocol

from google.protobuf.message import Message

from steerline.errors import invalid
from steerline.wording import shown
from steerline_server.store.lookup import Page

_DEFAULT_PAGE, _LARGEST_PAGE = 100, 1000
_NAME = re.compile(r"[^\W_][\w.-]*")


class _Paged(Protocol):
    page_size: int
    page_token: str


def check_name(field: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "must be letters, digits and _.- and start with a letter or digit"
        raise invalid(f"{field}: {rule}; got {shown(name)}")


def page_of(request: _Paged) -> Page:
    token = request.page_token
    if token and not re.fullmatch(r"at-[0-9]{1,9}", token):
        raise invalid(f"page_token: must come from the last page; got {shown(token)}")
    size = min(request.page_size or _DEFAULT_PAGE, _LARGEST_PAGE)
    return Page(size, int(token.removeprefix("at-")) if token else None)


def token_for(start: int | None) -> str:
    return "" if start is None else f"at-{start}"


def digest_of(label: str, messages: Iterable[Message]) -> bytes:
    digest = hashlib.sha256(label.encode())
    for message in messages:
        body = message.SerializeToString(deterministic=True)
        digest.update(b" %d %s" % (len(body), body))
    return digest.digest()
