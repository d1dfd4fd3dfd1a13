"""GenerationService: validates each request and relays it to a host."""

import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from steerline.catalogue import Catalogue
from steerline.errors import invalid
from steerline.experiments import require_variant
from steerline.parameters import describe_methods
from steerline.v1.experiments_pb2 import ArmAssignment
from steerline.v1.generation_pb2 import (
    GenerateRequest,
    GenerateResponse,
    ListMethodsRequest,
    ListMethodsResponse,
    ListModelsRequest,
    ListModelsResponse,
    StreamGenerateResponse,
)
from steerline_server.controllers import serving
from steerline_server.gateway.access import identity
from steerline_server.gateway.admission import Admission
from steerline_server.gateway.backends import Backend
from steerline_server.gateway.idempotency import generate_once
from steerline_server.gateway.observed import generate_observed
from steerline_server.gateway.validation import check_experiment_user, check_methods
from steerline_server.generators import RECIPE_FIELDS, Generator, follow
from steerline_server.placeholders import refuse_placeholders
from steerline_server.store import experiments, variants
from steerline_server.store.database import Store

# A picked seed survives any JSON reader and any 32-bit integer.
SEED_BITS = 31


class MethodListing:
    """All of GenerationService that an evaluator runs alone: clients read specs by this list."""

    def __init__(self, generator: Generator | None) -> None:
        self._generator = generator

    async def ListMethods(self, request: ListMethodsRequest) -> ListMethodsResponse:
        if self._generator:
            return await self._generator.ListMethods(request)
        return ListMethodsResponse(methods=describe_methods(Catalogue()))


class GenerationService:
    def __init__(self, backend: Backend, store: Store) -> None:
        self._backend = backend
        self._host = backend.host
        self._store = store
        self._admission = Admission()

    async def Generate(self, request: GenerateRequest) -> GenerateResponse:
        async with aclosing(self._submit(request, stream=False)) as updates:
            return (await anext(updates)).result

    def StreamGenerate(
        self, request: GenerateRequest
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        return self._submit(request, stream=True)

    async def ListMethods(self, request: ListMethodsRequest) -> ListMethodsResponse:
        catalogue = self._host.catalogue
        return ListMethodsResponse(
            methods=describe_methods(catalogue), plugin_files=catalogue.plugin_files
        )

    async def ListModels(self, request: ListModelsRequest) -> ListModelsResponse:
        return ListModelsResponse(models=self._host.models)

    def _submit(
        self, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        run = partial(self._run, request, stream=stream)
        if not request.idempotency_key:
            return run()
        return generate_once(self._store, request, random.getrandbits(SEED_BITS), run)

    async def _run(
        self, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        assignment = await self._assign(request)
        if request.variant:
            variant = await self._store.read(variants.get, request.variant)
            if variant.HasField("queries"):
                raise invalid(f"variant: {variant.name} suggests queries; call SuggestQueries")
            if not variant.HasField("generation"):
                raise invalid(f"variant: the outputs of {variant.name} are not generated here")
            refuse_placeholders(variant.generation.methods)
            follow(variant.generation, request)
        check_methods(request, self._host.catalogue)
        uses = await serving.resolve(self._store, request.methods, self._host.catalogue)
        if uses:
            request.controller_digests.update({use.name: use.controller.digest for use in uses})
            request.model = request.model or serving.fitting(uses, self._host.models)
        if key := identity.get(None):
            request.owner = key.owner
        self._backend.accept(request)
        if not request.HasField("seed"):
            request.seed = random.getrandbits(SEED_BITS)
        updates = generate_observed(self._host, self._admission, request, stream=stream)
        async with aclosing(updates):
            async for update in updates:
                if uses and update.HasField("result"):
                    update.result.controllers.extend(serving.names_of(uses))
                if request.variant and update.HasField("result"):
                    update.result.variant = request.variant
                    if assignment:
                        update.result.assignment.CopyFrom(assignment)
                yield update

    async def _assign(self, request: GenerateRequest) -> ArmAssignment | None:
        """If the request names an experiment, gives it the variant of its user's arm."""
        name, user_id = request.experiment, request.user_id
        check_experiment_user(name, user_id)
        if not name:
            return None
        for field, _ in request.ListFields():
            if field.name in ("variant", *RECIPE_FIELDS):
                raise invalid(f"{field.name}: must be unset, because the experiment fixes it")
        assignment = await self._store.read(experiments.assign, name, user_id)
        request.variant = require_variant(name, assignment)
        # The engine has no use for it.
        request.ClearField("user_id")
        return assignment
