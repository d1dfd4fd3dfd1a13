"""The queries that each variant has stored for its catalogue's items."""

from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, or_, select

from steerline.errors import invalid, unable
from steerline.v1.jobs_pb2 import Job
from steerline.v1.queries_pb2 import ItemQueries, QueryArm
from steerline.v1.query_service_pb2 import ListedItem, ListItemsRequest
from steerline_server.store import jobs, lookup
from steerline_server.store.bulk import write_rows
from steerline_server.store.catalogue_schema import (
    catalogue_variants,
    catalogues,
    items,
    suggestions,
)
from steerline_server.store.catalogues import SERVING_FIRST
from steerline_server.store.items import HEAD, IS_HEAD, TAIL, Stored, to_message
from steerline_server.store.lookup import Page, Record
from steerline_server.store.prepared import Prepared
from steerline_server.store.schema import variants

JOB_KIND = "precompute"
_READ_AT_ONCE = 20_000


def _is_current(variant_id: ColumnElement[int] | int) -> ColumnElement[bool]:
    own = suggestions.c
    return (
        (own.item_id == items.c.id)
        & (own.variant_id == variant_id)
        & (own.digest == items.c.digest)
    )


def _lookup(is_wanted: ColumnElement[bool]) -> Prepared:
    is_asked = items.c.catalogue_id == catalogue_variants.c.catalogue_id
    joined = (
        variants.outerjoin(catalogue_variants)
        .outerjoin(items, is_asked & (items.c.key == bindparam("key")))
        .outerjoin(suggestions, _is_current(variants.c.id))
    )
    of_variant = *variants.c["name", "kind"], catalogue_variants.c.catalogue_id
    of_item = items.c.id.label("item_id"), items.c.title, IS_HEAD.label("is_head")
    columns = *of_variant, *of_item, suggestions.c.queries
    return Prepared(select(*columns).select_from(joined).where(is_wanted))


# Every page view asks one of these, so each is one statement.
_BY_VARIANT = _lookup(variants.c.name == bindparam("name"))
_BY_CATALOGUE = _lookup(
    variants.c.id
    == select(catalogue_variants.c.variant_id)
    .join(catalogues)
    .where(catalogues.c.name == bindparam("name"))
    .where(catalogue_variants.c.trained_arm == bindparam("arm"))
    .order_by(*SERVING_FIRST)
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)


def by_variant(db: Connection, name: str, key: str) -> Record:
    """The variant, with the item if its catalogue has it, and the queries if they are current."""
    if not (rows := _BY_VARIANT.rows(db, name=name, key=key)):
        lookup.require(db, variants, name)
        return by_variant(db, name, key)
    return rows[0]


def by_catalogue(db: Connection, name: str, arm: QueryArm.ValueType, key: str) -> Record:
    if not (rows := _BY_CATALOGUE.rows(db, name=name, arm=arm, key=key)):
        lookup.require(db, catalogues, name)
        raise untrained(name)
    return rows[0]


def read_through(db: Connection, after: int) -> int:
    """Reads what lookups would of the next items. Returns the last one's id, or at the end 0."""
    some = select(items.c.id).where(items.c.id > after).order_by(items.c.id).limit(_READ_AT_ONCE)
    if last := db.scalar(select(func.max(some.subquery().c.id))) or 0:
        stored = select(func.max(suggestions.c.has_failed))
        db.execute(stored.where(suggestions.c.item_id.between(after, last)))
    return last


def untrained(name: str) -> Exception:
    return unable(f"{name} has no generator for this yet; run `steerline queries train {name}`")


def save(
    db: Connection, variant: str, made_for: Sequence[Stored], made: Sequence[ItemQueries]
) -> None:
    variant_id = lookup.require(db, variants, variant).id
    # Some may have been deleted meanwhile.
    left = set(db.scalars(select(items.c.id).where(items.c.id.in_([s.id for s in made_for]))))
    rows = [
        (stored.id, variant_id, stored.digest, each.SerializeToString(), int(bool(each.error)))
        for stored, each in zip(made_for, made, strict=True)
        if stored.id in left
    ]
    write_rows(db, suggestions, rows, "replace")


def lacking(db: Connection, variant_id: int, after: int, count: int) -> Sequence[int]:
    """The ids of the next items that have no current queries."""
    query = select(items.c.id).where(*_lacks(variant_id), items.c.id > after)
    return db.scalars(query.order_by(items.c.id).limit(count)).all()


def count_lacking(db: Connection, variant_id: int) -> int:
    return db.execute(select(func.count(items.c.id)).where(*_lacks(variant_id))).scalar_one()


def create_job(db: Connection, catalogue: str, totals: Mapping[str, int]) -> Job:
    """It has a step for each variant, of the same name."""
    return jobs.get(db, str(jobs.create(db, JOB_KIND, catalogue, totals)))


def page_of(
    db: Connection, request: ListItemsRequest, page: Page
) -> tuple[list[ListedItem], int | None]:
    catalogue = lookup.require(db, catalogues, request.catalogue)
    variant_id = 0
    if request.variant:
        variant_id = lookup.require(db, variants, request.variant).id
        link = select(catalogue_variants.c.catalogue_id).filter_by(variant_id=variant_id)
        if db.scalar(link) != catalogue.id:
            raise invalid(f"variant: {request.variant} is no generator of {catalogue.name}")
    query = select(items, IS_HEAD.label("is_head"), suggestions.c.queries)
    query = query.select_from(items.outerjoin(suggestions, _is_current(variant_id)))
    query = query.where(items.c.catalogue_id == catalogue.id, items.c.id >= (page.start or 0))
    if text := request.search:
        query = query.where(
            or_(items.c.key == text, items.c.title.icontains(text, autoescape=True))
        )
    if request.segment:
        query = query.where(IS_HEAD if request.segment == HEAD else ~IS_HEAD)
    if request.failed_only:
        query = query.where(suggestions.c.has_failed == 1)
    rows = db.execute(query.order_by(items.c.id).limit(page.size + 1)).all()
    listed = [
        ListedItem(item=to_message(row), segment=segment_of(row), stored=queries_in(row))
        for row in rows[: page.size]
    ]
    return listed, rows[-1].id if len(rows) > page.size else None


def segment_of(row: Record) -> str:
    return HEAD if row.is_head else TAIL


def queries_in(row: Record) -> ItemQueries | None:
    return None if row.queries is None else ItemQueries.FromString(row.queries)


def _lacks(variant_id: int) -> tuple[ColumnElement[bool], ...]:
    own = select(catalogue_variants.c.catalogue_id).filter_by(variant_id=variant_id)
    return items.c.catalogue_id == own.scalar_subquery(), ~exists().where(_is_current(variant_id))
