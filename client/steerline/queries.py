"""`client.queries`: catalogues, their generators, and the queries that those suggest.

Rows are a `Table`, dictionaries with its columns, or messages.
"""

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from google.protobuf.empty_pb2 import Empty

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.errors import invalid
from steerline.query_arms import parse_arm, parse_types
from steerline.query_columns import Clicks, Items, read_clicks, read_items
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.tables import Table
from steerline.uploads import upload
from steerline.v1 import query_service_pb2 as api
from steerline.v1.jobs_pb2 import Job
from steerline.v1.queries_pb2 import CatalogueItem, QueryGenerator
from steerline.v1.query_service_pb2 import ItemCatalogue, SuggestQueriesResponse
from steerline.v1.variants_pb2 import Variant

if TYPE_CHECKING:
    from steerline.client import Client

MOST_FAILURES = 100


class Asking(TypedDict, total=False):
    """With no catalogue, variant or experiment, the generator that ships answers."""

    catalogue: str | None
    variant: str | None
    experiment: str | None
    user_id: str | None
    arm: str | None
    """item2query, item2item2query, extractive or generated."""
    types: str | Sequence[str] | None
    """The entity types that a query is to have, in order, as "colour, material, product"."""
    n: int | None
    wait: bool | None
    idempotency_key: str | None


class Settings(TypedDict, total=False):
    """The fields of `TrainQueriesRequest`."""

    tagger: str | None
    index_only: bool | None
    model: str | None
    value_model: str | None
    image_model: str | None
    steps: int | None
    value_steps: int | None
    seed: int | None
    request_id: str | None


class Parts(TypedDict, total=False):
    """A controller that is unset comes from the catalogue's latest training, or is what ships."""

    catalogue: str | None
    index: str | None
    tagger: str | None
    writer: str | None
    value: str | None


class AsyncQueries(ServiceClient):
    async def suggest(
        self,
        item: str | CatalogueItem | None = None,
        *,
        item_id: str | None = None,
        timeout: float | None = None,
        **asking: Unpack[Asking],
    ) -> SuggestQueriesResponse:
        """Looks up a catalogue's `item_id`, or makes queries now for a title or an item."""
        request = suggest_request(item, item_id, asking)
        return await self._client.call("SuggestQueries", request, SuggestQueriesResponse, timeout)

    async def import_items(
        self,
        catalogue: str,
        items: Items,
        *,
        images: Path | str | None = None,
        skip_images: bool = False,
        description: str | None = None,
        on_row: Callable[[], object] = lambda: None,
    ) -> api.ImportItemsResponse:
        """A bad row is left out and reported. `images` is a folder: by default, the table's."""
        beside = Path(items.path).parent if isinstance(items, Table) else Path()
        folder = None if skip_images else Path(images or beside)
        unread = api.ImportItemsResponse(failed_count=0)

        def fail(line: int, message: str) -> None:
            unread.failed_count += 1
            if len(unread.failures) < MOST_FAILURES:
                unread.failures.add(line=line, message=message)

        def rows() -> Iterator[CatalogueItem]:
            item = None
            for item in read_items(items, folder, fail):
                yield item
                on_row()
            if item is None and unread.failures:
                first = unread.failures[0]
                raise invalid(f"no row could be read; line {first.line}: {first.message}")

        first = build(api.ImportItemsRequest, catalogue=catalogue, description=description)
        with upload(first, "items", rows()) as messages:
            reply = await self._client.call("ImportItems", messages, api.ImportItemsResponse)
        failures = sorted([*unread.failures, *reply.failures], key=lambda each: each.line)
        reply.failed_count += unread.failed_count
        del reply.failures[:]
        reply.failures.extend(failures[:MOST_FAILURES])
        return reply

    async def import_clicks(
        self,
        catalogue: str,
        clicks: Clicks,
        *,
        mode: Literal["add", "replace"] | None = None,
        request_id: str | None = None,
    ) -> api.ImportClicksResponse:
        """`mode` is needed once the catalogue has clicks."""
        fields = {"mode": mode and f"MODE_{mode.upper()}", "request_id": request_id}
        first = build(api.ImportClicksRequest, catalogue=catalogue, **fields)
        with upload(first, "rows", read_clicks(clicks)) as messages:
            return await self._client.call("ImportClicks", messages, api.ImportClicksResponse)

    async def train(self, catalogue: str, **settings: Unpack[Settings]) -> Job:
        """`evaluator.wait_for_job` follows it."""
        return await self._ask("TrainQueries", Job, catalogue=catalogue, **settings)

    async def precompute(
        self, catalogue: str, variants: Sequence[str] = (), *, request_id: str | None = None
    ) -> Job:
        fields = {"catalogue": catalogue, "variants": variants, "request_id": request_id}
        return await self._ask("PrecomputeQueries", Job, **fields)

    async def create_variant(
        self,
        name: str,
        *,
        arm: str | None = None,
        types: str | Sequence[str] | None = None,
        unfiltered: bool = False,
        description: str | None = None,
        request_id: str | None = None,
        **parts: Unpack[Parts],
    ) -> Variant:
        options = {
            "arm": parse_arm(arm),
            "types": parse_types(types),
            "unfiltered": unfiltered or None,
        }
        generator = build(QueryGenerator, **options, **parts)
        variant = build(Variant, name=name, description=description, queries=generator)
        return await self._ask("CreateVariant", Variant, variant=variant, request_id=request_id)

    async def get(self, catalogue: str) -> ItemCatalogue:
        return await self._ask("GetCatalogue", ItemCatalogue, name=catalogue)

    def list(self) -> AsyncGenerator[ItemCatalogue, None]:
        return self._list("ListCatalogues", api.ListCataloguesResponse)

    async def get_item(self, catalogue: str, item_id: str) -> CatalogueItem:
        return await self._ask("GetItem", CatalogueItem, catalogue=catalogue, id=item_id)

    def list_items(
        self, catalogue: str, *, variant: str | None = None, failed_only: bool = False
    ) -> AsyncGenerator[api.ListedItem, None]:
        """With `variant`, each has the queries that are stored for it."""
        fields = {"catalogue": catalogue, "variant": variant, "failed_only": failed_only}
        return self._list("ListItems", api.ListItemsResponse, **fields)

    async def delete_items(self, catalogue: str, ids: Sequence[str]) -> int:
        """Returns how many there were."""
        fields = {"catalogue": catalogue, "ids": ids}
        return (await self._ask("DeleteItems", api.DeleteItemsResponse, **fields)).deleted_count

    async def delete(self, catalogue: str) -> None:
        await self._ask("DeleteCatalogue", Empty, name=catalogue)


class Queries:
    """`AsyncQueries`' methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncQueries(NeverSuspending(client))

    suggest = blocking(AsyncQueries.suggest)
    import_items = blocking(AsyncQueries.import_items)
    import_clicks = blocking(AsyncQueries.import_clicks)
    train = blocking(AsyncQueries.train)
    precompute = blocking(AsyncQueries.precompute)
    create_variant = blocking(AsyncQueries.create_variant)
    get = blocking(AsyncQueries.get)
    list = iterating(AsyncQueries.list)
    get_item = blocking(AsyncQueries.get_item)
    list_items = iterating(AsyncQueries.list_items)
    delete_items = blocking(AsyncQueries.delete_items)
    delete = blocking(AsyncQueries.delete)


def suggest_request(
    item: str | CatalogueItem | None, item_id: str | None, asking: Asking
) -> api.SuggestQueriesRequest:
    # Protobuf would keep the last of a oneof's fields, and drop the others.
    if (item is None) == (item_id is None):
        raise invalid("give either a title or an item_id")
    sources = [key for key in ("catalogue", "variant", "experiment") if asking.get(key) is not None]
    if len(sources) > 1:
        raise invalid(f"{' and '.join(sources)}: give only one of them")
    parsed = {"arm": parse_arm(asking.get("arm")), "types": parse_types(asking.get("types"))}
    item = build(CatalogueItem, title=item) if isinstance(item, str) else item
    return build(api.SuggestQueriesRequest, item=item, item_id=item_id, **{**asking, **parsed})
