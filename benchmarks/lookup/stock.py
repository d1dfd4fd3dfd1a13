"""Stored queries for every item of a large catalogue."""

import asyncio
from pathlib import Path

from sqlalchemy import Connection, insert, literal, select

from steerline.v1.queries_pb2 import ItemQueries, SuggestedQuery
from steerline_server.store.catalogue_schema import items, suggestions
from steerline_server.store.database import Store


def store_queries(database: str, variant_id: int) -> None:
    """Straight into the table, since a model would take hours. Every item gets the same five."""
    types = ["colour", "material", "product"]
    query = SuggestedQuery(text="brown leather messenger bag", score=1, types=types, found_count=12)
    body = ItemQueries(queries=[query] * 5).SerializeToString()

    def write(db: Connection) -> None:
        rows = select(items.c.id, literal(variant_id), items.c.digest, literal(body), literal(0))
        db.execute(insert(suggestions).from_select(suggestions.c.keys(), rows))

    async def run() -> None:
        store = Store(database, Path())
        await store.write(write)
        await store.close()

    asyncio.run(run())
