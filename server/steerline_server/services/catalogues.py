"""QueryService's calls on catalogues, their items and their clicks."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from google.protobuf.empty_pb2 import Empty

from steerline.errors import invalid
from steerline.uploads import MAX_LOG_ROWS
from steerline.v1 import query_service_pb2 as api
from steerline.v1.queries_pb2 import CatalogueItem, QueryClicks
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.services.uploads import Upload
from steerline_server.store import catalogues, click_logs, items, suggestions
from steerline_server.store.database import Store
from steerline_server.store.requests import once

# They are summed in memory, and stored in one transaction.
MAX_PAIRS = 2_000_000

_MOST_FAILURES = 100


class CatalogueCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def ImportItems(
        self, requests: AsyncIterator[api.ImportItemsRequest]
    ) -> api.ImportItemsResponse:
        reply = api.ImportItemsResponse(
            added_count=0, changed_count=0, unchanged_count=0, failed_count=0
        )

        def fail(row: CatalogueItem, message: str) -> None:
            reply.failed_count += 1
            if len(reply.failures) < _MOST_FAILURES:
                reply.failures.add(line=row.line, message=message)

        upload = Upload[CatalogueItem](requests, "items", MAX_LOG_ROWS, on_bad_row=fail)
        first: api.ImportItemsRequest = await upload.first()
        check_name("catalogue", first.catalogue)
        description = first.description if first.HasField("description") else None
        async for chunk in upload.chunks():
            good = []
            for item in chunk:
                if item.id and not item.title.isspace():
                    good.append(item)
                else:
                    fail(item, "title: must not be blank" if item.id else "id: is required")
            if good:
                put = partial(items.put, name=first.catalogue, description=description)
                added, changed = await self._store.write(put, given=good)
                reply.added_count += added
                reply.changed_count += changed
                reply.unchanged_count += len(good) - added - changed
        return reply

    async def ImportClicks(
        self, requests: AsyncIterator[api.ImportClicksRequest]
    ) -> api.ImportClicksResponse:
        upload = Upload[QueryClicks](requests, "rows", MAX_LOG_ROWS)
        first: api.ImportClicksRequest = await upload.first()
        await self._store.read(catalogues.get, first.catalogue)
        sums: defaultdict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        content, pairs = hashlib.sha256(), 0
        async for chunk in upload.chunks():
            for row in chunk:
                if not (row.item_id and (query := " ".join(row.query.split()))):
                    raise invalid(f"line {row.line}: needs an item_id and a query")
                pairs += query not in (own := sums[row.item_id])
                clicks, conversions = own.get(query, (0, 0))
                own[query] = clicks + row.clicks, conversions + row.conversions
                content.update(f"{row.item_id}\0{query}\0{row.clicks} {row.conversions}\0".encode())
            if pairs > MAX_PAIRS:
                raise invalid(
                    f"rows: an import may have {MAX_PAIRS} pairs of an item and a query; "
                    "import the rest with --add"
                )
        put = partial(
            click_logs.put,
            name=first.catalogue,
            sums=sums,
            digest=content.digest(),
            mode=first.mode,
        )
        digest = digest_of(f"clicks {first.catalogue} {first.mode} {content.hexdigest()}", [])
        reply_type = api.ImportClicksResponse
        return await self._store.write(once, first.request_id, digest, reply_type, put)

    async def GetCatalogue(self, request: api.GetCatalogueRequest) -> api.ItemCatalogue:
        return await self._store.read(catalogues.get, request.name)

    async def ListCatalogues(
        self, request: api.ListCataloguesRequest
    ) -> api.ListCataloguesResponse:
        found, following = await self._store.read(catalogues.page_of, page_of(request))
        return api.ListCataloguesResponse(catalogues=found, next_page_token=token_for(following))

    async def GetItem(self, request: api.GetItemRequest) -> CatalogueItem:
        return await self._store.read(items.get, request.catalogue, request.id)

    async def ListItems(self, request: api.ListItemsRequest) -> api.ListItemsResponse:
        if request.failed_only and not request.variant:
            raise invalid("failed_only: needs a variant")
        found, following = await self._store.read(suggestions.page_of, request, page_of(request))
        return api.ListItemsResponse(items=found, next_page_token=token_for(following))

    async def DeleteItems(self, request: api.DeleteItemsRequest) -> api.DeleteItemsResponse:
        count = await self._store.write(items.remove, request.catalogue, request.ids)
        return api.DeleteItemsResponse(deleted_count=count)

    async def DeleteCatalogue(self, request: api.DeleteCatalogueRequest) -> Empty:
        await self._store.write(catalogues.remove, request.name)
        return Empty()
