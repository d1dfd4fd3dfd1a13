"""The evaluator's calls on variants."""

from collections.abc import Callable
from functools import partial

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import Connection

from steerline.catalogue import Catalogue
from steerline.errors import invalid
from steerline.naming import bases_for, require_fit
from steerline.query_arms import controllers_of
from steerline.specs import format_spec
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.v1.variants_pb2 import (
    CreateVariantRequest,
    DeleteVariantRequest,
    GetVariantRequest,
    ListVariantsRequest,
    ListVariantsResponse,
    Variant,
)
from steerline.wording import unknown
from steerline_server.controllers import serving
from steerline_server.generators import Generator, check_recipe, offer
from steerline_server.queries.recipes import completed
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.store import catalogues, deleting, schema, variants
from steerline_server.store.database import Store
from steerline_server.store.requests import once


class VariantCalls:
    def __init__(
        self, store: Store, generator: Generator | None, default_model: Callable[[], str]
    ) -> None:
        self._store = store
        self._generator = generator
        self._default_model = default_model

    async def CreateVariant(self, request: CreateVariantRequest) -> Variant:
        digest, variant = digest_of("variant", [request]), request.variant
        check_name("variant.name", variant.name)
        if variant.name == variants.REFERENCES.name:
            raise invalid("variant.name: references is built in, and stands for the prompts' own")
        if variant.HasField("references"):
            raise invalid("variant.references: only the built-in variant has this kind")
        for output_only in ("number", "method_specs", "create_time"):
            variant.ClearField(output_only)
        if not variant.description:
            variant.ClearField("description")
        uses = await self._complete(variant) if variant.HasField("generation") else []
        if variant.HasField("queries"):
            variant.queries.CopyFrom((await completed(self._store, variant.queries)).generator)
            uses = list(controllers_of(variant.queries).values())
        create = partial(_create, variant=variant, uses=uses)
        return await self._store.write(once, request.request_id, digest, Variant, create)

    async def GetVariant(self, request: GetVariantRequest) -> Variant:
        return await self._store.read(variants.get, request.name)

    async def ListVariants(self, request: ListVariantsRequest) -> ListVariantsResponse:
        found, following = await self._store.read(variants.page_of, page_of(request))
        return ListVariantsResponse(variants=found, next_page_token=token_for(following))

    async def DeleteVariant(self, request: DeleteVariantRequest) -> Empty:
        await self._store.write(
            deleting.delete_unused, schema.variants, request.name, request.force
        )
        return Empty()

    async def _complete(self, variant: Variant) -> list[str]:
        """Checks a generation, fixes what may change, and returns its controllers' names."""
        recipe = variant.generation
        models, catalogue = await offer(self._generator) if self._generator else ({}, Catalogue())
        check_recipe(recipe, catalogue)
        uses = await serving.resolve(self._store, recipe.methods, catalogue)
        if models:
            recipe.model = (
                recipe.model or serving.fitting(uses, models.values()) or next(iter(models))
            )
            if recipe.model not in models:
                raise invalid(f"model: {unknown('model', recipe.model, models)}")
            require_fit(uses, models[recipe.model])
        recipe.model = recipe.model or next(iter(bases_for(uses)), "") or self._default_model()
        serving.pin(recipe.methods, catalogue, uses)
        recipe.max_tokens = recipe.max_tokens or GenerateRequest().max_tokens
        variant.method_specs.extend(format_spec(catalogue.unpack(m)) for m in recipe.methods)
        return serving.names_of(uses)


def _create(db: Connection, variant: Variant, uses: list[str]) -> Variant:
    made = variants.create(db, variant, uses)
    if variant.queries.catalogue:
        catalogues.attach(db, variant.queries.catalogue, made.number)
    return made
