"""ControllerService's calls on the controllers that exist."""

import asyncio
from collections.abc import AsyncGenerator

from google.protobuf.empty_pb2 import Empty

from steerline.errors import unable
from steerline.naming import full_name
from steerline.v1.controller_service_pb2 import (
    ClassifyRequest,
    ClassifyResponse,
    DeleteControllerRequest,
    ExportControllerRequest,
    ExportControllerResponse,
    GetControllerRequest,
    ListControllersRequest,
    ListControllersResponse,
)
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.scorer_pb2 import ScorerTask
from steerline_evaluators.controllers.shelf import Shelf
from steerline_server.controllers import registry
from steerline_server.controllers.drafts import source_in
from steerline_server.scoring.host import Scorer
from steerline_server.services.common import page_of, token_for
from steerline_server.store import blobs, controllers
from steerline_server.store.database import Store
from steerline_workers.hosts.supply import parts_of


class ControllerCalls:
    def __init__(self, store: Store, scorer: Scorer, shelf: Shelf) -> None:
        self._store = store
        self._scorer = scorer
        self._shelf = shelf

    async def GetController(self, request: GetControllerRequest) -> Controller:
        return await registry.find(self._store, request.name)

    async def ListControllers(self, request: ListControllersRequest) -> ListControllersResponse:
        found, following = await registry.page_of(self._store, page_of(request))
        return ListControllersResponse(controllers=found, next_page_token=token_for(following))

    async def ExportController(
        self, request: ExportControllerRequest
    ) -> AsyncGenerator[ExportControllerResponse, None]:
        controller = await registry.find(self._store, request.name)
        yield ExportControllerResponse(controller=controller)
        if controller.version:
            async for part in parts_of(source_in(self._store), controller.digest):
                yield ExportControllerResponse(data=part.data)
            return
        with self._shelf.file(controller.digest).open("rb") as file:
            while data := file.read(blobs.PIECE_BYTES):
                yield ExportControllerResponse(data=data)

    async def DeleteController(self, request: DeleteControllerRequest) -> Empty:
        if not (found := await registry.find(self._store, request.name)).version:
            raise unable(f"{full_name(found)} ships with the package, and cannot be deleted")
        deleted = await self._store.write(controllers.remove, request.name)
        if not await self._store.read(blobs.has, deleted.digest):
            await asyncio.to_thread(self._shelf.remove, deleted.digest)
        return Empty()

    async def Classify(self, request: ClassifyRequest) -> ClassifyResponse:
        controller = await registry.find_classifier(self._store, request.controller)
        request.controller = full_name(controller)
        reply = await self._scorer.call(ScorerTask(classify=request, files=[controller.digest]))
        response = ClassifyResponse(controller=request.controller)
        for found in reply.classifications:
            # A scorer has its labels in lower case.
            spelled = {each: found.probabilities[each.lower()] for each in controller.card.labels}
            response.classifications.add(probabilities=spelled)
        return response
