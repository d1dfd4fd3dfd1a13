"""A catalogue of made-up items, with stored queries for each."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, insert, literal, select

from steerline.v1.queries_pb2 import CatalogueItem, ItemQueries, SuggestedQuery
from steerline_server.store.catalogue_schema import items, suggestions
from steerline_server.store.database import Store

_PARTS = (
    ("Oakfield", "Trailwick", "Hearthwell", "Linden Row", "Northpine", "Voltbrook"),
    ("Small", "Large", "12 Inch", "Slim", "Extra Wide", "Folding"),
    ("Black", "White", "Red", "Navy", "Green", "Grey", "Brown"),
    ("Leather", "Cotton", "Stainless Steel", "Bamboo", "Nylon", "Ceramic"),
    ("Backpack", "Desk Lamp", "Water Bottle", "Dog Bed", "Cutting Board", "Laptop Stand"),
    ("for Travel", "for Kids", "with Lid", "with Carry Strap", "Set of 2", "Dishwasher Safe"),
)


def item_id(number: int) -> str:
    return f"sku-{number:07}"


def made_up_items(count: int) -> Iterator[CatalogueItem]:
    dice = random.Random(0)
    for number in range(count):
        parts = list(map(dice.choice, _PARTS))
        yield CatalogueItem(id=item_id(number), title=" ".join(parts), category=parts[4])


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
