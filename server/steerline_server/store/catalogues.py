"""Catalogues, and the variants that suggest queries for them."""

from sqlalchemy import Connection, Select, delete, insert, select, update

from steerline.errors import unable
from steerline.v1.queries_pb2 import QueryArm
from steerline.v1.query_service_pb2 import ItemCatalogue
from steerline_server.store import lookup, schema, variants
from steerline_server.store.catalogue_schema import catalogue_variants, catalogues
from steerline_server.store.lookup import Page, Record

SERVING_FIRST = catalogue_variants.c.is_precomputed.desc(), catalogue_variants.c.variant_id.desc()
"""A new training takes over once it is precomputed, so that pages never fall back meanwhile."""


def get(db: Connection, name: str) -> ItemCatalogue:
    return _to_message(db, lookup.require(db, catalogues, name))


def page_of(db: Connection, page: Page) -> tuple[list[ItemCatalogue], int | None]:
    rows, following = lookup.newest_first(db, catalogues, page)
    return [_to_message(db, row) for row in rows], following


def lock(db: Connection, name: str, *, create: bool = False) -> Record:
    """The catalogue's row. Its other writers wait until this transaction ends."""
    if create and not lookup.find(db, catalogues, name):
        db.execute(insert(catalogues).values(name=name))
    return lookup.lock(db, catalogues, name)


def change(db: Connection, catalogue: Record, **values: object) -> None:
    db.execute(update(catalogues).filter_by(id=catalogue.id).values(values))


def remove(db: Connection, name: str) -> None:
    row = lock(db, name)
    if user := db.execute(_variants_of(row)).first():
        raise unable(f"the catalogue {name} is used by the variant {user.name}; delete that first")
    db.execute(delete(catalogues).filter_by(id=row.id))


def attach(
    db: Connection, name: str, variant_id: int, trained_arm: QueryArm.ValueType | None = None
) -> None:
    values = {"catalogue_id": lookup.require(db, catalogues, name).id, "trained_arm": trained_arm}
    statement = lookup.insert_or(db, catalogue_variants).values(variant_id=variant_id, **values)
    db.execute(statement.on_conflict_do_nothing())


def mark_precomputed(db: Connection, variant_id: int) -> None:
    marked = update(catalogue_variants).values(is_precomputed=True)
    db.execute(marked.filter_by(variant_id=variant_id))


def _variants_of(catalogue: Record) -> Select[*tuple[object, ...]]:
    query = select(schema.variants, catalogue_variants).join(catalogue_variants)
    return query.where(catalogue_variants.c.catalogue_id == catalogue.id).order_by(*SERVING_FIRST)


def _to_message(db: Connection, row: Record) -> ItemCatalogue:
    fields = "name", "description", "item_count", "head_count", "pair_count", "create_time"
    catalogue = ItemCatalogue(**{field: getattr(row, field) for field in fields})
    own = db.execute(_variants_of(row)).all()
    newest_first = sorted(own, key=lambda each: -each.id)
    serving, latest = (
        {each.trained_arm: each.id for each in reversed(order) if each.trained_arm}.values()
        for order in (own, newest_first)
    )
    for each in newest_first:
        catalogue.variants.add(
            variant=variants.to_message(each),
            serving=each.id in serving,
            latest=each.id in latest,
            precomputed=each.is_precomputed,
        )
    return catalogue
