"""Makes a write that a client repeats take effect once."""

from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import Message
from sqlalchemy import Connection, insert, select, update

from steerline.errors import invalid
from steerline.wording import shown
from steerline_server.store.schema import requests

M = TypeVar("M", bound=Message)


def once(
    db: Connection,
    request_id: str,
    digest: bytes,
    reply_type: type[M],
    write: Callable[[Connection], M],
) -> M:
    """The reply of `write`, or the one that it gave for this id before."""
    if not request_id:
        return write(db)
    ours = requests.c.request_id == request_id
    if earlier := db.execute(select(requests).where(ours)).first():
        if earlier.digest != digest:
            raise invalid(f"request_id: {shown(request_id)} was used for another request")
        return reply_type.FromString(earlier.reply)
    # Claimed first, so that a twin that arrives meanwhile waits here and then finds our reply.
    db.execute(insert(requests).values(request_id=request_id, digest=digest, reply=b""))
    reply = write(db)
    db.execute(update(requests).where(ours).values(reply=reply.SerializeToString()))
    return reply
