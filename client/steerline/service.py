"""What the clients of all services share: asking by an RPC's name, and paging."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from steerline.blocking import NeverSuspending
from steerline.calls import request_type
from steerline.requests import M, build

if TYPE_CHECKING:
    from steerline.client import AsyncClient

_PAGE_SIZE = 1000


class ServiceClient:
    def __init__(self, client: "AsyncClient | NeverSuspending") -> None:
        self._client = client

    async def _ask(self, rpc: str, reply_type: type[M], /, **fields: Any) -> M:
        return await self._client.call(rpc, build(request_type(rpc), **fields), reply_type)

    async def _list(
        self, rpc: str, reply_type: type[Message], /, **fields: Any
    ) -> AsyncGenerator[Any, None]:
        """A page's items are its first field."""
        fields["page_size"] = _PAGE_SIZE
        while True:
            page: Any = await self._ask(rpc, reply_type, **fields)
            for item in getattr(page, page.DESCRIPTOR.fields[0].name):
                yield item
            if not page.next_page_token:
                return
            fields["page_token"] = page.next_page_token
