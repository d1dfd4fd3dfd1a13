"""A catalogue's click log, summed for each item and query."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, delete, func, select

from steerline.errors import invalid, unable
from steerline.v1.query_service_pb2 import ImportClicksRequest, ImportClicksResponse
from steerline.wording import shown
from steerline_server.store import catalogues, items
from steerline_server.store.bulk import write_rows
from steerline_server.store.catalogue_schema import item_clicks
from steerline_server.store.catalogue_schema import items as item_table

Sums = Mapping[str, Mapping[str, Sequence[float]]]
"""Clicks and conversions, by an item's id and then by query."""

_ITEMS_IN_A_STATEMENT = 5000


def put(
    db: Connection, name: str, sums: Sums, digest: bytes, mode: ImportClicksRequest.Mode.ValueType
) -> ImportClicksResponse:
    catalogue = catalogues.lock(db, name)
    own_items = select(item_table.c.id).filter_by(catalogue_id=catalogue.id)
    ours = item_clicks.c.item_id.in_(own_items)
    if mode == ImportClicksRequest.MODE_REPLACE:
        db.execute(delete(item_clicks).where(ours))
    elif catalogue.pair_count and digest == catalogue.clicks_digest:
        return ImportClicksResponse(stored_count=0, unknown_count=0, repeated=True)
    elif catalogue.pair_count and not mode:
        raise unable(f"{name} has clicks already; give --add to keep them, or --replace")
    keys, stored = list(sums), 0
    for start in range(0, len(keys), _ITEMS_IN_A_STATEMENT):
        known = items.find(db, catalogue.id, keys[start : start + _ITEMS_IN_A_STATEMENT])
        rows = [(row.id, query, *own) for row in known for query, own in sums[row.key].items()]
        write_rows(db, item_clicks, rows, "add")
        stored += len(rows)
    if not stored:
        raise invalid(f"item_id: {name} has none of the log's items, such as {shown(keys[0])}")
    heads = func.count(item_clicks.c.item_id.distinct()).filter(item_clicks.c.clicks > 0)
    pair_count, head_count = db.execute(select(func.count(), heads).where(ours)).one()
    counts = {"pair_count": pair_count, "head_count": head_count}
    catalogues.change(db, catalogue, clicks_digest=digest, **counts)
    unknown = sum(map(len, sums.values())) - stored
    return ImportClicksResponse(stored_count=stored, unknown_count=unknown, repeated=False)
