"""Controllers. Those that ship with the package have no row."""

from collections.abc import Collection

from grpc import StatusCode
from sqlalchemy import Connection, bindparam, delete, insert, select

from steerline.errors import SteerlineError, invalid, unable
from steerline.naming import full_name, split_name
from steerline.v1.controllers_pb2 import Controller
from steerline.wording import shown
from steerline_server.store import blobs, lookup
from steerline_server.store.controller_schema import (
    controller_names,
    controllers,
    variant_controllers,
)
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import variants

_MOST_SUGGESTIONS = 1000
# Built once, since a request that names a controller runs one of them.
_VERSIONS = (
    select(controllers)
    .where(controllers.c.name == bindparam("name"))
    .order_by(controllers.c.version.desc())
)
_NEWEST = _VERSIONS.limit(1)
_EXACT = _VERSIONS.where(controllers.c.version == bindparam("version"))


def add(db: Connection, controller: Controller, blob_id: int) -> Controller:
    """As the next version of its name."""
    last = controller_names.c.last_version
    counting = lookup.insert_or(db, controller_names).values(name=controller.name, last_version=1)
    counting = counting.on_conflict_do_update(["name"], set_={"last_version": last + 1})
    blobs.keep(db, blob_id)
    statement = insert(controllers).values(
        name=controller.name,
        version=db.scalar(counting.returning(last)),
        blob_id=blob_id,
        definition=controller.SerializeToString(),
    )
    return _to_message(db.execute(statement.returning(controllers)).one())


def find(db: Connection, name: str) -> Controller | None:
    return _to_message(row) if (row := _row(db, name)) else None


def names_like(db: Connection, name: str) -> list[str]:
    """The versions of its name, or if there are none, all names."""
    rows = db.execute(_VERSIONS, {"name": split_name(name)[0]})
    names = select(controllers.c.name).distinct().order_by(controllers.c.name)
    versions = [full_name(_to_message(row)) for row in rows]
    return versions or list(db.scalars(names.limit(_MOST_SUGGESTIONS)))


def page_of(db: Connection, page: Page) -> tuple[list[Controller], int | None]:
    rows, following = lookup.newest_first(db, controllers, page)
    return list(map(_to_message, rows)), following


def keep_for(db: Connection, variant_id: int, names: Collection[str]) -> None:
    for name in names:
        if split_name(name)[1]:
            link = {"variant_id": variant_id, "controller_id": _require(db, name).id}
            db.execute(insert(variant_controllers).values(link))


def remove(db: Connection, name: str) -> Controller:
    row = _require(db, name)
    if split_name(name)[1] is None and len(versions := names_like(db, name)) > 1:
        raise invalid(f"{name} has several versions, so name one: {', '.join(versions[:30])}")
    users = select(variants.c.name).join_from(variant_controllers, variants)
    if user := db.scalar(users.where(variant_controllers.c.controller_id == row.id).limit(1)):
        raise unable(f"the controller {name} is used by the variant {user}; delete that first")
    db.execute(delete(controllers).filter_by(id=row.id))
    blobs.drop(db, row.blob_id)
    return _to_message(row)


def _row(db: Connection, given: str) -> Record | None:
    name, version = split_name(given)
    query = _NEWEST if version is None else _EXACT
    return db.execute(query, {"name": name, "version": version}).first()


def _require(db: Connection, name: str) -> Record:
    if row := _row(db, name):
        return row
    raise SteerlineError(StatusCode.NOT_FOUND, f"there is no controller {shown(name)}")


def _to_message(row: Record) -> Controller:
    controller = Controller.FromString(row.definition)
    controller.version = row.version
    controller.create_time.FromDatetime(row.create_time)
    return controller
