"""GenerationService: validates each request and relays it to a host."""

import random
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from steerline.errors import invalid
from steerline.parameters import describe_methods
from steerline.v1.generation_pb2 import (
    GenerateRequest,
    GenerateResponse,
    ListMethodsRequest,
    ListMethodsResponse,
    ListModelsRequest,
    ListModelsResponse,
    StreamGenerateResponse,
)
from steerline.wording import unknown
from steerline_server.gateway.validation import check_message, check_request
from steerline_workers.hosts.base import Host

# A picked seed survives any JSON reader and any 32-bit integer.
SEED_BITS = 31


class GenerationService:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def Generate(self, request: GenerateRequest) -> GenerateResponse:
        async with aclosing(self._submit(request, stream=False)) as updates:
            return (await anext(updates)).result

    def StreamGenerate(
        self, request: GenerateRequest
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        return self._submit(request, stream=True)

    async def ListMethods(self, request: ListMethodsRequest) -> ListMethodsResponse:
        check_message(request)
        catalogue = self._host.catalogue
        return ListMethodsResponse(
            methods=describe_methods(catalogue), plugin_files=catalogue.plugin_files
        )

    async def ListModels(self, request: ListModelsRequest) -> ListModelsResponse:
        check_message(request)
        return ListModelsResponse(models=self._host.models)

    def _submit(
        self, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        check_request(request, self._host.catalogue)
        served = [model.name for model in self._host.models]
        request.model = request.model or served[0]
        if request.model not in served:
            raise invalid(f"model: {unknown('model', request.model, served)}")
        if not request.HasField("seed"):
            request.seed = random.getrandbits(SEED_BITS)
        return self._host.generate(uuid.uuid4().hex, request, stream=stream)
