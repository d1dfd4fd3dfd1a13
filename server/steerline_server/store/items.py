"""A catalogue's items."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from grpc import StatusCode
from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from steerline.errors import SteerlineError
from steerline.v1.queries_pb2 import CatalogueItem
from steerline.wording import shown
from steerline_server.store import catalogues, lookup
from steerline_server.store.bulk import insert_all, is_one_of, write_rows
from steerline_server.store.catalogue_schema import catalogues as catalogue_table
from steerline_server.store.catalogue_schema import item_clicks, item_images, items
from steerline_server.store.lookup import Record

HEAD, TAIL = "head", "tail"
IS_HEAD = exists().where(item_clicks.c.item_id == items.c.id, item_clicks.c.clicks > 0)

_DIGEST_BYTES = 12
_CHANGE = update(items).where(items.c.id == bindparam("item_id"))


class Stored(NamedTuple):
    id: int
    digest: bytes
    item: CatalogueItem


def put(
    db: Connection, name: str, given: Sequence[CatalogueItem], description: str | None
) -> tuple[int, int]:
    """Returns how many were added and how many changed. Of two with one id, the last counts."""
    catalogue = catalogues.lock(db, name, create=True)
    by_key = {item.id: item for item in given}
    known = {row.key: row for row in find(db, catalogue.id, by_key)}
    new, changed = [], []
    for key, item in by_key.items():
        values = {"title": item.title, "category": item.category, "digest": _digest(item)}
        if key not in known:
            new.append(values | {"catalogue_id": catalogue.id, "key": key})
        elif known[key].digest != values["digest"]:
            changed.append(values | {"item_id": known[key].id})
    insert_all(db, items, new)
    if changed:
        db.execute(_CHANGE, changed)
        ids = [each["item_id"] for each in changed]
        db.execute(delete(item_images).where(item_images.c.item_id.in_(ids)))
    if pictured := [key for key, item in by_key.items() if item.image]:
        rows = find(db, catalogue.id, pictured)
        fresh = [row for row in rows if row != known.get(row.key)]
        write_rows(db, item_images, [(row.id, by_key[row.key].image) for row in fresh])
    about = {} if description is None else {"description": description}
    catalogues.change(db, catalogue, item_count=catalogue.item_count + len(new), **about)
    return len(new), len(changed)


def find(db: Connection, catalogue_id: int, keys: Collection[str]) -> Sequence[Record]:
    """The id, key and digest of those that exist."""
    query = select(*items.c["id", "key", "digest"]).filter_by(catalogue_id=catalogue_id)
    return db.execute(query.where(is_one_of(db, items.c.key, keys))).all()


def get(db: Connection, name: str, key: str) -> CatalogueItem:
    rows = find(db, lookup.require(db, catalogue_table, name).id, [key])
    if not rows:
        raise SteerlineError(StatusCode.NOT_FOUND, f"{name} has no item {shown(key)}")
    return _with_clicks(db, read(db, [rows[0].id]))[0].item


def titled(db: Connection, name: str, key: str, title: str) -> CatalogueItem | None:
    """The item with this id, if it has this title too."""
    rows = find(db, lookup.require(db, catalogue_table, name).id, [key] * ("\0" not in key))
    found = (each.item for each in read(db, [row.id for row in rows]))
    return next((item for item in found if item.title == title), None)


def read(db: Connection, ids: Collection[int]) -> list[Stored]:
    """With their images, in the order of their ids. One that has been deleted is left out."""
    query = select(items, item_images.c.data).outerjoin(item_images).where(items.c.id.in_(ids))
    rows = db.execute(query.order_by(items.c.id))
    return [Stored(row.id, row.digest, to_message(row, row.data)) for row in rows]


def to_learn_from(db: Connection, name: str, after: int, count: int) -> list[Stored]:
    """With their clicks. Only an item that has some can lend queries, and so needs its image."""
    ours = items.c.catalogue_id == lookup.require(db, catalogue_table, name).id
    pictured = items.outerjoin(item_images, (item_images.c.item_id == items.c.id) & IS_HEAD)
    query = select(items, item_images.c.data).select_from(pictured).where(ours, items.c.id > after)
    rows = db.execute(query.order_by(items.c.id).limit(count))
    return _with_clicks(db, [Stored(r.id, r.digest, to_message(r, r.data)) for r in rows])


def remove(db: Connection, name: str, keys: Collection[str]) -> int:
    catalogue = catalogues.lock(db, name)
    doomed = items.c.id.in_([row.id for row in find(db, catalogue.id, keys)])
    heads = db.execute(select(func.count()).select_from(items).where(doomed, IS_HEAD)).scalar_one()
    pairs = select(func.count()).select_from(items.join(item_clicks)).where(doomed)
    pair_count = catalogue.pair_count - db.execute(pairs).scalar_one()
    count = db.execute(delete(items).where(doomed)).rowcount
    counts = {"item_count": catalogue.item_count - count, "pair_count": pair_count}
    catalogues.change(db, catalogue, head_count=catalogue.head_count - heads, **counts)
    return count


def to_message(row: Record, image: bytes | None = None) -> CatalogueItem:
    return CatalogueItem(id=row.key, title=row.title, category=row.category or None, image=image)


def _with_clicks(db: Connection, found: list[Stored]) -> list[Stored]:
    by_id = {each.id: each.item for each in found}
    query = select(item_clicks).where(item_clicks.c.item_id.in_(by_id))
    for row in db.execute(query.order_by(item_clicks.c.clicks.desc(), item_clicks.c.query)):
        by_id[row.item_id].clicks.add(
            query=row.query, clicks=row.clicks, conversions=row.conversions
        )
    return found


def _digest(item: CatalogueItem) -> bytes:
    content = f"{item.title}\0{item.category}\0".encode() + item.image
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()
