"""Variants."""

from collections.abc import Collection

from sqlalchemy import Connection, insert

from steerline.v1.variants_pb2 import ReferencesVariant, Variant
from steerline_server.store import controllers, lookup
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import variants

REFERENCES = Variant(
    name="references",
    description="Each prompt's first reference, judged against the others.",
    references=ReferencesVariant(),
)


def create(db: Connection, variant: Variant, uses: Collection[str] = ()) -> Variant:
    """Stores the variant, unless the same one is there. It keeps the controllers it `uses`."""
    if not (row := lookup.find(db, variants, variant.name)):
        row = add(db, variant)
        controllers.keep_for(db, row.id, uses)
        return to_message(row)
    if Variant.FromString(row.definition) != variant:
        raise lookup.taken(variants, variant.name)
    return to_message(row)


def add(db: Connection, variant: Variant) -> Record:
    values = {"name": variant.name, "kind": variant.WhichOneof("kind")}
    statement = insert(variants).values(**values, definition=variant.SerializeToString())
    return db.execute(statement.returning(variants)).one()


def get(db: Connection, name: str) -> Variant:
    return REFERENCES if name == REFERENCES.name else to_message(lookup.require(db, variants, name))


def page_of(db: Connection, page: Page) -> tuple[list[Variant], int | None]:
    rows, following = lookup.newest_first(db, variants, page)
    return list(map(to_message, rows)), following


def to_message(row: Record) -> Variant:
    variant = Variant.FromString(row.definition)
    variant.number = row.id
    variant.create_time.FromDatetime(row.create_time)
    return variant
