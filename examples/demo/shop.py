"""The four ways to suggest a query, built on a small made-up shop."""

from pathlib import Path

from steerline import Client, Table
from steerline.query_arms import arm_name, shipped_name
from steerline_server.controllers import registry

NAME = "made-up-shop"
FILES = Path(__file__).parents[1] / "made_up_shop"


def writer_base() -> str:
    return registry.shipped()[shipped_name("writer")].card.base.name


def add_shop(client: Client) -> dict[str, str]:
    """Returns each arm's variant. It keeps the writer that ships, as training one takes minutes."""
    queries, wait = client.queries, client.evaluator.wait_for_job
    description = "Its products, brands and clicks are made up"
    queries.import_items(NAME, Table(FILES / "items.csv"), description=description)
    queries.import_clicks(NAME, Table(FILES / "clicks.csv"))
    wait(queries.train(NAME, index_only=True).name)
    wait(queries.precompute(NAME).name)
    variants = [each.variant for each in reversed(queries.get(NAME).variants)]
    return {arm_name(variant.queries.arm): variant.name for variant in variants}
