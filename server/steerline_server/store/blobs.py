"""Files of any size. Each piece has its own transaction, so that other writers get their turn."""

from datetime import timedelta

from grpc import StatusCode
from sqlalchemy import Connection, delete, insert, select, update

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import FilePart
from steerline_server.store.controller_schema import blob_pieces, blobs
from steerline_server.store.schema import now

PIECE_BYTES = 2 << 20

_ABANDONED = timedelta(hours=12)


def begin(db: Connection) -> int:
    """Also sweeps away what killed processes left half written."""
    db.execute(delete(blobs).where(~blobs.c.is_kept, blobs.c.create_time < now() - _ABANDONED))
    blob_id: int = db.execute(insert(blobs).returning(blobs.c.id)).scalar_one()
    return blob_id


def add_piece(db: Connection, blob_id: int, start: int, data: bytes) -> None:
    db.execute(insert(blob_pieces).values(blob_id=blob_id, start=start, data=data))


def complete(db: Connection, blob_id: int, digest: str, size: int) -> None:
    db.execute(update(blobs).filter_by(id=blob_id).values(digest=digest, size_bytes=size))


def keep(db: Connection, blob_id: int) -> None:
    if not db.execute(update(blobs).filter_by(id=blob_id).values(is_kept=True)).rowcount:
        raise _gone()


def drop_unless_kept(db: Connection, blob_id: int) -> None:
    db.execute(delete(blobs).filter_by(id=blob_id, is_kept=False))


def drop(db: Connection, *blob_ids: int | None) -> None:
    db.execute(delete(blobs).where(blobs.c.id.in_(filter(None, blob_ids))))


def digest_of(db: Connection, blob_id: int | None) -> str:
    return db.scalar(select(blobs.c.digest).filter_by(id=blob_id)) or ""


def has(db: Connection, digest: str) -> bool:
    return db.scalar(select(blobs.c.id).filter_by(digest=digest).limit(1)) is not None


def part(db: Connection, digest: str, offset: int) -> FilePart:
    query = select(blob_pieces.c.data, blobs.c.size_bytes).join_from(blobs, blob_pieces)
    query = query.where(blobs.c.digest == digest, blob_pieces.c.start == offset)
    if not (row := db.execute(query.limit(1)).first()):
        raise _gone()
    is_last = offset + len(row.data) == row.size_bytes
    return FilePart(digest=digest, offset=offset, data=row.data, last=is_last)


def _gone() -> SteerlineError:
    return SteerlineError(StatusCode.NOT_FOUND, "a controller or a training was deleted meanwhile")
